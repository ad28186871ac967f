#include "command.h"

static ft_status run(const invocation *call, ft_error *error) {
    /* Unbuffered, so that a line that has arrived is never hidden in the stream. */
    setvbuf(stdin, NULL, _IONBF, 0);
    return ft_generate(call->config, stdin, stdout, call->log, error);
}

const command generate_command = {
    .name = "generate",
    .summary = "write a model's output for each line of standard input",
    .details =
        "MODEL is a folder or a name on the Hugging Face hub. Each line in gives one line out,\n"
        "with a newline written as \\n, a carriage return as \\r and a backslash as \\\\.\n",
    .example = "echo 'translate English to German: Good morning.' |\n"
               "  ft-seq2seq generate google-t5/t5-small --num-beams 4",
    .takes_model = true,
    .run = run,
};

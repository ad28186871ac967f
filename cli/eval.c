#include "command.h"

static ft_status run(const invocation *call, ft_error *error) {
    return ft_evaluate(call->config, call->process, stdout, call->log, error);
}

const command eval_command = {
    .name = "eval",
    .summary = "measure a model on the validation data",
    .details =
        "Evaluates model_name_or_path on validation_file. The metrics go to standard output\n"
        "and to eval_results.json in output_dir, or in a new subfolder if that would replace\n"
        "results unasked or put them beside another model. With --do-predict it also\n"
        "writes an output for each row of test_file, and needs no validation_file.\n",
    .example = "ft-seq2seq eval configs/train.json --model-name-or-path runs/t5-small-sql",
    .run = run,
};

#include "command.h"

static ft_status run(const invocation *call, ft_error *error) {
    return ft_show_data(call->config, call->split, call->format, stdout, call->log, error);
}

const command data_command = {
    .name = "data",
    .summary = "show the examples as the model sees them",
    .details = "With --json, a line for each row with source, target, input_ids and labels.\n",
    .example = "ft-seq2seq data configs/train.json --split eval --max-eval-samples 3",
    .takes_json = true,
    .takes_split = true,
    .run = run,
};

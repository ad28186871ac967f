#include "command.h"

static ft_status run(const invocation *call, ft_error *error) {
    return ft_show_plan(call->config, call->format, stdout, call->log, error);
}

const command plan_command = {
    .name = "plan",
    .summary = "show the memory and schedule that training would have",
    .details = "Reads no weights and needs no GPU. The exit status is 3 if nothing fits.\n",
    .example = "ft-seq2seq plan configs/train.json --device cuda --device-memory 40GiB",
    .takes_json = true,
    .run = run,
};

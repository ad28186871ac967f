#include "command.h"

static ft_status run(const invocation *call, ft_error *error) {
    return ft_bench_speed(call->config, call->format, stdout, call->log, error);
}

const command bench_speed_command = {
    .name = "bench speed",
    .summary = "measure tokens/s, time by operation and the share of the peak",
    .details = "Starts the run on one device, takes one update to warm up, and times more for ten\n"
               "seconds, or max_steps of them if that is sooner. Without training data it takes\n"
               "random rows at the length limits. Writes no file.\n",
    .example = "ft-seq2seq bench speed configs/train.json",
    .takes_json = true,
    .run = run,
};

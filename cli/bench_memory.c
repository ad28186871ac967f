#include "command.h"

static ft_status run(const invocation *call, ft_error *error) {
    return ft_bench_memory(call->config, call->format, stdout, call->log, error);
}

const command bench_memory_command = {
    .name = "bench memory",
    .summary = "measure memory and time, with checkpointing on and off",
    .details = "Runs real updates on rows at the length limits, in a fresh process for each batch\n"
               "size from 1, doubling, up to per_device_train_batch_size. Writes memory.json,\n"
               "memory.csv and memory.svg to output_dir. The exit status is 3 if nothing fits.\n",
    .example = "ft-seq2seq bench memory configs/memory.json --per-device-train-batch-size 4",
    .takes_json = true,
    .run = run,
};

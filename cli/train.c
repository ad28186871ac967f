#include "command.h"

static ft_status run(const invocation *call, ft_error *error) {
    return ft_train(call->config, call->process, stdout, call->log, error);
}

const command train_command = {
    .name = "train",
    .summary = "fine-tune a model",
    .details = "Fits the job to the device, trains, and saves a model that from_pretrained opens.\n"
               "The final metrics go to standard output as JSON. After a stop or a crash, the\n"
               "same command goes on from the newest checkpoint.\n",
    .example = "ft-seq2seq train configs/train.json --learning-rate 3e-4 --device-memory 11GiB",
    .run = run,
};

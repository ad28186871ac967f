#include "command.h"

static ft_status run(const invocation *call, ft_error *error) {
    return ft_doctor(call->config, call->process, stdout, call->log, error);
}

const command doctor_command = {
    .name = "doctor",
    .summary = "check the driver, the GPUs, the launcher and the links",
    .details = "Lists the driver, the libraries, each GPU's free memory and occupants, and the\n"
               "launcher's environment as it is understood. Then it starts the ranks as train\n"
               "would, and times an all-reduce between them. It needs no config and no model.\n",
    .example = "ft-seq2seq doctor\n"
               "srun --nodes 2 --ntasks-per-node 8 ft-seq2seq doctor",
    .needs_no_model = true,
    .run = run,
};

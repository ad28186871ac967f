#include "command.h"

const command *const commands[] = {
    &train_command, &plan_command,         &eval_command,        &generate_command, &data_command,
    &score_command, &bench_memory_command, &bench_speed_command, &doctor_command,   NULL,
};

#ifndef GPUSIM_LAUNCHER_ARGUMENTS_H
#define GPUSIM_LAUNCHER_ARGUMENTS_H

#include "core/session.h"

/* Returns the command. Exits after --help, and with status 2 after saying what is wrong. */
char **parse_arguments(int argc, char **argv, session_options *chosen);

#endif

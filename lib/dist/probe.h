/* Asking about GPUs starts CUDA, after which a process can have no children that use it. So these
 * ask in a child of their own. Call them before any thread is started. */
#ifndef FT_DIST_PROBE_H
#define FT_DIST_PROBE_H

#include <sys/types.h>

#include "config/config.h"

/* nproc_per_node; or else the visible GPUs; or 1. */
int ft_count_workers(const ft_config *config);

typedef struct {
    int gpus;
    char text[8192]; /* lines on the driver, the libraries and each GPU */
} ft_gpu_survey;

ft_gpu_survey ft_survey_gpus(void);

/* As fork, but the child is killed when this process ends, however that happens. */
pid_t ft_fork_dependent(void);

#endif

/* Where this process stands in its job, and how it finds the others: read from the variables that
 * its launcher has set, and from the settings. */
#ifndef FT_DIST_PLACEMENT_H
#define FT_DIST_PLACEMENT_H

#include "config/config.h"

enum { FT_MAX_RANKS = 4096, FT_HOST_BYTES = 256 };

/* Launchers nest, and the outer one's variables survive. The first in this order counts. */
typedef enum {
    FT_OWN_LAUNCHER,
    FT_TORCHRUN, /* or anything else that sets RANK and WORLD_SIZE */
    FT_OPEN_MPI,
    FT_HYDRA,
    FT_SRUN,
    FT_NO_LAUNCHER,
} ft_launcher;

/* Where rank 0 listens. */
typedef enum {
    FT_MEET_ON_HOST,     /* on a Unix socket that is named after the job */
    FT_MEET_AT_PORT,     /* at `host` and `port` */
    FT_MEET_TORCH_STORE, /* on any port, which it leaves in the store at `host` and `port` */
    FT_MEET_PMI,         /* on any port, which it leaves with the launcher at `pmi_socket` */
} ft_meeting;

typedef struct {
    ft_launcher launcher;
    int rank, ranks;
    int local_rank; /* -1 if the launcher does not say */
    uint64_t job;   /* the same on all ranks of a job, and no other's */
    ft_meeting meeting;
    char host[FT_HOST_BYTES];
    int port;
    int pmi_socket;
} ft_placement;

/* With no launcher, this is rank 0 of 1. */
ft_status ft_placement_read(ft_placement *placement, const ft_config *config, ft_error *error);

/* "rank 2 of 8 under srun, local rank 2, meeting at gpu008:21734" */
void ft_placement_describe(const ft_placement *placement, char *text, size_t size);

#endif

/* Running one piece of work on every rank of a job, whoever has started them. */
#ifndef FT_DIST_RANKS_H
#define FT_DIST_RANKS_H

#include "dist/group.h"

/* One rank's part, which it closes with ft_group_end. Only rank 0 is given the log. */
typedef ft_status ft_rank_work(const ft_config *config, ft_group *group, FILE *out,
                               const ft_log *log, ft_error *error);

/* Joins the job that a launcher has made this process part of. Without one, it becomes the
 * launcher if the settings or the GPUs call for several ranks, and otherwise works alone. */
ft_status ft_run_ranks(ft_rank_work *work, const ft_config *config, const ft_process *process,
                       FILE *out, const ft_log *log, ft_error *error);

#endif

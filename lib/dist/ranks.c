#include "dist/ranks.h"

#include "dist/launcher.h"
#include "dist/probe.h"

ft_status ft_run_ranks(ft_rank_work *work, const ft_config *config, const ft_process *process,
                       FILE *out, const ft_log *log, ft_error *error) {
    if (process == NULL) {
        return work(config, NULL, out, log, error);
    }
    ft_placement placement;
    FT_TRY(ft_placement_read(&placement, config, error));
    if (placement.launcher == FT_NO_LAUNCHER) {
        const int workers = ft_count_workers(config);
        if (workers > 1 || config->nnodes > 1) {
            return ft_launch(config, workers, process->arguments, error);
        }
    }
    ft_group *group = NULL;
    FT_TRY(ft_group_join(&placement, config, log, process->last_resort, &group, error));
    const ft_status status = work(config, group, out, placement.rank == 0 ? log : NULL, error);
    ft_group_leave(group);
    return status;
}

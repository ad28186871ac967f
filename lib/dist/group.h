/* The ranks of a job, from joining to leaving. They end together, with one outcome, and within a
 * deadline whatever happens to any of them.
 *
 *     ft_group_join
 *     ft_group_connect     once the device is open
 *     ft_group_report      at every stage and micro-batch
 *     ft_group_end         with this rank's outcome, before the device's memory is released
 *     ft_group_leave
 *
 * A rank that is alone has the NULL group, for which every function does the obvious. All ranks
 * make the same calls in the same order, ft_group_report apart. */
#ifndef FT_DIST_GROUP_H
#define FT_DIST_GROUP_H

#include "device/runtime.h"
#include "dist/placement.h"

typedef struct ft_group ft_group;

ft_status ft_group_join(const ft_placement *placement, const ft_config *config, const ft_log *log,
                        ft_last_resort *last_resort, ft_group **group, ft_error *error);

/* Gives the outcome of the job, which is FT_OK only if it is for every rank, and otherwise the
 * failure that came first. A stop, which all ranks must share, is no failure. Disconnects the
 * device. */
ft_status ft_group_end(ft_group *group, ft_status status, ft_error *error);
void ft_group_leave(ft_group *group);

typedef struct {
    int rank, ranks;
    int local_rank;     /* as the launcher counts */
    int machine_ranks;  /* that share this machine's memory, this one included */
    int core_ranks;     /* that share the same processors */
    bool leads_machine; /* the first of the ranks on it */
} ft_seat;

ft_seat ft_group_seat(const ft_group *group);

/* How a rank shows that it is not stalled depends on what it is doing. */
typedef enum {
    FT_PREPARING,   /* by using the processor */
    FT_SAVING,      /* likewise */
    FT_DOWNLOADING, /* not at all: a download has deadlines of its own */
    FT_SCORING,     /* likewise: so has each query */
    FT_TRAINING,    /* by reporting again, since waiting for a GPU uses the processor too */
    FT_EVALUATING,  /* likewise */
    FT_CONNECTING,  /* likewise, and the deadline is the shorter one for joining */
    FT_WAITING,     /* for the other ranks, or for its device; only they can show progress */
    FT_ACTIVITY_COUNT
} ft_activity;

/* Counts as progress. Never waits, and fails if the job has. */
ft_status ft_group_report(ft_group *group, ft_activity activity, ft_error *error);

/* A place where work can be given up. Every rank passes the same common points, and any number of
 * its own. No collective or exchange may come between an own point and the next common one. */
typedef enum { FT_OWN_POINT, FT_COMMON_POINT } ft_stop_point;

/* After a stop signal to any rank, gives that signal's status on all of them, at places between
 * which no collective is outstanding. The group stays usable, for saving. */
ft_status ft_group_heed_stop(ft_group *group, ft_stop_point point, ft_error *error);

/* Bookkeeping over the control connections, not for tensors. Fills `all` with the `size` bytes
 * that each rank gives, by rank. */
ft_status ft_group_exchange(ft_group *group, const void *own, size_t size, void *all,
                            ft_error *error);
ft_status ft_group_barrier(ft_group *group, ft_error *error);
/* Replaces a few bytes with rank 0's. */
ft_status ft_group_broadcast(ft_group *group, void *bytes, size_t size, ft_error *error);

/* Replaces *value with the largest that any rank gives. */
ft_status ft_group_largest(ft_group *group, size_t *value, ft_error *error);

/* Fails, naming the first difference, unless all ranks give equal flat objects. `subject` is as in
 * "the ranks differ in their <subject>". Releases the facts. */
ft_status ft_group_agree(ft_group *group, const char *subject, json_object *facts,
                         const char *remedy, ft_error *error);

/* Checks that each rank has a device of its own, all of one kind, connects them, and tries out an
 * all-reduce. The runtime must stay open until ft_group_end. */
ft_status ft_group_connect(ft_group *group, const ft_runtime *runtime, ft_error *error);

/* Of a connected group: "8 on 2 machines; an all-reduce of 4 MiB gave the right sum in 0.4 ms" */
void ft_group_describe(const ft_group *group, char *text, size_t size);

#endif

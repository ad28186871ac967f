/* What the files behind group.h share. Each rank has a watcher, a thread that alone reads the
 * links, so that news arrives whatever the main thread is doing.
 *
 * Rank 0 is the hub, and the judge: it hears how each rank ends or notices that it has, and its
 * first verdict is everyone's. The others judge only rank 0 itself. */
#ifndef FT_DIST_GROUP_STATE_H
#define FT_DIST_GROUP_STATE_H

#include <pthread.h>
#include <stdatomic.h>

#include "dist/group.h"
#include "dist/roster.h"

typedef struct {
    uint64_t progress; /* changes whenever the rank gets on */
    uint64_t activity; /* an ft_activity */
} ft_pulse;

/* What a watcher knows of a rank. */
typedef struct {
    ft_pulse pulse;
    double heard_at; /* on the watcher's clock */
} ft_vitals;

/* One exchange, which is whole when every rank's share is in. */
typedef struct {
    char *bytes; /* [ranks, size] */
    size_t size;
    int shares;
} ft_collection;

struct ft_group {
    /* Constant once joined */
    ft_seat seat;
    double rank_timeout, stall_timeout; /* seconds */
    ft_last_resort *last_resort;
    clockid_t main_thread_clock;
    pthread_t watcher;
    int doorbell; /* an eventfd that wakes the watcher */

    /* The main thread's */
    const ft_runtime *connected;
    double trial_seconds;

    /* The watcher's */
    ft_vitals *vitals;    /* [ranks] */
    struct pollfd *polls; /* [ranks + 1] */

    /* Under the lock; the members of the roster are constant */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    ft_roster roster;
    ft_pulse own_pulse;
    ft_collection collecting; /* on rank 0 */
    ft_collection collected;  /* for the main thread to take */
    int finished_ranks;       /* on rank 0 */
    bool has_ended, is_leaving;
    struct {
        int64_t passed_points, last_point; /* common ones */
        int reports;                       /* on rank 0 */
        bool has_reported, is_settled;
    } stop;
    ft_verdict verdict;
    double ended_at;
    atomic_bool has_failed; /* may be read without the lock */
};

/* ---- With the lock held -------------------------------------------------------------------- */

/* Ends the job, unless it has ended. Rank 0 tells the others. */
void ft_conclude(ft_group *group, const ft_verdict *verdict);

/* Acts on a message from `rank`, which on rank 0 may be rank 0 itself. */
void ft_handle_message(ft_group *group, int rank, const ft_message *message);

/* FT_OK unless the job has failed. */
ft_status ft_job_outcome(const ft_group *group, ft_error *error);

/* Once a signal has asked for a stop: tells the others, unless that has been done. */
void ft_report_stop_point(ft_group *group);
/* False if the message is of another kind. */
bool ft_handle_stop_message(ft_group *group, const ft_message *message);

/* ---- Without it ---------------------------------------------------------------------------- */

/* The watcher's thread; `context` is the group. */
void *ft_watch(void *context);

ft_rank_name ft_name_rank(const ft_group *group, int rank);

/* For a failure whose message already names the ranks concerned. Gives the job's outcome. */
ft_status ft_fail_job(ft_group *group, ft_status status, ft_error *error);

#endif

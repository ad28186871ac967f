/* The main thread's side of a group. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/signals.h"
#include "dist/group_state.h"
#include "dist/rendezvous.h"

/* A rank's failure may only be the echo of another's, a connection that closed under it. Within
 * this time it hears of the cause. It also lets rank 0 be the one to report what all ranks find. */
#define ECHO_SECONDS 0.3
/* For rank 0's answer to a failure. */
#define ANSWER_SECONDS 2.0

/* ---- Joining and leaving ------------------------------------------------------------------- */

static ft_seat find_seat(const ft_roster *roster, int local_rank) {
    const ft_member *self = &roster->members[roster->rank];
    ft_seat seat = {.rank = roster->rank, .ranks = roster->ranks};
    int earlier_on_machine = 0;
    for (int rank = 0; rank < roster->ranks; rank++) {
        const bool is_here = roster->members[rank].machine == self->machine;
        earlier_on_machine += is_here && rank < roster->rank;
        seat.machine_ranks += is_here;
        seat.core_ranks += roster->members[rank].cores == self->cores;
    }
    seat.local_rank = local_rank >= 0 ? local_rank : earlier_on_machine;
    seat.leads_machine = earlier_on_machine == 0;
    return seat;
}

static ft_group *create_group(const ft_config *config, ft_last_resort *last_resort) {
    ft_group *group = calloc(1, sizeof *group);
    if (group == NULL) {
        return NULL;
    }
    group->stall_timeout = config->ddp_timeout;
    group->rank_timeout = ft_rank_timeout(config);
    group->last_resort = last_resort;
    group->doorbell = -1;
    pthread_getcpuclockid(pthread_self(), &group->main_thread_clock);
    pthread_mutex_init(&group->lock, NULL);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&group->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    return group;
}

static void destroy_group(ft_group *group) {
    ft_roster_destroy(&group->roster);
    if (group->doorbell >= 0) {
        close(group->doorbell);
    }
    pthread_cond_destroy(&group->changed);
    pthread_mutex_destroy(&group->lock);
    free(group->collecting.bytes);
    free(group->collected.bytes);
    free(group->vitals);
    free(group->polls);
    free(group);
}

static ft_status start_watcher(ft_group *group, ft_error *error) {
    group->vitals = calloc((size_t)group->seat.ranks, sizeof *group->vitals);
    group->polls = calloc((size_t)group->seat.ranks + 1, sizeof *group->polls);
    if (group->vitals == NULL || group->polls == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    group->doorbell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    const int failure =
        group->doorbell < 0 ? errno : pthread_create(&group->watcher, NULL, ft_watch, group);
    if (failure != 0) {
        return FT_FAIL(error, FT_FAILED,
                       "cannot start watching the other ranks: %s; raise `ulimit -u` and -n",
                       strerror(failure));
    }
    return FT_OK;
}

static ft_status meet(ft_group *group, const ft_placement *placement, const ft_log *log,
                      ft_error *error) {
    /* The workers of our launcher share one terminal, and one of them can speak for all. */
    const bool is_quiet = placement->launcher == FT_OWN_LAUNCHER && placement->local_rank > 0;
    ft_deadline deadline = ft_deadline_start(group->rank_timeout, is_quiet ? NULL : log);
    FT_TRY(ft_roster_create(&group->roster, placement->rank, placement->ranks, error));
    FT_TRY(ft_rendezvous(&group->roster, placement, &deadline, error));
    group->seat = find_seat(&group->roster, placement->local_rank);
    return start_watcher(group, error);
}

ft_status ft_group_join(const ft_placement *placement, const ft_config *config, const ft_log *log,
                        ft_last_resort *last_resort, ft_group **group, ft_error *error) {
    *group = NULL;
    if (placement->ranks == 1) {
        return FT_OK;
    }
    ft_group *joined = create_group(config, last_resort);
    if (joined == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    const ft_status status = meet(joined, placement, log, error);
    if (status != FT_OK) {
        destroy_group(joined);
        return status;
    }
    *group = joined;
    return FT_OK;
}

void ft_group_leave(ft_group *group) {
    if (group == NULL) {
        return;
    }
    pthread_mutex_lock(&group->lock);
    FT_ASSERT(group->has_ended);
    group->is_leaving = true;
    pthread_mutex_unlock(&group->lock);
    eventfd_write(group->doorbell, 1);
    pthread_join(group->watcher, NULL);
    destroy_group(group);
}

ft_seat ft_group_seat(const ft_group *group) {
    const ft_seat alone = {.ranks = 1, .machine_ranks = 1, .core_ranks = 1, .leads_machine = true};
    return group != NULL ? group->seat : alone;
}

/* ---- With the lock held -------------------------------------------------------------------- */

ft_status ft_job_outcome(const ft_group *group, ft_error *error) {
    if (!group->has_failed) {
        return FT_OK;
    }
    *error = group->verdict.error;
    return group->verdict.status;
}

static void set_activity(ft_group *group, ft_activity activity) {
    group->own_pulse = (ft_pulse){group->own_pulse.progress + 1, activity};
}

static void tell_rank_0(ft_group *group, ft_message_kind kind, const void *bytes, size_t size) {
    if (group->seat.rank == 0) {
        ft_handle_message(group, 0, &(ft_message){kind, bytes, size});
    } else if (!group->has_ended) {
        ft_link_send(&group->roster.links[0], kind, bytes, size);
    }
    eventfd_write(group->doorbell, 1); /* to send what the sockets have not taken yet */
}

static void await_end(ft_group *group, double seconds) {
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    const int64_t nanoseconds = deadline.tv_nsec + (int64_t)(seconds * 1e9);
    deadline.tv_sec += nanoseconds / 1000000000;
    deadline.tv_nsec = nanoseconds % 1000000000;
    while (!group->has_ended &&
           pthread_cond_timedwait(&group->changed, &group->lock, &deadline) != ETIMEDOUT) {
    }
}

/* ---- Progress and exchanges ---------------------------------------------------------------- */

ft_status ft_group_report(ft_group *group, ft_activity activity, ft_error *error) {
    if (group == NULL) {
        return FT_OK;
    }
    pthread_mutex_lock(&group->lock);
    set_activity(group, activity);
    const ft_status status = ft_job_outcome(group, error);
    pthread_mutex_unlock(&group->lock);
    return status;
}

/* The wait needs no deadline of its own: the watcher ends the job when one of its passes. */
ft_status ft_group_exchange(ft_group *group, const void *own, size_t size, void *all,
                            ft_error *error) {
    if (group == NULL) {
        memcpy(all, own, size);
        return FT_OK;
    }
    pthread_mutex_lock(&group->lock);
    const ft_activity activity = group->own_pulse.activity;
    set_activity(group, FT_WAITING);
    tell_rank_0(group, FT_SHARE, own, size);
    while (group->collected.bytes == NULL && !group->has_ended) {
        pthread_cond_wait(&group->changed, &group->lock);
    }
    const ft_status status = ft_job_outcome(group, error);
    if (status == FT_OK) {
        FT_ASSERT(group->collected.bytes != NULL && group->collected.size == size);
        memcpy(all, group->collected.bytes, (size_t)group->seat.ranks * size);
    }
    free(group->collected.bytes);
    group->collected = (ft_collection){0};
    set_activity(group, activity);
    pthread_mutex_unlock(&group->lock);
    return status;
}

ft_status ft_group_barrier(ft_group *group, ft_error *error) {
    return ft_group_exchange(group, "", 0, &(char){0}, error);
}

ft_status ft_group_broadcast(ft_group *group, void *bytes, size_t size, ft_error *error) {
    char *all = malloc((size_t)ft_group_seat(group).ranks * size);
    if (all == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    const ft_status status = ft_group_exchange(group, bytes, size, all, error);
    if (status == FT_OK) {
        memcpy(bytes, all, size);
    }
    free(all);
    return status;
}

ft_status ft_group_largest(ft_group *group, size_t *value, ft_error *error) {
    size_t values[FT_MAX_RANKS];
    FT_TRY(ft_group_exchange(group, value, sizeof *value, values, error));
    for (int rank = 0; rank < ft_group_seat(group).ranks; rank++) {
        *value = ft_max_size(*value, values[rank]);
    }
    return FT_OK;
}

/* ---- Ending -------------------------------------------------------------------------------- */

ft_status ft_fail_job(ft_group *group, ft_status status, ft_error *error) {
    ft_verdict verdict = {status, {""}};
    ft_error_set(&verdict.error, "%s", error->message);
    pthread_mutex_lock(&group->lock);
    tell_rank_0(group, FT_VERDICT, &verdict, sizeof verdict);
    await_end(group, ANSWER_SECONDS);
    ft_conclude(group, &verdict);
    status = ft_job_outcome(group, error);
    pthread_mutex_unlock(&group->lock);
    return status;
}

static ft_status fail(ft_group *group, ft_status status, ft_error *error) {
    const bool is_first = group->seat.rank == 0;
    pthread_mutex_lock(&group->lock);
    await_end(group, (is_first ? 0 : ECHO_SECONDS) + (status == FT_FAILED ? ECHO_SECONDS : 0));
    pthread_mutex_unlock(&group->lock);
    if (!is_first || group->seat.machine_ranks < group->seat.ranks) {
        ft_error_prefix(error, "%s", ft_name_rank(group, group->seat.rank).text);
    }
    return ft_fail_job(group, status, error);
}

static void disconnect(ft_group *group) {
    if (group->connected != NULL) {
        group->connected->backend->disconnect(group->connected->device);
        group->connected = NULL;
    }
}

static ft_status finish(ft_group *group, ft_error *error) {
    FT_TRY(ft_group_report(group, FT_WAITING, error));
    FT_TRY(ft_group_barrier(group, error)); /* nobody needs our connections after this */
    disconnect(group);
    const ft_verdict success = {0};
    pthread_mutex_lock(&group->lock);
    tell_rank_0(group, FT_VERDICT, &success, sizeof success);
    while (!group->has_ended) {
        pthread_cond_wait(&group->changed, &group->lock);
    }
    const ft_status status = ft_job_outcome(group, error);
    pthread_mutex_unlock(&group->lock);
    return status;
}

ft_status ft_group_end(ft_group *group, ft_status status, ft_error *error) {
    if (group == NULL) {
        return status;
    }
    if (status == FT_OK || ft_is_stop(status)) {
        const ft_status ending = finish(group, error);
        status = ending != FT_OK ? ending : status;
    } else {
        status = fail(group, status, error);
    }
    disconnect(group);
    return status;
}

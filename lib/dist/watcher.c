/* The thread that notices a rank that is
 *   dead:    its link closes, at once;
 *   silent:  no pulse for rank_timeout, because it is stopped or its host is out of reach;
 *   stalled: pulses go on, but for ddp_timeout none from any rank shows progress. The others soon
 *            wait for a rank that is stuck, while one that is merely slow keeps the job alive. */
#include <sys/eventfd.h>
#include <time.h>

#include "base/units.h"
#include "dist/group_state.h"

#define PULSE_SECONDS 0.25
/* From the job's failure to the last resort. */
#define GRACE_SECONDS 2.0
/* How long rank 0 stays to see its verdict arrive. */
#define FAREWELL_SECONDS 1.0

static const char *const activity_names[FT_ACTIVITY_COUNT] = {
    [FT_PREPARING] = "preparing",     [FT_SAVING] = "saving",
    [FT_DOWNLOADING] = "downloading", [FT_SCORING] = "scoring",
    [FT_TRAINING] = "training",       [FT_EVALUATING] = "evaluating",
    [FT_CONNECTING] = "connecting",   [FT_WAITING] = "waiting for the others",
};

typedef struct {
    ft_group *group;
    ft_awake_clock clock;
    double now; /* its latest reading */
    double pulsed_at, progressed_at;
    struct timespec main_thread_time;
} watcher;

static const char *activity_of(const ft_group *group, int rank) {
    return activity_names[group->vitals[rank].pulse.activity % FT_ACTIVITY_COUNT];
}

static void note_pulse(watcher *self, int rank, ft_pulse pulse) {
    ft_pulse *known = &self->group->vitals[rank].pulse;
    if (pulse.progress != known->progress) {
        self->progressed_at = self->now;
    }
    *known = pulse;
}

static void send_pulse(watcher *self) {
    ft_group *group = self->group;
    const struct timespec before = self->main_thread_time;
    clock_gettime(group->main_thread_clock, &self->main_thread_time);
    const bool has_run = before.tv_sec != self->main_thread_time.tv_sec ||
                         before.tv_nsec != self->main_thread_time.tv_nsec;
    const ft_activity activity = group->own_pulse.activity;
    if (activity == FT_DOWNLOADING || activity == FT_SCORING ||
        ((activity == FT_PREPARING || activity == FT_SAVING) && has_run)) {
        group->own_pulse.progress++;
    }
    note_pulse(self, group->seat.rank, group->own_pulse);
    ft_roster_send(&group->roster, FT_PULSE, &group->own_pulse, sizeof group->own_pulse);
    self->pulsed_at = self->now;
}

static void check_link(watcher *self, int rank) {
    ft_group *group = self->group;
    ft_link *link = &group->roster.links[rank];
    ft_verdict verdict = {FT_FAILED, {""}};
    if (link->is_broken) {
        ft_error_set(&verdict.error,
                     "%s has died while %s; see its output, and `dmesg` there in case the kernel "
                     "killed it for lack of memory",
                     ft_name_rank(group, rank).text, activity_of(group, rank));
    } else if (self->now - group->vitals[rank].heard_at > group->rank_timeout) {
        ft_error_set(&verdict.error,
                     "%s has not answered for %g s: it is stopped, or its host or the network is "
                     "down; check them, or raise rank_timeout",
                     ft_name_rank(group, rank).text, group->rank_timeout);
    } else {
        return;
    }
    ft_link_close(link);
    ft_conclude(group, &verdict);
}

static void serve_link(watcher *self, int rank) {
    ft_group *group = self->group;
    ft_link *link = &group->roster.links[rank];
    for (ft_message message; ft_link_receive(link, &message);) {
        ft_pulse pulse;
        group->vitals[rank].heard_at = self->now;
        if (ft_message_read(&message, FT_PULSE, &pulse, sizeof pulse)) {
            note_pulse(self, rank, pulse);
        } else {
            ft_handle_message(group, rank, &message);
        }
    }
    check_link(self, rank);
}

/* The first rank that is doing anything but wait, or -1. */
static int find_straggler(const ft_group *group) {
    for (int rank = 0; rank < group->seat.ranks; rank++) {
        const ft_activity activity = group->vitals[rank].pulse.activity;
        if (activity != FT_WAITING && activity != FT_CONNECTING) {
            return rank;
        }
    }
    return -1;
}

static int find_connecting_rank(const ft_group *group) {
    for (int rank = 0; rank < group->seat.ranks; rank++) {
        if (group->vitals[rank].pulse.activity == FT_CONNECTING) {
            return rank;
        }
    }
    return -1;
}

static void check_progress(const watcher *self) {
    ft_group *group = self->group;
    const int straggler = find_straggler(group);
    const int connecting = straggler < 0 ? find_connecting_rank(group) : -1;
    const double limit = connecting >= 0 ? group->rank_timeout : group->stall_timeout;
    if (self->now - self->progressed_at <= limit) {
        return;
    }
    ft_verdict verdict = {FT_FAILED, {""}};
    if (straggler >= 0) {
        ft_error_set(&verdict.error,
                     "%s has made no progress in %s for %g s; check its device and its file "
                     "systems, or raise ddp_timeout if it is only slow",
                     ft_name_rank(group, straggler).text, activity_of(group, straggler), limit);
    } else if (connecting >= 0) {
        ft_error_set(
            &verdict.error,
            "the first all-reduce has not completed in %g s, on %s for one; between GPUs try "
            "NCCL_P2P_DISABLE=1, between hosts check the firewall and NCCL_SOCKET_IFNAME "
            "or GLOO_SOCKET_IFNAME, or raise rank_timeout",
            limit, ft_name_rank(group, connecting).text);
    } else {
        ft_error_set(&verdict.error,
                     "all %d ranks have waited %g s for an all-reduce or for their GPUs; look for "
                     "a failed GPU or link with nvidia-smi, dmesg and NCCL_DEBUG=WARN, try "
                     "NCCL_P2P_DISABLE=1, or raise ddp_timeout",
                     group->seat.ranks, limit);
    }
    ft_conclude(group, &verdict);
}

/* Lets go of the lock meanwhile. */
static void await_news(watcher *self) {
    ft_group *group = self->group;
    const int ranks = group->seat.ranks;
    const int links = group->seat.rank == 0 ? ranks : 1;
    for (int rank = 0; rank < links; rank++) {
        group->polls[rank] = ft_link_poll(&group->roster.links[rank]);
    }
    group->polls[links] = (struct pollfd){group->doorbell, POLLIN, 0};
    pthread_mutex_unlock(&group->lock);
    poll(group->polls, (nfds_t)links + 1, (int)(PULSE_SECONDS * 1000));
    eventfd_read(group->doorbell, &(eventfd_t){0});
    pthread_mutex_lock(&group->lock);

    self->now = ft_read_awake_clock(&self->clock);
    for (int rank = 0; rank < links; rank++) {
        if (group->polls[rank].revents != 0) {
            ft_link_pump(&group->roster.links[rank]);
        }
    }
}

static void keep_watch(watcher *self) {
    ft_group *group = self->group;
    for (int rank = 0; rank < group->seat.ranks; rank++) {
        if (group->roster.links[rank].is_open) {
            serve_link(self, rank);
        }
    }
    if (group->has_ended) {
        /* Closing tells rank 0 that its verdict has arrived. */
        ft_link_close(&group->roster.links[0]);
        return;
    }
    ft_report_stop_point(group);
    if (self->now - self->pulsed_at >= PULSE_SECONDS) {
        send_pulse(self);
    }
    if (group->seat.rank == 0) {
        check_progress(self);
    }
}

static bool may_stop(const ft_group *group) {
    bool has_links = false;
    for (int rank = 0; rank < group->seat.ranks; rank++) {
        has_links |= group->roster.links[rank].is_open;
    }
    return group->is_leaving && (!has_links || ft_now() - group->ended_at > FAREWELL_SECONDS);
}

void *ft_watch(void *context) {
    ft_group *group = context;
    watcher self = {.group = group};
    self.now = ft_read_awake_clock(&self.clock);
    pthread_mutex_lock(&group->lock);
    for (keep_watch(&self); !may_stop(group); keep_watch(&self)) {
        if (group->has_failed && !group->is_leaving && ft_now() - group->ended_at > GRACE_SECONDS) {
            group->last_resort(group->verdict.status, &group->verdict.error);
        }
        await_news(&self);
    }
    pthread_mutex_unlock(&group->lock);
    return NULL;
}

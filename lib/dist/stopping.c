/* Agreeing where to stop, at no cost until a signal comes.
 *
 * Each rank counts the common points that it has passed. One that gets a signal, or rank 0's call,
 * reports its count and passes no further one for now. Rank 0 answers with the highest count: a
 * rank that has got so far may have started collectives, so all go as far, and none goes further.
 */
#include <sys/eventfd.h>

#include "base/numbers.h"
#include "base/signals.h"
#include "dist/group_state.h"

typedef struct {
    int64_t signal_number, points;
} stop_notice;

static void settle(ft_group *group, int64_t points) {
    group->stop.last_point = points;
    group->stop.is_settled = true;
    pthread_cond_broadcast(&group->changed);
}

static void count_report(ft_group *group, int64_t points) {
    group->stop.last_point = ft_max(group->stop.last_point, points);
    if (++group->stop.reports == group->seat.ranks) {
        const stop_notice answer = {ft_stop_signal(), group->stop.last_point};
        ft_roster_send(&group->roster, FT_STOP_POINT, &answer, sizeof answer);
        settle(group, answer.points);
    }
}

void ft_report_stop_point(ft_group *group) {
    if (ft_stop_signal() == 0 || group->stop.has_reported || group->has_ended) {
        return;
    }
    group->stop.has_reported = true;
    const stop_notice report = {ft_stop_signal(), group->stop.passed_points};
    ft_roster_send(&group->roster, FT_STOP_CALL, &report, sizeof report);
    if (group->seat.rank == 0) {
        count_report(group, report.points);
    }
    eventfd_write(group->doorbell, 1); /* to send what the sockets have not taken yet */
}

bool ft_handle_stop_message(ft_group *group, const ft_message *message) {
    stop_notice notice;
    if (ft_message_read(message, FT_STOP_CALL, &notice, sizeof notice)) {
        ft_request_stop((int)notice.signal_number);
        ft_report_stop_point(group);
        if (group->seat.rank == 0) {
            count_report(group, notice.points);
        }
        return true;
    }
    if (ft_message_read(message, FT_STOP_POINT, &notice, sizeof notice)) {
        settle(group, notice.points);
        return true;
    }
    return false;
}

/* The wait needs no deadline of its own: the watchers answer, or end the job. */
ft_status ft_group_heed_stop(ft_group *group, ft_stop_point point, ft_error *error) {
    if (group == NULL) {
        return ft_stop_signal() != 0 ? ft_stopped(error) : FT_OK;
    }
    pthread_mutex_lock(&group->lock);
    ft_report_stop_point(group);
    while (group->stop.has_reported && !group->stop.is_settled && !group->has_ended) {
        pthread_cond_wait(&group->changed, &group->lock);
    }
    ft_status status = ft_job_outcome(group, error);
    if (status == FT_OK && group->stop.is_settled &&
        group->stop.passed_points == group->stop.last_point) {
        status = ft_stopped(error);
    } else if (point == FT_COMMON_POINT) {
        group->stop.passed_points++;
    }
    pthread_mutex_unlock(&group->lock);
    return status;
}

#include "dist/rendezvous.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/text.h"
#include "dist/greeting.h"
#include "dist/notice.h"

static bool is_by_notice(const ft_placement *placement) {
    return placement->meeting == FT_MEET_TORCH_STORE || placement->meeting == FT_MEET_PMI;
}

/* Gives every rank the endpoint of rank 0. */
static ft_status pass_endpoint(ft_endpoint *endpoint, const ft_placement *placement,
                               ft_deadline *deadline, ft_error *error) {
    char notice[FT_NOTICE_BYTES];
    ft_notice_write(endpoint, notice);
    FT_TRY((placement->meeting == FT_MEET_PMI
                ? ft_pass_notice_by_pmi
                : ft_pass_notice_by_torch_store)(placement, notice, deadline, error));
    return ft_notice_read(notice, endpoint, error);
}

static ft_status host_meeting(ft_roster *roster, const ft_placement *placement,
                              ft_endpoint *endpoint, ft_deadline *deadline, ft_error *error) {
    if (is_by_notice(placement)) {
        endpoint->port = 0;
        if (getrandom(&endpoint->job, sizeof endpoint->job, 0) < 0) {
            return FT_FAIL(error, FT_FAILED, "cannot draw an id for the job: %s", strerror(errno));
        }
        if (endpoint->host[0] == '\0') {
            ft_append(endpoint->host, sizeof endpoint->host, "%s", roster->members[0].host);
        }
    }
    int listener = -1;
    FT_TRY(ft_listen(endpoint, &listener, error));
    ft_status status =
        is_by_notice(placement) ? pass_endpoint(endpoint, placement, deadline, error) : FT_OK;
    if (status == FT_OK) {
        status = ft_receive_ranks(roster, listener, endpoint->job, deadline, error);
    }
    close(listener);
    return status;
}

static ft_admission await_roster(ft_roster *roster, ft_deadline *deadline, ft_verdict *refusal) {
    ft_link *link = &roster->links[0];
    ft_admission state = FT_UNANSWERED;
    while (!link->is_broken && ft_has_time_left(deadline)) {
        struct pollfd wanted = ft_link_poll(link);
        poll(&wanted, 1, FT_POLL_MILLISECONDS);
        ft_link_pump(link);
        for (ft_message message; ft_link_receive(link, &message);) {
            const ft_admission answer = ft_answer_read(&message, roster, deadline, refusal);
            if (answer == FT_COMPLETE || answer == FT_REFUSED) {
                return answer;
            }
            state = answer == FT_ADMITTED ? FT_ADMITTED : state;
        }
    }
    return state;
}

/* Whoever turns us away may be an earlier job that is about to end, so we keep calling. */
static ft_admission call_rank_0(ft_roster *roster, const ft_endpoint *endpoint,
                                ft_deadline *deadline, ft_verdict *refusal, const char **obstacle) {
    ft_admission state = FT_UNANSWERED;
    while (state == FT_UNANSWERED && ft_has_time_left(deadline)) {
        const int connection = ft_connect(endpoint, deadline, obstacle);
        if (connection < 0) {
            break;
        }
        roster->links[0] = ft_link_over(connection, FT_LARGEST_MESSAGE);
        ft_outward_address(connection, roster->members[roster->rank].address);
        const ft_greeting greeting = ft_greeting_from(roster, endpoint->job);
        ft_link_send(&roster->links[0], FT_GREETING, &greeting, sizeof greeting);
        state = await_roster(roster, deadline, refusal);
        if (state == FT_UNANSWERED) {
            *obstacle = "something answers there, but not as this job";
            ft_link_close(&roster->links[0]);
            poll(NULL, 0, FT_POLL_MILLISECONDS);
        }
    }
    return state;
}

static ft_status attend_meeting(ft_roster *roster, const ft_endpoint *endpoint,
                                ft_deadline *deadline, ft_error *error) {
    const bool is_local = endpoint->host[0] == '\0';
    char rank_0[FT_HOST_BYTES + 32] = "rank 0 ";
    if (is_local) {
        ft_append(rank_0, sizeof rank_0, "on %s", roster->members[roster->rank].host);
    } else {
        ft_append(rank_0, sizeof rank_0, "at %s:%d", endpoint->host, endpoint->port);
    }
    ft_wait_for(deadline, "%s", rank_0);
    ft_verdict refusal = {0};
    const char *obstacle = NULL;
    switch (call_rank_0(roster, endpoint, deadline, &refusal, &obstacle)) {
    case FT_COMPLETE:
        return FT_OK;
    case FT_REFUSED:
        *error = refusal.error;
        return refusal.status;
    case FT_ADMITTED:
        return roster->links[0].is_broken
                   ? FT_FAIL(error, FT_FAILED, "%s has died while waiting for %s; see its output",
                             rank_0, deadline->subject)
                   : ft_give_up(deadline, FT_ADVICE_ON_ABSENTEES, error);
    default:
        ft_wait_for(deadline, "%s (%s)", rank_0, obstacle != NULL ? obstacle : "no answer");
        return ft_give_up(deadline,
                          is_local ? "look for an error in its output"
                                   : "check that it has started, that master_addr, master_port and "
                                     "rdzv_id are its own and that no firewall is in between",
                          error);
    }
}

ft_status ft_rendezvous(ft_roster *roster, const ft_placement *placement, ft_deadline *deadline,
                        ft_error *error) {
    ft_endpoint endpoint = {.port = placement->port, .job = placement->job};
    memcpy(endpoint.host, placement->host, sizeof endpoint.host);
    if (roster->rank == 0) {
        return host_meeting(roster, placement, &endpoint, deadline, error);
    }
    if (is_by_notice(placement)) {
        FT_TRY(pass_endpoint(&endpoint, placement, deadline, error));
    }
    return attend_meeting(roster, &endpoint, deadline, error);
}

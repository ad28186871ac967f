#include "dist/rendezvous.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/text.h"
#include "dist/notice.h"

static ft_greeting greeting_from(const ft_roster *roster, const ft_endpoint *endpoint) {
    ft_greeting greeting;
    memset(&greeting, 0, sizeof greeting); /* the padding travels too */
    greeting.job = endpoint->job;
    strcpy(greeting.version, FT_VERSION);
    greeting.rank = roster->rank;
    greeting.ranks = roster->ranks;
    greeting.member = roster->members[roster->rank];
    return greeting;
}

static bool is_by_notice(const ft_placement *placement) {
    return placement->meeting == FT_MEET_TORCH_STORE || placement->meeting == FT_MEET_PMI;
}

static bool read_notice(const char *notice, ft_endpoint *endpoint) {
    char *rest = NULL;
    endpoint->job = strtoull(notice, &rest, 16);
    if (*rest != ',') {
        return false;
    }
    endpoint->port = (int)strtol(rest + 1, &rest, 10);
    if (*rest != ',') {
        return false;
    }
    snprintf(endpoint->host, sizeof endpoint->host, "%s", rest + 1);
    return true;
}

/* Gives every rank the endpoint of rank 0. */
static ft_status pass_endpoint(ft_endpoint *endpoint, const ft_placement *placement,
                               ft_deadline *deadline, ft_error *error) {
    char notice[FT_NOTICE_BYTES];
    snprintf(notice, sizeof notice, "%" PRIx64 ",%d,%s", endpoint->job, endpoint->port,
             endpoint->host);
    FT_TRY((placement->meeting == FT_MEET_PMI
                ? ft_pass_notice_by_pmi
                : ft_pass_notice_by_torch_store)(placement, notice, deadline, error));
    if (!read_notice(notice, endpoint)) {
        return FT_FAIL(error, FT_FAILED,
                       "the launcher has passed on \"%s\" as the address of rank 0; install the "
                       "same version of ft-seq2seq on every host",
                       notice);
    }
    return FT_OK;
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
        const ft_greeting own = greeting_from(roster, endpoint);
        status = ft_receive_ranks(roster, listener, &own, deadline, error);
    }
    close(listener);
    return status;
}

typedef enum { UNANSWERED, ADMITTED, COMPLETE, REFUSED } admission;

static admission await_roster(ft_roster *roster, ft_deadline *deadline, ft_verdict *refusal) {
    ft_link *link = &roster->links[0];
    admission state = UNANSWERED;
    while (!link->is_broken && ft_has_time_left(deadline)) {
        struct pollfd wanted = ft_link_poll(link);
        poll(&wanted, 1, FT_POLL_MILLISECONDS);
        ft_link_pump(link);
        for (ft_message message; ft_link_receive(link, &message);) {
            if (ft_message_read(&message, FT_ROSTER, roster->members,
                                (size_t)roster->ranks * sizeof *roster->members)) {
                return COMPLETE;
            }
            if (ft_verdict_read(&message, refusal) && refusal->status != FT_OK) {
                return REFUSED;
            }
            if (message.kind == FT_ABSENTEES) {
                ft_wait_for(deadline, "%.*s", (int)message.size, message.bytes);
                state = ADMITTED;
            }
        }
    }
    return state;
}

/* Whoever turns us away may be an earlier job that is about to end, so we keep calling. */
static admission call_rank_0(ft_roster *roster, const ft_endpoint *endpoint, ft_deadline *deadline,
                             ft_verdict *refusal, const char **obstacle) {
    admission state = UNANSWERED;
    while (state == UNANSWERED && ft_has_time_left(deadline)) {
        const int connection = ft_connect(endpoint, deadline, obstacle);
        if (connection < 0) {
            break;
        }
        roster->links[0] = ft_link_over(connection, FT_LARGEST_MESSAGE);
        ft_outward_address(connection, roster->members[roster->rank].address);
        const ft_greeting greeting = greeting_from(roster, endpoint);
        ft_link_send(&roster->links[0], FT_GREETING, &greeting, sizeof greeting);
        state = await_roster(roster, deadline, refusal);
        if (state == UNANSWERED) {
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
    case COMPLETE:
        return FT_OK;
    case REFUSED:
        *error = refusal.error;
        return refusal.status;
    case ADMITTED:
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

/* Rank 0's side of the rendezvous. Anything may connect to a port, so a caller is a stranger until
 * it has sent the job's id, and no stranger can hold up the others. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "dist/greeting.h"
#include "dist/rendezvous.h"

enum { SPARE_SEATS = 32, LARGEST_GREETING = 4096 };

typedef struct {
    ft_roster *roster;
    uint64_t job;
    ft_deadline *deadline;
    int listener;
    int absent; /* ranks */
    /* Strangers take these in turn, each in place of the one who has waited longest. */
    ft_link *seats;
    int seat_count, next_seat;
    bool has_ignored_callers;
    ft_link *offender;    /* the seat of a rank that cannot be admitted */
    struct pollfd *polls; /* [1 + seat_count + ranks] */
} reception;

/* "ranks 2-3, 7 of 8 to join rank 0 on gpu008" */
static void announce_absentees(reception *desk) {
    const ft_roster *roster = desk->roster;
    char list[256] = "";
    for (int rank = 1; rank < roster->ranks; rank++) {
        if (ft_is_absent(roster, rank) && !ft_is_absent(roster, rank - 1)) {
            ft_append(list, sizeof list, "%s%d", list[0] != '\0' ? ", " : "", rank);
        } else if (ft_is_absent(roster, rank) && !ft_is_absent(roster, rank + 1)) {
            ft_append(list, sizeof list, "-%d", rank);
        }
    }
    ft_wait_for(desk->deadline, "rank%s %s of %d to join rank 0 on %s", ft_plural(desk->absent),
                list, roster->ranks, roster->members[0].host);
    ft_roster_send(desk->roster, FT_ABSENTEES, desk->deadline->subject,
                   strlen(desk->deadline->subject));
}

static ft_status hear_stranger(reception *desk, ft_link *seat, ft_error *error) {
    ft_message message;
    ft_link_pump(seat);
    const bool has_spoken = ft_link_receive(seat, &message);
    if (!has_spoken && !seat->is_broken) {
        return FT_OK;
    }
    uint64_t job = 0;
    const bool is_greeting = has_spoken && ft_greeting_job(&message, &job);
    if (!is_greeting || job != desk->job) {
        desk->has_ignored_callers |= is_greeting;
        ft_link_close(seat);
        return FT_OK;
    }
    ft_greeting greeting;
    const ft_status status = ft_greeting_read(&message, desk->roster, &greeting, error);
    if (status != FT_OK) {
        desk->offender = seat;
        return status;
    }
    seat->largest_message = FT_LARGEST_MESSAGE;
    desk->roster->members[greeting.rank] = greeting.member;
    desk->roster->links[greeting.rank] = *seat;
    *seat = (ft_link){0};
    if (--desk->absent > 0) {
        announce_absentees(desk);
    }
    return FT_OK;
}

static void await_anything(reception *desk) {
    nfds_t count = 0;
    desk->polls[count++] = (struct pollfd){desk->listener, POLLIN, 0};
    for (int i = 0; i < desk->seat_count + desk->roster->ranks; i++) {
        const ft_link *link =
            i < desk->seat_count ? &desk->seats[i] : &desk->roster->links[i - desk->seat_count];
        if (link->is_open) {
            desk->polls[count++] = ft_link_poll(link);
        }
    }
    poll(desk->polls, count, FT_POLL_MILLISECONDS);
}

static ft_status serve_once(reception *desk, ft_error *error) {
    await_anything(desk);
    const int caller = ft_accept(desk->listener);
    if (caller >= 0) {
        ft_link_close(&desk->seats[desk->next_seat]);
        desk->seats[desk->next_seat] = ft_link_over(caller, LARGEST_GREETING);
        desk->next_seat = (desk->next_seat + 1) % desk->seat_count;
    }
    for (int i = 0; i < desk->seat_count; i++) {
        FT_TRY(hear_stranger(desk, &desk->seats[i], error));
    }
    for (int rank = 1; rank < desk->roster->ranks && desk->absent > 0; rank++) {
        ft_link_pump(&desk->roster->links[rank]);
        if (desk->roster->links[rank].is_broken) {
            return FT_FAIL(error, FT_FAILED, "%s has died or given up while waiting for %s; %s",
                           ft_name_member(&desk->roster->members[rank], rank).text,
                           desk->deadline->subject, FT_ADVICE_ON_ABSENTEES);
        }
    }
    return FT_OK;
}

static ft_status serve(reception *desk, ft_error *error) {
    announce_absentees(desk);
    while (desk->absent > 0) {
        if (!ft_has_time_left(desk->deadline)) {
            return ft_give_up(desk->deadline,
                              desk->has_ignored_callers
                                  ? "ranks with another job's id were ignored: give every node the "
                                    "same rdzv_id and launcher"
                                  : FT_ADVICE_ON_ABSENTEES,
                              error);
        }
        FT_TRY(serve_once(desk, error));
    }
    return FT_OK;
}

/* Ranks that reached us over loopback share our host, and so our address in the wider network. */
static void fill_in_addresses(ft_roster *roster) {
    char outward[FT_ADDRESS_BYTES] = "";
    for (int rank = 1; rank < roster->ranks && outward[0] == '\0'; rank++) {
        ft_outward_address(roster->links[rank].socket, outward);
    }
    for (int rank = 0; rank < roster->ranks; rank++) {
        char *address = roster->members[rank].address;
        if (address[0] == '\0') {
            memcpy(address, outward, sizeof outward);
        }
    }
}

ft_status ft_receive_ranks(ft_roster *roster, int listener, uint64_t job, ft_deadline *deadline,
                           ft_error *error) {
    const int seats = roster->ranks + SPARE_SEATS;
    reception desk = {
        .roster = roster,
        .job = job,
        .deadline = deadline,
        .listener = listener,
        .absent = roster->ranks - 1,
        .seats = calloc((size_t)seats, sizeof *desk.seats),
        .seat_count = seats,
        .polls = calloc(1 + (size_t)seats + (size_t)roster->ranks, sizeof *desk.polls),
    };
    ft_verdict verdict = {0};
    verdict.status = desk.seats != NULL && desk.polls != NULL ? serve(&desk, &verdict.error)
                                                              : FT_OUT_OF_MEMORY(&verdict.error);
    if (verdict.status == FT_OK) {
        fill_in_addresses(roster);
        ft_roster_send(roster, FT_ROSTER, roster->members,
                       (size_t)roster->ranks * sizeof *roster->members);
    } else {
        ft_roster_send(roster, FT_VERDICT, &verdict, sizeof verdict);
        if (desk.offender != NULL) {
            ft_link_send(desk.offender, FT_VERDICT, &verdict, sizeof verdict);
        }
        *error = verdict.error;
    }
    for (int i = 0; desk.seats != NULL && i < seats; i++) {
        ft_link_close(&desk.seats[i]);
    }
    free(desk.seats);
    free(desk.polls);
    return verdict.status;
}

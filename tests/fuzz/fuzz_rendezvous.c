/* What a rank reads before its job has begun. The first byte picks which. Bytes travel over a
 * socket pair, and no address that they name is ever called. */
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "dist/greeting.h"
#include "dist/notice.h"
#include "fuzz/fuzz.h"
#include "fuzz/peer.h"

enum { GREETINGS, ANSWERS, STORE_REPLIES, KINDS };
enum { RANKS = 3, JOB = 0x10b, SECONDS = 600 };

void fuzz_set_up(void) {
    ft_member members[RANKS] = {{"alpha", "10.0.0.1", .pid = 1}, {"beta", .pid = 2}, {.host = "c"}};
    uint8_t seed[MOST_PEER_BYTES] = {GREETINGS};
    size_t size = 1;
    for (int rank = 1; rank < RANKS; rank++) {
        const ft_greeting greeting =
            ft_greeting_from(&(ft_roster){rank, RANKS, members, NULL}, JOB);
        size += put_message(seed + size, FT_GREETING, &greeting, sizeof greeting);
    }
    fuzz_add_seed(seed, size);

    seed[0] = ANSWERS;
    size = 1 + put_message(seed + 1, FT_ABSENTEES, "rank 2", strlen("rank 2"));
    fuzz_add_seed(seed, size + put_message(seed + size, FT_ROSTER, members, sizeof members));
    static const ft_verdict success = {FT_OK, {"one byte from a refusal"}};
    size += put_message(seed + size, FT_VERDICT, &success, sizeof success);
    fuzz_add_seed(seed, size + put_message(seed + size, FT_ROSTER, members, sizeof members));

    static const char store[] = "\2\0\x0e\0\0\0\0\0\0\0001f,29500,alpha";
    fuzz_add_seed(store, sizeof store - 1);
}

static void check_member(const ft_member *member) {
    FT_ASSERT(strnlen(member->host, sizeof member->host) < sizeof member->host);
    FT_ASSERT(strnlen(member->address, sizeof member->address) < sizeof member->address);
}

static bool next_message(ft_link *link, ft_message *message) {
    while (!ft_link_receive(link, message)) {
        if (link->is_broken) {
            return false;
        }
        ft_link_pump(link);
    }
    return true;
}

/* Each message stands for a caller of its own. */
static ft_status hear_greetings(ft_link *link, ft_error *error) {
    ft_member members[RANKS] = {0};
    ft_link links[RANKS] = {0};
    const ft_roster roster = {0, RANKS, members, links};
    for (ft_message message; next_message(link, &message);) {
        uint64_t job = 0;
        ft_greeting greeting;
        if (ft_greeting_job(&message, &job) && job == JOB) {
            FT_TRY(ft_greeting_read(&message, &roster, &greeting, error));
            FT_ASSERT(greeting.rank > 0 && greeting.rank < RANKS && !links[greeting.rank].is_open);
            check_member(&greeting.member);
            members[greeting.rank] = greeting.member;
            links[greeting.rank].is_open = true;
        }
    }
    return FT_OK;
}

static ft_status hear_answers(ft_link *link, ft_error *error) {
    ft_member members[RANKS] = {0};
    ft_roster roster = {1, RANKS, members, NULL};
    ft_deadline deadline = ft_deadline_start(SECONDS, NULL);
    ft_verdict refusal;
    for (ft_message message; next_message(link, &message);) {
        const ft_admission answer = ft_answer_read(&message, &roster, &deadline, &refusal);
        for (int rank = 0; rank < RANKS; rank++) {
            check_member(&members[rank]);
        }
        if (answer == FT_REFUSED) {
            return FT_FAIL(error, FT_FAILED, "refused: %s", refusal.error.message);
        }
        if (answer == FT_COMPLETE) {
            return FT_OK;
        }
    }
    return ft_give_up(&deadline, "no roster came", error);
}

static ft_status hear_store(int connection, ft_error *error) {
    ft_deadline deadline = ft_deadline_start(SECONDS, NULL);
    char notice[FT_NOTICE_BYTES];
    const ft_placement placement = {.rank = 1, .ranks = RANKS};
    FT_TRY(ft_pass_notice_over_store(connection, &placement, notice, &deadline, error));
    ft_endpoint endpoint, again;
    FT_TRY(ft_notice_read(notice, &endpoint, error));
    FT_ASSERT(endpoint.port > 0 && endpoint.port <= UINT16_MAX);
    ft_notice_write(&endpoint, notice);
    FT_ASSERT(ft_notice_read(notice, &again, error) == FT_OK && again.job == endpoint.job);
    FT_ASSERT(again.port == endpoint.port && strcmp(again.host, endpoint.host) == 0);
    return FT_OK;
}

ft_status fuzz_parse(const uint8_t *bytes, size_t size, ft_error *error) {
    if (size == 0) {
        return FT_OK;
    }
    int ends[2];
    open_pair(bytes + 1, ft_min_size(size - 1, MOST_PEER_BYTES), ends);
    ft_link link = ft_link_over(ends[0], MOST_PEER_BYTES);
    const int kind = bytes[0] % KINDS;
    const ft_status status = kind == GREETINGS ? hear_greetings(&link, error)
                             : kind == ANSWERS ? hear_answers(&link, error)
                                               : hear_store(ends[0], error);
    ft_link_close(&link);
    close(ends[1]);
    return status;
}

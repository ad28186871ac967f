#include "dist/greeting.h"

#include <string.h>

#define LASTING_BYTES offsetof(ft_greeting, ranks)

ft_greeting ft_greeting_from(const ft_roster *roster, uint64_t job) {
    ft_greeting greeting;
    memset(&greeting, 0, sizeof greeting); /* the padding travels too */
    greeting.job = job;
    strcpy(greeting.version, FT_VERSION);
    greeting.rank = roster->rank;
    greeting.ranks = roster->ranks;
    greeting.member = roster->members[roster->rank];
    return greeting;
}

static void end_strings(ft_member *member) {
    member->host[sizeof member->host - 1] = '\0';
    member->address[sizeof member->address - 1] = '\0';
}

bool ft_greeting_job(const ft_message *message, uint64_t *job) {
    if (message->kind != FT_GREETING || message->size < LASTING_BYTES) {
        return false;
    }
    memcpy(job, message->bytes + offsetof(ft_greeting, job), sizeof *job);
    return true;
}

ft_status ft_greeting_read(const ft_message *message, const ft_roster *roster,
                           ft_greeting *greeting, ft_error *error) {
    const ft_rank_name rank_0 = ft_name_member(&roster->members[0], 0);
    memcpy(greeting, message->bytes, LASTING_BYTES);
    if (!ft_message_read(message, FT_GREETING, greeting, sizeof *greeting) ||
        strncmp(greeting->version, FT_VERSION, sizeof greeting->version) != 0) {
        return FT_FAIL(error, FT_BAD_INPUT,
                       "rank %d runs ft-seq2seq %.24s, but %s runs %s; install the same build on "
                       "every host",
                       greeting->rank, greeting->version, rank_0.text, FT_VERSION);
    }
    end_strings(&greeting->member);
    const ft_rank_name caller = ft_name_member(&greeting->member, greeting->rank);
    if (greeting->ranks != roster->ranks || greeting->rank < 0 || greeting->rank >= roster->ranks) {
        return FT_FAIL(error, FT_BAD_INPUT,
                       "%s expects %d ranks, but %s expects %d; give every node the same nnodes "
                       "and nproc_per_node, or the same WORLD_SIZE",
                       caller.text, greeting->ranks, rank_0.text, roster->ranks);
    }
    if (!ft_is_absent(roster, greeting->rank)) {
        return FT_FAIL(error, FT_BAD_INPUT,
                       "%s and %s have the same number; give each node its own node_rank, and "
                       "each job its own master_port",
                       ft_name_member(&roster->members[greeting->rank], greeting->rank).text,
                       caller.text);
    }
    return FT_OK;
}

ft_admission ft_answer_read(const ft_message *message, ft_roster *roster, ft_deadline *deadline,
                            ft_verdict *refusal) {
    if (ft_message_read(message, FT_ROSTER, roster->members,
                        (size_t)roster->ranks * sizeof *roster->members)) {
        for (int rank = 0; rank < roster->ranks; rank++) {
            end_strings(&roster->members[rank]);
        }
        return FT_COMPLETE;
    }
    if (ft_verdict_read(message, refusal) && refusal->status != FT_OK) {
        return FT_REFUSED;
    }
    if (message->kind != FT_ABSENTEES) {
        return FT_UNANSWERED;
    }
    ft_wait_for(deadline, "%.*s", (int)message->size, message->bytes);
    return FT_ADMITTED;
}

/* What a rank does on each message, once the job has begun. */
#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "dist/group_state.h"

ft_rank_name ft_name_rank(const ft_group *group, int rank) {
    return ft_name_member(&group->roster.members[rank], rank);
}

void ft_conclude(ft_group *group, const ft_verdict *verdict) {
    if (group->has_ended) {
        return;
    }
    group->has_ended = true;
    group->verdict = *verdict;
    group->ended_at = ft_now();
    atomic_store(&group->has_failed, verdict->status != FT_OK);
    ft_roster_send(&group->roster, FT_VERDICT, verdict, sizeof *verdict);
    pthread_cond_broadcast(&group->changed);
}

static void fail_out_of_step(ft_group *group, int rank) {
    ft_verdict verdict = {0};
    verdict.status = FT_FAIL(&verdict.error, FT_FAILED,
                             "%s is out of step with the other ranks; run the same command and the "
                             "same build of ft-seq2seq on every host",
                             ft_name_rank(group, rank).text);
    ft_conclude(group, &verdict);
}

static bool start_collection(ft_group *group, ft_collection *collection, size_t size) {
    *collection = (ft_collection){malloc((size_t)group->seat.ranks * size + 1), size, 0};
    if (collection->bytes == NULL) {
        ft_verdict verdict = {0};
        verdict.status = FT_OUT_OF_MEMORY(&verdict.error);
        ft_conclude(group, &verdict);
    }
    return collection->bytes != NULL;
}

/* The result before this one has been taken: the main thread's own share came after that. */
static void deliver(ft_group *group, ft_collection *collection) {
    free(group->collected.bytes);
    group->collected = *collection;
    *collection = (ft_collection){0};
    pthread_cond_broadcast(&group->changed);
}

static void collect_share(ft_group *group, int rank, const ft_message *message) {
    ft_collection *collection = &group->collecting;
    if (collection->bytes == NULL && !start_collection(group, collection, message->size)) {
        return;
    }
    if (message->size != collection->size || group->finished_ranks > 0) {
        fail_out_of_step(group, rank);
        return;
    }
    memcpy(collection->bytes + (size_t)rank * collection->size, message->bytes, message->size);
    if (++collection->shares == group->seat.ranks) {
        ft_roster_send(&group->roster, FT_SHARE, collection->bytes,
                       (size_t)group->seat.ranks * collection->size);
        deliver(group, collection);
    }
}

static void receive_shares(ft_group *group, const ft_message *message) {
    ft_collection whole;
    const size_t ranks = (size_t)group->seat.ranks;
    if (start_collection(group, &whole, message->size / ranks)) {
        memcpy(whole.bytes, message->bytes, ranks * whole.size);
        deliver(group, &whole);
    }
}

/* Any failure ends the job; success takes every rank. */
static void hear_verdict(ft_group *group, int rank, const ft_verdict *verdict) {
    if (group->seat.rank != 0 || verdict->status != FT_OK ||
        ++group->finished_ranks == group->seat.ranks) {
        ft_conclude(group, verdict);
    } else if (group->collecting.bytes != NULL) {
        fail_out_of_step(group, rank);
    }
}

void ft_handle_message(ft_group *group, int rank, const ft_message *message) {
    ft_verdict verdict;
    if (group->has_ended) {
        return;
    }
    if (ft_verdict_read(message, &verdict)) {
        hear_verdict(group, rank, &verdict);
    } else if (message->kind == FT_SHARE && group->seat.rank == 0) {
        collect_share(group, rank, message);
    } else if (message->kind == FT_SHARE) {
        receive_shares(group, message);
    } else if (!ft_handle_stop_message(group, message)) {
        fail_out_of_step(group, rank);
    }
}

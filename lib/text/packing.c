/* Longest first, each to the emptiest rank or micro-batch with room: the classic rule for
 * balancing, chosen over exact bin packing because one pass more or less costs little. */
#include "text/packing.h"

#include <stdlib.h>

#include "base/numbers.h"

typedef struct ft_card {
    ft_batch_member member;
    int32_t tokens[FT_SIDES];
    int32_t batch;
} card;

ft_status ft_deal_create(ft_deal *deal, int32_t max_examples, int32_t rank, int32_t ranks,
                         ft_error *error) {
    const size_t count = (size_t)max_examples;
    *deal = (ft_deal){
        .members = calloc(count, sizeof *deal->members),
        .starts = calloc(count + 1, sizeof *deal->starts),
        .max_examples = max_examples,
        .rank = rank,
        .ranks = ranks,
        .cards = calloc(count, sizeof *deal->cards),
        .loads = calloc(count, sizeof *deal->loads),
    };
    if (deal->members == NULL || deal->starts == NULL || deal->cards == NULL ||
        deal->loads == NULL) {
        ft_deal_destroy(deal);
        return FT_OUT_OF_MEMORY(error);
    }
    return FT_OK;
}

void ft_deal_destroy(ft_deal *deal) {
    free(deal->members);
    free(deal->starts);
    free(deal->cards);
    free(deal->loads);
    *deal = (ft_deal){0};
}

static int32_t cost_of(const int32_t tokens[FT_SIDES]) {
    return tokens[FT_SOURCE] + tokens[FT_TARGET];
}

static int by_falling_cost(const void *left, const void *right) {
    const card *a = left;
    const card *b = right;
    const int32_t difference = cost_of(b->tokens) - cost_of(a->tokens);
    return difference != 0 ? difference : a->member.place - b->member.place;
}

static int by_batch(const void *left, const void *right) {
    const card *a = left;
    const card *b = right;
    return a->batch != b->batch ? a->batch - b->batch : a->member.place - b->member.place;
}

static bool has_room(const ft_batch_size *load, const card *example,
                     const ft_batch_size *capacity) {
    return load->sequences < capacity->sequences &&
           load->tokens[FT_SOURCE] + example->tokens[FT_SOURCE] <= capacity->tokens[FT_SOURCE] &&
           load->tokens[FT_TARGET] + example->tokens[FT_TARGET] <= capacity->tokens[FT_TARGET];
}

/* No deal has fewer. */
static int32_t fewest_batches(const card *cards, int32_t count, const ft_batch_size *capacity) {
    int64_t batches = ft_ceil_divide(count, capacity->sequences);
    for (int side = 0; side < FT_SIDES; side++) {
        int64_t tokens = 0;
        for (int32_t i = 0; i < count; i++) {
            FT_ASSERT(cards[i].tokens[side] <= capacity->tokens[side]);
            tokens += cards[i].tokens[side];
        }
        batches = ft_max(batches, ft_ceil_divide(tokens, capacity->tokens[side]));
    }
    return (int32_t)batches;
}

static void place_card(ft_deal *deal, card *example, const ft_batch_size *capacity) {
    int32_t best = -1;
    for (int32_t batch = 0; batch < deal->batches; batch++) {
        if (has_room(&deal->loads[batch], example, capacity) &&
            (best < 0 || cost_of(deal->loads[batch].tokens) < cost_of(deal->loads[best].tokens))) {
            best = batch;
        }
    }
    example->batch = best >= 0 ? best : deal->batches++;
    ft_batch_size *load = &deal->loads[example->batch];
    load->sequences++;
    load->tokens[FT_SOURCE] += example->tokens[FT_SOURCE];
    load->tokens[FT_TARGET] += example->tokens[FT_TARGET];
}

/* Places the first `count` cards in `batches` piles, or more if those have no room. */
static void place_cards(ft_deal *deal, int32_t count, int32_t batches,
                        const ft_batch_size *capacity) {
    deal->batches = batches;
    for (int32_t i = 0; i < count; i++) {
        deal->loads[i] = (ft_batch_size){0};
    }
    for (int32_t i = 0; i < count; i++) {
        place_card(deal, &deal->cards[i], capacity);
    }
}

/* Moves this rank's cards to the front, and counts them. No rank gets more than an even share of
 * the examples, which is what its micro-batches are sized for. */
static int32_t keep_own_hand(ft_deal *deal, int32_t count) {
    const ft_batch_size hand = {.sequences = (int32_t)ft_ceil_divide(count, deal->ranks),
                                .tokens = {INT32_MAX, INT32_MAX}};
    place_cards(deal, count, (int32_t)ft_min(deal->ranks, count), &hand);
    int32_t kept = 0;
    for (int32_t i = 0; i < count; i++) {
        if (deal->cards[i].batch == deal->rank) {
            deal->cards[kept++] = deal->cards[i];
        }
    }
    return kept;
}

void ft_deal_examples(ft_deal *deal, const ft_dataset *dataset, const size_t *rows, int32_t count,
                      const ft_batch_size *capacity) {
    FT_ASSERT(count > 0 && count <= deal->max_examples);
    for (int32_t i = 0; i < count; i++) {
        deal->cards[i] = (card){.member = {rows[i], i},
                                .tokens = {ft_sequence_length(&dataset->source, rows[i]),
                                           ft_sequence_length(&dataset->target, rows[i])}};
    }
    qsort(deal->cards, (size_t)count, sizeof *deal->cards, by_falling_cost);
    if (deal->ranks > 1) {
        count = keep_own_hand(deal, count);
    }
    place_cards(deal, count, fewest_batches(deal->cards, count, capacity), capacity);

    qsort(deal->cards, (size_t)count, sizeof *deal->cards, by_batch);
    for (int32_t i = 0; i < count; i++) {
        deal->members[i] = deal->cards[i].member;
        deal->starts[deal->cards[i].batch + 1] = i + 1;
    }
}

double ft_deal_share(const ft_deal *deal, int32_t batches) {
    return (double)deal->starts[batches] / deal->starts[deal->batches];
}

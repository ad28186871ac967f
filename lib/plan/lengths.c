#include "plan/lengths.h"

#include <stdlib.h>

#include "base/numbers.h"

enum {
    MAX_TOKENS = 1 << 26, /* on one side of a micro-batch: beyond any memory, and within 32 bits */
    /* Some scratch grows with the number of sequences, so a micro-batch has room for no more of
     * them than would fill it at this length. */
    SHORT_EXAMPLE_TOKENS = 32,
};

ft_lengths ft_uniform_lengths(int64_t examples, int32_t source_length, int32_t target_length) {
    const int64_t most = ft_max(1, MAX_TOKENS / ft_max(source_length, target_length));
    return (ft_lengths){.examples = (int32_t)ft_min(examples, most),
                        .longest = {source_length, target_length}};
}

/* By counting, which is linear in the rows. */
static ft_status sum_longest(const ft_sequences *sequences, size_t rows, int32_t examples,
                             int32_t *sums, ft_error *error) {
    size_t *rows_of_length = calloc((size_t)sequences->longest + 1, sizeof *rows_of_length);
    if (rows_of_length == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    for (size_t row = 0; row < rows; row++) {
        rows_of_length[ft_sequence_length(sequences, row)]++;
    }
    int length = sequences->longest;
    for (int32_t k = 1; k <= examples; k++) {
        while (rows_of_length[length] == 0) {
            length--;
        }
        rows_of_length[length]--;
        sums[k] = sums[k - 1] + length;
    }
    free(rows_of_length);
    return FT_OK;
}

ft_status ft_dataset_lengths(ft_lengths *lengths, int64_t examples, const ft_dataset *dataset,
                             ft_error *error) {
    *lengths = ft_uniform_lengths(ft_min(examples, (int64_t)dataset->rows), dataset->source.longest,
                                  dataset->target.longest);
    ft_status status = FT_OK;
    for (int side = 0; side < FT_SIDES && status == FT_OK; side++) {
        lengths->sums[side] = calloc((size_t)lengths->examples + 1, sizeof(int32_t));
        status = lengths->sums[side] == NULL
                     ? FT_OUT_OF_MEMORY(error)
                     : sum_longest(ft_dataset_side(dataset, side), dataset->rows, lengths->examples,
                                   lengths->sums[side], error);
    }
    if (status != FT_OK) {
        ft_lengths_free(lengths);
    }
    return status;
}

void ft_lengths_free(ft_lengths *lengths) {
    free(lengths->sums[FT_SOURCE]);
    free(lengths->sums[FT_TARGET]);
    *lengths = (ft_lengths){0};
}

static int32_t tokens_of_longest(const ft_lengths *lengths, ft_side side, int32_t examples) {
    return lengths->sums[side] != NULL ? lengths->sums[side][examples]
                                       : lengths->longest[side] * examples;
}

static int32_t sequence_limit(const ft_lengths *lengths, const ft_batch_size *capacity,
                              int32_t examples) {
    return (int32_t)ft_min(lengths->examples,
                           ft_max(examples, ft_total_tokens(capacity) / SHORT_EXAMPLE_TOKENS));
}

ft_batch_size ft_capacity_for_examples(const ft_lengths *lengths, int64_t examples) {
    const int32_t held = (int32_t)ft_min(examples, lengths->examples);
    ft_batch_size capacity = {0};
    for (int side = 0; side < FT_SIDES; side++) {
        capacity.longest[side] = lengths->longest[side];
        capacity.tokens[side] = tokens_of_longest(lengths, side, held);
    }
    capacity.sequences = sequence_limit(lengths, &capacity, held);
    return capacity;
}

/* The most examples, at least 1, whose longest come to no more than `tokens` on both sides. */
static int32_t examples_within(const ft_lengths *lengths, int64_t tokens) {
    int32_t low = 1;
    int32_t high = lengths->examples;
    while (low < high) {
        const int32_t middle = high - (high - low) / 2;
        const ft_batch_size capacity = ft_capacity_for_examples(lengths, middle);
        if (ft_total_tokens(&capacity) <= tokens) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    return low;
}

ft_batch_size ft_capacity_for_tokens(const ft_lengths *lengths, int64_t tokens) {
    const int32_t examples = examples_within(lengths, tokens);
    ft_batch_size capacity = ft_capacity_for_examples(lengths, examples);
    const int64_t used = ft_total_tokens(&capacity);
    if (used < tokens && examples < lengths->examples) {
        capacity.tokens[FT_SOURCE] = (int32_t)(capacity.tokens[FT_SOURCE] * tokens / used);
        capacity.tokens[FT_TARGET] = (int32_t)(tokens - capacity.tokens[FT_SOURCE]);
        capacity.sequences = sequence_limit(lengths, &capacity, examples);
    }
    return capacity;
}

int32_t ft_capacity_examples(const ft_lengths *lengths, const ft_batch_size *capacity) {
    return examples_within(lengths, ft_total_tokens(capacity));
}

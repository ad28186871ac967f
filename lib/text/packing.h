/* Deals examples to micro-batches of a given capacity: few of them, and evenly filled. */
#ifndef FT_TEXT_PACKING_H
#define FT_TEXT_PACKING_H

#include "text/batch.h"

typedef struct {
    /* Micro-batch b is members[starts[b] .. starts[b + 1]), in the order of their places. */
    int32_t batches;
    ft_batch_member *members;
    int32_t *starts;

    int32_t max_examples;
    struct ft_card *cards;
    ft_batch_size *loads;
} ft_deal;

ft_status ft_deal_create(ft_deal *deal, int32_t max_examples, ft_error *error);
void ft_deal_destroy(ft_deal *deal);

/* Example i is rows[i], and has place i. The capacity must hold any one of them. */
void ft_deal_examples(ft_deal *deal, const ft_dataset *dataset, const size_t *rows, int32_t count,
                      const ft_batch_size *capacity);

#endif

/* Deals examples to ranks, and one rank's to micro-batches of a given capacity: few of them, and
 * evenly filled. Every rank works out the same deal, and keeps its own hand. */
#ifndef FT_TEXT_PACKING_H
#define FT_TEXT_PACKING_H

#include "text/batch.h"

typedef struct {
    /* Micro-batch b is members[starts[b] .. starts[b + 1]), in the order of their places. A rank
     * that is dealt nothing has none. */
    int32_t batches;
    ft_batch_member *members;
    int32_t *starts;

    int32_t max_examples, rank, ranks;
    struct ft_card *cards;
    ft_batch_size *loads;
} ft_deal;

ft_status ft_deal_create(ft_deal *deal, int32_t max_examples, int32_t rank, int32_t ranks,
                         ft_error *error);
void ft_deal_destroy(ft_deal *deal);

/* Example i is rows[i], and has place i. The capacity must hold any one of them. */
void ft_deal_examples(ft_deal *deal, const ft_dataset *dataset, const size_t *rows, int32_t count,
                      const ft_batch_size *capacity);

/* How much of this rank's hand lies in its first `batches` micro-batches, from 0 to 1. */
double ft_deal_share(const ft_deal *deal, int32_t batches);

#endif

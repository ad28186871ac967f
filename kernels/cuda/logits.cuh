/* What the loss and the choice of tokens share. Each gives a block a row of logits. */
#pragma once

#include <float.h>

#include "cuda/reduce.cuh"

/* These two take any part of this block's row: a vocabulary need not be whole vectors. */
template <class Access> FT_DEVICE Floats<4> load_ragged(const ft_matrix &matrix, int64_t column) {
    return column + 4 <= matrix.columns ? Access::load(matrix, blockIdx.x, column)
                                        : Elements::load(matrix, blockIdx.x, column);
}

template <class Access>
FT_DEVICE void store_ragged(const ft_matrix &matrix, int64_t column, const Floats<4> &values) {
    if (column + 4 <= matrix.columns) {
        Access::store(matrix, blockIdx.x, column, values);
    } else {
        Elements::store(matrix, blockIdx.x, column, values);
    }
}

FT_DEVICE float largest_of(const Floats<4> &values) {
    return fmaxf(fmaxf(values[0], values[1]), fmaxf(values[2], values[3]));
}

FT_DEVICE Floats<4> exponentiate(Floats<4> logits, float largest) {
#pragma unroll
    for (int i = 0; i < 4; i++) {
        logits[i] = __expf(logits[i] - largest);
    }
    return logits;
}

/* The softmax's denominator, over the logits seen so far. */
struct ExpSum {
    float largest = -FLT_MAX; /* finite, so that a logit of -inf weighs nothing */
    float weights = 0.0F;     /* the sum of exp(logit - largest) */

    FT_DEVICE void rebase(float new_largest) {
        weights *= __expf(largest - new_largest);
        largest = new_largest;
    }

    /* Only the first `count` are in the row. */
    FT_DEVICE void add(Floats<4> logits, int count) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            logits[i] = i < count ? logits[i] : -INFINITY;
        }
        rebase(fmaxf(largest, largest_of(logits)));
        weights += sum_of(exponentiate(logits, largest));
    }
};

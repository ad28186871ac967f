/* The masks of kernels/dropout.h, for a thread that holds a few neighbouring columns of a row. */
#pragma once

#include "cuda/vectors.cuh"

class RowDropout {
  public:
    FT_DEVICE explicit RowDropout(const ft_dropout &dropout)
        : dropout(dropout), scale(ft_dropout_scale(dropout.threshold)) {
    }

    /* Call it before loading the row itself, so that the two waits for memory overlap. */
    FT_DEVICE void start_row(int64_t row) {
        seed = dropout.threshold != 0 ? dropout.row_seeds[row] : 0;
    }

    /* What each column is multiplied by: the scale, or zero. `column` is a multiple of kCount. */
    template <int kCount> FT_DEVICE Floats<kCount> factors(uint32_t column) const {
        static_assert(8 % kCount == 0, "the columns must all take the same half of their hashes");
        Floats<kCount> factors;
#pragma unroll
        for (int i = 0; i < kCount; i++) {
            factors[i] = scale;
        }
        if (dropout.threshold != 0) {
            const uint32_t key = key_from(ft_dropout_row_key(seed, dropout.site, 0), column & ~8U);
            const uint32_t half = column & 8 ? kHighHalf : kLowHalf;
#pragma unroll
            for (int i = 0; i < kCount; i++) {
                const uint32_t draw = __byte_perm(ft_dropout_pair(key, i), 0, half);
                factors[i] = draw >= dropout.threshold ? scale : 0.0F;
            }
        }
        return factors;
    }

    /* The key with which columns are counted from `first`, as long as bit 3 stays clear. It leaves
     * a constant where each hash would multiply its column. */
    static FT_DEVICE uint32_t key_from(uint32_t key, uint32_t first) {
        return key + first * FT_GOLDEN_RATIO;
    }

  private:
    static constexpr uint32_t kLowHalf = 0x4410, kHighHalf = 0x4432; /* for __byte_perm */

    ft_dropout dropout;
    float scale;
    uint32_t seed = 0;
};

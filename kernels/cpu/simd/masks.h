/* The dropout masks of kernels/dropout.h, a vector at a time. */
#ifndef FT_KERNELS_CPU_SIMD_MASKS_H
#define FT_KERNELS_CPU_SIMD_MASKS_H

#include "dropout.h"
#include "vector.h"

INLINE words mix_words(words x) {
    x = (x ^ (x >> 16)) * FT_MIX_FIRST;
    x = (x ^ (x >> 15)) * FT_MIX_SECOND;
    return x ^ (x >> 16);
}

/* `draws` are 16-bit halves of hashes. */
INLINE flags are_kept(words draws, uint32_t threshold) {
    return (flags)draws > (int32_t)threshold - 1;
}

typedef struct {
    uint32_t key, threshold;
    float scale;
} row_mask;

INLINE row_mask mask_of_row(const ft_dropout *dropout, int64_t row) {
    if (dropout->threshold == 0) {
        return (row_mask){0};
    }
    return (row_mask){.key = ft_dropout_row_key(dropout->row_seeds[row], dropout->site, 0),
                      .threshold = dropout->threshold,
                      .scale = ft_dropout_scale(dropout->threshold)};
}

/* What dropout multiplies the vector at `column` by. `column` is a multiple of LANES. */
INLINE floats dropout_factors(row_mask mask, int64_t column) {
    if (mask.threshold == 0) {
        return splat(1);
    }
    const uint32_t first = (uint32_t)column;
    const words lane_terms = (lane_numbers() & ~8U) * FT_GOLDEN_RATIO;
    const words pairs = mix_words(lane_terms + (mask.key + (first & ~8U) * FT_GOLDEN_RATIO));
#if LANES > 8
    const words draws = pairs >> ((lane_numbers() & 8U) * 2);
#else
    const words draws = pairs >> ((first & 8U) * 2);
#endif
    return zero_unless(are_kept(draws & 0xffffU, mask.threshold), splat(mask.scale));
}

#endif

/* Dropout masks, as a function that every backend computes alike. No mask is ever stored.
 *
 * Each token carries a seed made from the run's seed, the step, its example's place in the update
 * and its position, so its masks do not depend on how examples are packed or dealt to ranks.
 *
 * One 32-bit hash decides two columns, c and c + 8 of each run of 16. Those two lie in one thread
 * of a tensor-core tile whether or not the tile is transposed, and in one lane of two neighbouring
 * 8-float vectors. */
#ifndef FT_KERNELS_DROPOUT_H
#define FT_KERNELS_DROPOUT_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __CUDACC__
#define FT_DROPOUT_FUNCTION static inline __host__ __device__
#else
#define FT_DROPOUT_FUNCTION static inline
#endif

/* All zero means no dropout. */
typedef struct {
    const uint32_t *row_seeds; /* [rows], on the device; unused when the threshold is 0 */
    uint32_t site;             /* which dropout of the model this is; below 2^16 */
    uint32_t threshold;        /* the rate, in 65536ths; below 65536 */
} ft_dropout;

#define FT_MIX_FIRST 0x7feb352dU
#define FT_MIX_SECOND 0x846ca68bU
#define FT_GOLDEN_RATIO 0x9e3779b9U

/* A bijection with low avalanche bias; the constants are those of Chris Wellons' lowbias32. */
FT_DROPOUT_FUNCTION uint32_t ft_mix32(uint32_t x) {
    x = (x ^ (x >> 16)) * FT_MIX_FIRST;
    x = (x ^ (x >> 15)) * FT_MIX_SECOND;
    return x ^ (x >> 16);
}

/* `head` is 0 outside attention. */
FT_DROPOUT_FUNCTION uint32_t ft_dropout_row_key(uint32_t row_seed, uint32_t site, uint32_t head) {
    return ft_mix32(row_seed ^ ft_mix32((site << 16) + head));
}

/* The low half decides the column with bit 3 clear, and the high half the one with it set. */
FT_DROPOUT_FUNCTION uint32_t ft_dropout_pair(uint32_t row_key, uint32_t column) {
    return ft_mix32(row_key + (column & ~8U) * FT_GOLDEN_RATIO);
}

FT_DROPOUT_FUNCTION bool ft_dropout_keeps(uint32_t row_key, uint32_t column, uint32_t threshold) {
    return ((ft_dropout_pair(row_key, column) >> ((column & 8U) * 2)) & 0xffffU) >= threshold;
}

/* What a kept value is multiplied by. */
FT_DROPOUT_FUNCTION float ft_dropout_scale(uint32_t threshold) {
    return 65536.0F / (float)(65536U - threshold);
}

#endif

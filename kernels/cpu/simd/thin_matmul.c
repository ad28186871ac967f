/* A few rows times a transposed matrix of weights, as in a step of decoding.
 *
 * OpenBLAS copies the weights into a layout of its own on every call, which for a few rows takes
 * longer than the arithmetic. Here each result is a dot product of two rows as they lie. The
 * weights pass through once, a strip at a time, and the next strip is fetched while this one is in
 * use. */
#include "simd.h"

/* Twelve sums, three rows of `a` and one of `b` fill AVX2's sixteen registers. */
enum { TILE_ROWS = 3, STRIP = 4 };

typedef struct {
    const float *rows[STRIP]; /* of b; past the last one, that one again */
    int64_t first, count;
    /* Each step along a tile fetches `pace` more floats of the next strip. */
    const float *ahead;
    int64_t pace;
} strip;

INLINE void add_products(const float *const a[], int rows, const strip *b, int64_t k, int64_t count,
                         floats sums[TILE_ROWS][STRIP]) {
    UNROLLED for (int j = 0; j < STRIP; j++) {
        const floats weights = load_up_to(b->rows[j] + k, count);
        UNROLLED for (int i = 0; i < rows; i++) {
            sums[i][j] = multiply_add(load_up_to(a[i] + k, count), weights, sums[i][j]);
        }
    }
}

/* `rows` is a constant wherever this is inlined. */
INLINE void multiply_tile(const ft_matmul *op, int64_t first_row, int rows, strip *b) {
    enum { LINES = STRIP * LANES / 16 }; /* of 64 bytes, in one step over a strip */
    const int64_t depth = op->a.columns;
    const float *a[TILE_ROWS];
    floats sums[TILE_ROWS][STRIP];
    UNROLLED for (int i = 0; i < rows; i++) {
        a[i] = row_of(&op->a, first_row + i);
        UNROLLED for (int j = 0; j < STRIP; j++) {
            sums[i][j] = splat(0);
        }
    }
    int64_t k = 0;
    for (; k + LANES <= depth; k += LANES, b->ahead += b->pace) {
        UNROLLED for (int64_t line = 0; line < LINES; line++) {
            __builtin_prefetch(b->ahead + 16 * line);
        }
        add_products(a, rows, b, k, LANES, sums);
    }
    if (k < depth) {
        add_products(a, rows, b, k, depth - k, sums);
    }
    UNROLLED for (int i = 0; i < rows; i++) {
        float *c = row_of(&op->c, first_row + i) + b->first;
        UNROLLED for (int j = 0; j < STRIP; j++) {
            if (j < b->count) {
                c[j] = op->alpha * fold_lanes(sums[i][j]) + (op->accumulate ? c[j] : 0);
            }
        }
    }
}

static void multiply_strips(void *context, ft_part part) {
    const ft_matmul *op = context;
    const int64_t pace = (int64_t)STRIP * LANES / ft_ceil_divide(op->a.rows, TILE_ROWS);
    for (int64_t first = part.begin * STRIP; first < part.end * STRIP; first += STRIP) {
        const bool has_next = first + (int64_t)2 * STRIP <= op->b.rows;
        strip b = {.first = first,
                   .count = ft_min(STRIP, op->b.rows - first),
                   .ahead = row_of(&op->b, has_next ? first + STRIP : first),
                   .pace = has_next ? pace : 0};
        UNROLLED for (int j = 0; j < STRIP; j++) {
            b.rows[j] = row_of(&op->b, first + ft_min(j, b.count - 1));
        }
        int64_t row = 0;
        for (; row + TILE_ROWS <= op->a.rows; row += TILE_ROWS) {
            multiply_tile(op, row, TILE_ROWS, &b);
        }
        if (op->a.rows - row == 2) {
            multiply_tile(op, row, 2, &b);
        } else if (op->a.rows - row == 1) {
            multiply_tile(op, row, 1, &b);
        }
    }
}

void KERNEL(thin_matmul)(const ft_cpu *cpu, const ft_matmul *op) {
    ft_pool_run_parts(cpu->pool, ft_ceil_divide(op->b.rows, STRIP), STRIP * op->b.columns,
                      multiply_strips, (void *)op);
}

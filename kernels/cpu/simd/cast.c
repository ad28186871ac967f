#include "masks.h"
#include "simd.h"

static void cast_rows(void *context, ft_part part) {
    const ft_cast *op = context;
    const int64_t width = op->output.columns;
    for (int64_t row = part.begin; row < part.end; row++) {
        const float *input = row_of(&op->input, row);
        float *output = row_of(&op->output, row);
        const row_mask mask = mask_of_row(&op->dropout, row);
        for (int64_t i = 0; i < width; i += LANES) {
            const floats value = load_up_to(input + i, width - i);
            /* A plain copy keeps every bit, even of a denormal. */
            store_up_to(output + i, width - i,
                        mask.threshold == 0 ? value : value * dropout_factors(mask, i));
        }
    }
}

void KERNEL(cast)(const ft_cpu *cpu, const ft_cast *op) {
    ft_pool_run_parts(cpu->pool, op->output.rows, op->output.columns, cast_rows, (void *)op);
}

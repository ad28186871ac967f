#include "machine/lanewise.h"

#include <fenv.h>
#include <float.h>

#include "machine/lanewise_table.h"

const lanewise_operation *find_lanewise(const char *name) {
    const lanewise_operation *tables[] = {integer_operations, float_operations, conversions};
    for (size_t i = 0; i < FT_COUNT(tables); i++) {
        for (const lanewise_operation *entry = tables[i]; entry->name; entry++) {
            if (entry->name[0] == name[0] && strcmp(entry->name, name) == 0) {
                return entry;
            }
        }
    }
    return NULL;
}

static void flush_subnormals(float *result, const float *source) {
#pragma omp simd
    for (int lane = 0; lane < LANES; lane++) {
        result[lane] = fabsf(source[lane]) < FLT_MIN ? copysignf(0, source[lane]) : source[lane];
    }
}

/* To [0, 1]; a NaN becomes 0. */
static void saturate(float *values) {
#pragma omp simd
    for (int lane = 0; lane < LANES; lane++) {
        values[lane] = values[lane] > 0 ? MIN(values[lane], 1) : 0;
    }
}

void compute_with_modifiers(const instruction *op, void *result, const void *const sources[4]) {
    float flushed[4][LANES];
    const void *inputs[4];
    for (int i = 0; i < 4; i++) {
        inputs[i] = sources[i];
        if (op->flushed >> i & 1) {
            flush_subnormals(flushed[i], sources[i]);
            inputs[i] = flushed[i];
        }
    }
    if (op->rounding != FE_TONEAREST) {
        fesetround(op->rounding);
    }
    op->compute(result, inputs[0], inputs[1], inputs[2], inputs[3]);
    if (op->rounding != FE_TONEAREST) {
        fesetround(FE_TONEAREST);
    }
    if (op->flushed & FLUSHED_RESULT) {
        flush_subnormals(result, result);
    }
    if (op->saturated) {
        saturate(result);
    }
}

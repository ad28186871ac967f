#include "ops/tests.h"
#include "ops/trial.h"

typedef struct {
    const char *name;
    int64_t rows, columns;
    double dropout;
    bool fp32_input, fp32_output, in_place;
    bool misaligned;
} cast_case;

static const cast_case cases[] = {
    {"narrowing", 16, 64, .fp32_input = true},
    {"widening", 16, 64, .fp32_output = true},
    {"copying", 7, 40, .dropout = 0},
    {"narrowing with dropout", 33, 72, .dropout = 0.1, .fp32_input = true},
    {"widening with dropout", 5, 100, .dropout = 0.5, .fp32_output = true},
    {"in place", 9, 128, .dropout = 0.1, .in_place = true},
    {"in place, to no effect", 3, 24, .in_place = true},
    {"nearly all dropped", 16, 256, .dropout = 0.99},
    {"one element", 1, 1, .fp32_input = true},
    {"one long row", 1, 20011, .fp32_input = true},
    {"odd", 131, 27, .dropout = 0.3, .fp32_input = true, .misaligned = true},
    {"enough to share out", 131, 520, .dropout = 0.1, .fp32_input = true},
    {"even sizes off the boundary", 8, 64, .dropout = 0.1, .misaligned = true},
};

/* Ties that go down and up, their neighbours, and a carry into the exponent and out of it. */
static const double hard_to_round[] = {
    0x1.01p0, 0x1.03p0, -0x1.01p0, 0x1.010002p0, 0x1.02fffep0, 0x1.ffp0, FLT_MAX, -INFINITY,
};

typedef struct {
    operand input, output;
    dropout_mask mask;
} operands;

static void reference(const operands *o) {
    for (int64_t row = 0; row < o->input.rows; row++) {
        for (int64_t column = 0; column < o->input.columns; column++) {
            const estimate x = given(o->input, row, column);
            expect(o->output, row, column, dropped(&o->mask, x, row, column, 0));
        }
    }
}

static void launch(const void *context) {
    const operands *o = context;
    backend->cast(device, &(ft_cast){matrix_of(o->input), matrix_of(o->output), o->mask.argument});
}

static void run(trial *t, const void *context) {
    const cast_case *spec = context;
    const int64_t hard = FT_COUNT(hard_to_round);
    const bool with_hard_values = spec->dropout == 0 && spec->columns > hard;
    t->misaligned = spec->misaligned;
    operands o = {.mask = new_mask(t, spec->rows, spec->dropout)};
    o.input =
        noise(t, "input", spec->fp32_input ? STORE_F32 : t->type, spec->rows, spec->columns, 5);
    o.output = spec->in_place ? o.input
                              : blank(t, "output", spec->fp32_output ? STORE_F32 : t->type,
                                      spec->rows, spec->columns);
    for (int64_t i = 0; with_hard_values && i < hard; i++) {
        give(o.input, 0, i, hard_to_round[i]);
    }
    reference(&o);
    if (with_hard_values) {
        /* Rounding by adding to the bits turns this NaN into -0. */
        give(o.input, 0, hard, nan("0x7ffffffffffff"));
        demand_of_all(column_range(row_range(o.output, 0, 1), hard, 1), MUST_NOT_BE_FINITE);
    }
    execute(t, (ft_limits){.rows = spec->rows}, launch, &o);
}

void cast(void) {
    RUN_CASES(cases, run);
}

/* ---- Blending ------------------------------------------------------------------------------ */

typedef struct {
    const char *name;
    int64_t rows, columns;
    float input_weight, output_weight;
    double dropout;
    bool misaligned;
} blend_case;

static const blend_case blend_cases[] = {
    {"a running mean", 16, 128, 0.001F, 0.999F, .dropout = 0},
    {"adding with dropout", 33, 72, 1, 1, .dropout = 0.1},
    {"odd", 131, 27, -0.5F, 2, .dropout = 0.3, .misaligned = true},
    {"enough to share out", 131, 520, 0.25F, 0.75F, .dropout = 0.1},
};

typedef struct {
    operands matrices;
    const blend_case *spec;
} blend_operands;

static void launch_blend(const void *context) {
    const blend_operands *b = context;
    const operands *o = &b->matrices;
    backend->blend(device, &(ft_blend){matrix_of(o->input), matrix_of(o->output), o->mask.argument,
                                       b->spec->input_weight, b->spec->output_weight});
}

static void run_blend(trial *t, const void *context) {
    const blend_case *spec = context;
    t->misaligned = spec->misaligned;
    operands o = {.mask = new_mask(t, spec->rows, spec->dropout)};
    o.input = noise(t, "input", t->type, spec->rows, spec->columns, 5);
    o.output = noise(t, "output", t->type, spec->rows, spec->columns, 5);
    for (int64_t row = 0; row < spec->rows; row++) {
        for (int64_t column = 0; column < spec->columns; column++) {
            const estimate added = dropped(&o.mask, given(o.input, row, column), row, column, 0);
            expect(o.output, row, column,
                   plus(times(exactly(spec->output_weight), given(o.output, row, column)),
                        times(exactly(spec->input_weight), added)));
        }
    }
    execute(t, (ft_limits){.rows = spec->rows}, launch_blend, &(blend_operands){o, spec});
}

void blend(void) {
    RUN_CASES(blend_cases, run_blend);
}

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

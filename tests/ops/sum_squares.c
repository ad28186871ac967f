#include "ops/tests.h"
#include "ops/trial.h"

typedef struct {
    const char *name;
    int64_t count;
    double deviation;
    float last; /* if not 0, the last value */
    bool misaligned;
} squares_case;

/* A large last value makes a dropped tail plain to see. */
static const squares_case cases[] = {
    {"aligned", 4096, .deviation = 1},
    {"one value", 1, .deviation = 1},
    {"less than a vector", 3, .deviation = 1},
    {"many", 100003, 1e-2, .last = 1},
    {"tiny", 1000, .deviation = 1e-12},
    {"huge", 1000, .deviation = 1e12},
    {"odd", 1027, 1, .last = 10, .misaligned = true},
    {"a NaN", 777, 1, .last = NAN},
    {"an infinity", 512, 1, .last = -INFINITY},
};

typedef struct {
    operand values, sum;
} operands;

static void reference(const operands *o) {
    tally squares = {0};
    for (int64_t i = 0; i < o->values.columns; i++) {
        add_term(&squares, times(given(o->values, 0, i), given(o->values, 0, i)));
    }
    expect(o->sum, 0, 0, plus(given(o->sum, 0, 0), total(squares)));
    if (!isfinite(squares.sum.value)) {
        demand_of_all(o->sum, MUST_NOT_BE_FINITE);
    }
}

static void launch(const void *context) {
    const operands *o = context;
    backend->sum_squares(device, address_of(o->values), o->values.columns, address_of(o->sum));
}

static void run(trial *t, const void *context) {
    const squares_case *spec = context;
    if (t->type == STORE_BF16 && !t->starved) {
        return; /* no operand has a choice of type */
    }
    t->misaligned = spec->misaligned;
    operands o;
    o.values = noise(t, "values", STORE_F32, 1, spec->count, spec->deviation);
    o.sum = blank(t, "sum", STORE_F64, 1, 1);
    give(o.sum, 0, 0, 100 * square(spec->deviation));
    if (spec->last != 0) {
        give(o.values, 0, spec->count - 1, spec->last);
    }
    reference(&o);
    execute(t, (ft_limits){.tensor_columns = spec->count}, launch, &o);
}

void sum_squares(void) {
    RUN_CASES(cases, run);
}

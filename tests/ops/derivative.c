/* Finite differences, which hold each reference's backward pass to its forward pass. */
#include "ops/trial.h"

/* Relative to each input, so that none crosses zero, where ReLU has its kink. A central
 * difference is then off by about STEP^2 from curvature, and by DBL_EPSILON / STEP from rounding.
 */
#define STEP 1e-6
#define AGREEMENT 1e-6

/* Poisoned elements are filler, and take no part. */
static tally evaluate(const objective *function) {
    const operand output = function->output;
    tally sum = {0};
    function->reference(function->operands);
    for (int64_t row = 0; row < output.rows; row++) {
        for (int64_t column = 0; column < output.columns; column++) {
            const estimate weight = given(function->output_gradient, row, column);
            if (!isnan(weight.value)) {
                add_term(&sum, times(weight, expected(output, row, column)));
            }
        }
    }
    return sum;
}

typedef struct {
    double *place;
    double start, change;
} moving_input;

static tally evaluate_at(const objective *function, const moving_input *inputs, int64_t count,
                         double distance) {
    for (int64_t i = 0; i < count; i++) {
        *inputs[i].place = inputs[i].start + distance * inputs[i].change;
    }
    return evaluate(function);
}

void check_derivative(trial *t, const objective *function, operand input, operand gradient,
                      gradient_kind kind) {
    if (!is_present(gradient) || t->type != STORE_F32 || t->starved) {
        return;
    }
    const int64_t count = input.rows * input.columns;
    moving_input *inputs = zeroed(count, sizeof *inputs);
    tally slope = {0};
    for (int64_t i = 0; i < count; i++) {
        const int64_t row = i / input.columns;
        const int64_t column = i % input.columns;
        double *place = &input.buffer->given[index_of(input, row, column)];
        inputs[i] = (moving_input){place, *place, *place * draw_normal(t)};
        if (!isnan(*place)) {
            const double earlier = kind == ADDED_TO ? given(gradient, row, column).value : 0;
            const double derivative = expected(gradient, row, column).value - earlier;
            add_term(&slope, exactly(derivative * inputs[i].change));
        }
    }
    const tally above = evaluate_at(function, inputs, count, STEP);
    const tally below = evaluate_at(function, inputs, count, -STEP);
    evaluate_at(function, inputs, count, 0);
    free(inputs);

    const double difference = (above.sum.value - below.sum.value) / (2 * STEP);
    const double rounding = ERROR_MARGIN * DBL_EPSILON / STEP * above.magnitude;
    EXPECT(fabs(difference - slope.sum.value) <= AGREEMENT * slope.magnitude + rounding,
           "%s: the reference's slope along %s is %.9g, and differences give %.9g", t->label,
           input.buffer->name, slope.sum.value, difference);
}

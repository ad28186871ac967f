#include "model/optimizer.h"

#include <stdlib.h>

#include "base/numbers.h"

enum { STATE_ALIGNMENT = 16 }; /* elements */

/* Of state[part], rounded up so that the next one is aligned. */
static int64_t state_elements(ft_optimizer_kind kind, const ft_tensor *tensor, int part) {
    const int64_t elements = kind == FT_ADAMW ? ft_tensor_elements(tensor)
                             : part == 0      ? tensor->rows
                                              : tensor->columns;
    return ft_round_up(elements, STATE_ALIGNMENT);
}

static float *take_state(ft_optimizer_kind kind, const ft_parameters *parameters) {
    const ft_layout *layout = parameters->layout;
    size_t bytes = 0;
    for (int i = 0; i < layout->tensor_count; i++) {
        for (int part = 0; part < 2; part++) {
            bytes += (size_t)state_elements(kind, &layout->tensors[i], part) * sizeof(float);
        }
    }
    float *state = ft_arena_take(parameters->arena, FT_OPTIMIZER_STATE, bytes);
    FT_CALL(parameters->arena->runtime, fill, state, 0, bytes);
    return state;
}

ft_status ft_optimizer_create(ft_optimizer *optimizer, ft_optimizer_kind kind,
                              const ft_parameters *parameters, ft_error *error) {
    const ft_layout *layout = parameters->layout;
    *optimizer = (ft_optimizer){.kind = kind};
    if (kind == FT_NO_OPTIMIZER) {
        return FT_OK;
    }
    optimizer->tensors = calloc((size_t)layout->tensor_count, sizeof *optimizer->tensors);
    if (optimizer->tensors == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    float *state = take_state(kind, parameters);
    for (int i = 0; i < layout->tensor_count; i++) {
        const ft_tensor *tensor = &layout->tensors[i];
        ft_trained_tensor *trained = &optimizer->tensors[i];
        trained->rows = tensor->rows;
        trained->columns = tensor->columns;
        trained->weights = parameters->weights + tensor->offset;
        if (parameters->standing_copy != NULL && tensor->is_operand) {
            trained->working_copy = (uint16_t *)parameters->standing_copy + tensor->offset;
        }
        for (int part = 0; part < 2; part++) {
            const int64_t elements = state_elements(kind, tensor, part);
            trained->state[part] = elements > 0 ? state : NULL;
            state += elements;
        }
    }
    return FT_OK;
}

void ft_optimizer_destroy(ft_optimizer *optimizer) {
    free(optimizer->tensors);
    *optimizer = (ft_optimizer){0};
}

void ft_optimizer_apply(ft_optimizer *optimizer, const ft_parameters *parameters,
                        const ft_optimizer_step *step) {
    const ft_layout *layout = parameters->layout;
    for (int i = 0; i < layout->tensor_count; i++) {
        const ft_tensor *tensor = &layout->tensors[i];
        optimizer->tensors[i].gradient = parameters->gradients + tensor->offset;
        optimizer->tensors[i].weight_decay = tensor->decays ? (float)step->weight_decay : 0;
    }
    const ft_update update = {
        .tensors = optimizer->tensors,
        .count = layout->tensor_count,
        .step = step->step,
        .gradient_scale = step->gradient_scale,
        .learning_rate = step->learning_rate,
        .beta1 = step->beta1,
        .beta2 = step->beta2,
        .epsilon = step->epsilon,
    };
    if (optimizer->kind == FT_ADAMW) {
        FT_CALL(parameters->arena->runtime, adamw, &update);
    } else {
        FT_CALL(parameters->arena->runtime, adafactor, &update);
    }
}

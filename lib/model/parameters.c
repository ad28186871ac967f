#include "model/parameters.h"

#include <stdlib.h>

static void *take_zeros(const ft_parameters *parameters, ft_use use, ft_dtype type) {
    const size_t bytes = (size_t)parameters->layout->elements * ft_dtype_bytes(type);
    void *data = ft_arena_take(parameters->arena, use, bytes);
    FT_CALL(parameters->arena->runtime, fill, data, 0, bytes);
    return data;
}

ft_status ft_parameters_create(ft_parameters *parameters, const ft_layout *layout, ft_arena *arena,
                               ft_precision precision, ft_error *error) {
    *parameters = (ft_parameters){.layout = layout, .arena = arena, .precision = precision};
    parameters->contributions = calloc((size_t)layout->layer_count, sizeof(int));
    if (parameters->contributions == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    parameters->weights = take_zeros(parameters, FT_WEIGHTS, FT_F32);
    if (precision == FT_BF16_STANDING) {
        parameters->standing_copy = take_zeros(parameters, FT_WEIGHTS, FT_BF16);
    }
    return FT_OK;
}

void ft_parameters_destroy(ft_parameters *parameters) {
    ft_reducer_destroy(&parameters->reducer);
    free(parameters->contributions);
    *parameters = (ft_parameters){0};
}

static char *element(void *base, ft_dtype type, int64_t index) {
    return (char *)base + (size_t)index * ft_dtype_bytes(type);
}

/* `flat` is a whole fp32 layout; `matrices` is where the layer begins in the type wanted. */
static ft_layer_view view_layer(const ft_layer *layer, float *flat, void *matrices, ft_dtype type) {
    ft_layer_view view = {.fp32_part = layer->fp32_part >= 0 ? flat + layer->fp32_part : NULL};
    for (int role = 0; role < FT_MATRIX_COUNT; role++) {
        const int64_t rows = layer->matrices[role].rows;
        const int64_t columns = layer->matrices[role].columns;
        if (rows > 0) {
            void *data = element(matrices, type, layer->matrices[role].offset - layer->begin);
            view.matrices[role] = (ft_matrix){data, type, rows, columns, columns};
        }
    }
    return view;
}

static ft_layer_view view_fp32(const ft_layer *layer, float *flat) {
    return view_layer(layer, flat, flat + layer->begin, FT_F32);
}

static ft_layer_view view_standing_copy(const ft_parameters *parameters, const ft_layer *layer) {
    return view_layer(layer, parameters->weights,
                      element(parameters->standing_copy, FT_BF16, layer->begin), FT_BF16);
}

static void convert_layer(const ft_parameters *parameters, const ft_layer *layer,
                          const ft_layer_view *copy) {
    const ft_layer_view master = view_fp32(layer, parameters->weights);
    for (int role = 0; role < FT_MATRIX_COUNT; role++) {
        if (master.matrices[role].data != NULL) {
            FT_CALL(parameters->arena->runtime, cast,
                    &(ft_cast){.input = master.matrices[role], .output = copy->matrices[role]});
        }
    }
}

void ft_parameters_refresh(ft_parameters *parameters) {
    for (int i = 0; parameters->standing_copy != NULL && i < parameters->layout->layer_count; i++) {
        const ft_layer *layer = &parameters->layout->layers[i];
        const ft_layer_view copy = view_standing_copy(parameters, layer);
        convert_layer(parameters, layer, &copy);
    }
}

ft_layer_view ft_borrow_weights(ft_parameters *parameters, const ft_layer *layer) {
    if (parameters->precision == FT_FP32 || layer->matrices[FT_INPUT_MATRIX].rows == 0) {
        return view_fp32(layer, parameters->weights);
    }
    if (parameters->precision == FT_BF16_STANDING) {
        return view_standing_copy(parameters, layer);
    }
    void *workspace = ft_arena_take(parameters->arena, FT_WORKSPACE,
                                    (size_t)(layer->end - layer->begin) * ft_dtype_bytes(FT_BF16));
    ft_layer_view copy = view_layer(layer, parameters->weights, workspace, FT_BF16);
    copy.workspace = workspace;
    convert_layer(parameters, layer, &copy);
    return copy;
}

void ft_return_weights(ft_parameters *parameters, const ft_layer_view *weights) {
    if (weights->workspace != NULL) {
        ft_arena_release(parameters->arena, weights->workspace);
    }
}

void ft_gradients_begin(ft_parameters *parameters) {
    parameters->gradients = take_zeros(parameters, FT_GRADIENTS, FT_F32);
    parameters->last_pass = false;
    parameters->complete_layers = 0;
    parameters->bucket_begin = 0;
    for (int i = 0; i < parameters->layout->layer_count; i++) {
        parameters->contributions[i] = 0;
    }
}

void ft_gradients_end(ft_parameters *parameters) {
    FT_ASSERT(parameters->bucket_begin == parameters->layout->elements);
    ft_arena_release(parameters->arena, parameters->gradients);
    parameters->gradients = NULL;
}

ft_layer_view ft_borrow_gradients(ft_parameters *parameters, const ft_layer *layer) {
    FT_ASSERT(layer->index >= parameters->complete_layers);
    return view_fp32(layer, parameters->gradients);
}

/* Buckets depend on the layout alone, so all ranks send the same ones whatever their data. */
static void complete_next_layer(ft_parameters *parameters) {
    const int64_t end = parameters->layout->layers[parameters->complete_layers++].end;
    const ft_all_reduce bucket = {.values = parameters->gradients + parameters->bucket_begin,
                                  .count = end - parameters->bucket_begin};
    /* The last layer is the embedding, which is large and late: nothing waits to go with it. */
    const bool is_at_end = parameters->complete_layers >= parameters->layout->layer_count - 1;
    if ((size_t)bucket.count * sizeof(float) >= parameters->bucket_bytes || is_at_end) {
        ft_start_sum(&parameters->reducer, &bucket);
        parameters->bucket_begin = end;
    }
}

void ft_return_gradients(ft_parameters *parameters, const ft_layer *layer) {
    if (parameters->last_pass &&
        ++parameters->contributions[layer->index] == layer->contributions) {
        FT_ASSERT(layer->index == parameters->complete_layers);
        complete_next_layer(parameters);
    }
}

void ft_complete_gradients(ft_parameters *parameters) {
    while (parameters->complete_layers < parameters->layout->layer_count) {
        complete_next_layer(parameters);
    }
}

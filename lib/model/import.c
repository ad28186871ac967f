#include "model/import.h"

#include <math.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "base/random.h"

/* Produces elements [first, first + count) of a tensor. Calls come in order. */
typedef ft_status (*tensor_source)(void *context, const ft_tensor *tensor, int64_t first,
                                   int64_t count, float *values, ft_error *error);

static ft_status upload_tensor(ft_model *model, ft_staging *staging, const ft_tensor *tensor,
                               tensor_source source, void *context, ft_error *error) {
    /* A few pieces at a time, so that one is read while another travels. */
    const int64_t piece = (int64_t)(staging->capacity / 4 / sizeof(float));
    const int64_t elements = ft_tensor_elements(tensor);
    for (int64_t first = 0; first < elements; first += piece) {
        const int64_t count = ft_min(piece, elements - first);
        const size_t bytes = (size_t)count * sizeof(float);
        void *values = NULL;
        FT_TRY(ft_staging_take(staging, bytes, &values, error));
        FT_TRY(source(context, tensor, first, count, values, error));
        if (model->parameters.reducer.runtime != NULL) {
            model->fingerprint = ft_hash(model->fingerprint, values, bytes);
        }
        FT_CALL(staging->runtime, copy, FT_STREAM_COMPUTE, FT_HOST_TO_DEVICE,
                model->parameters.weights + tensor->offset + first, values, bytes);
    }
    return FT_OK;
}

static ft_status upload_model(ft_model *model, ft_staging *staging, tensor_source source,
                              void *context, ft_error *error) {
    const ft_layout *layout = model->layout;
    for (int i = 0; i < layout->tensor_count; i++) {
        FT_TRY(upload_tensor(model, staging, &layout->tensors[i], source, context, error));
    }
    for (int side = 0; side < FT_SIDES; side++) {
        const size_t bytes = ft_positions_bytes(model->positions[side]);
        void *words = NULL;
        FT_TRY(ft_staging_take(staging, bytes, &words, error));
        ft_positions_pack(&layout->architecture, side == FT_SOURCE, model->positions[side], words);
        FT_CALL(staging->runtime, copy, FT_STREAM_COMPUTE, FT_HOST_TO_DEVICE,
                model->position_words[side], words, bytes);
    }
    ft_parameters_refresh(&model->parameters);
    return ft_staging_wait(staging, error);
}

/* ---- From files ---------------------------------------------------------------------------- */

typedef struct {
    const ft_layout *layout;
    const ft_weights *weights;
    int stored_vocabulary;
    double *column_sums; /* [d_model], of a table that is growing */
} file_source;

static ft_status find_stored(const file_source *source, const ft_tensor *tensor,
                             const ft_stored_tensor **stored, ft_error *error) {
    const ft_layout *layout = source->layout;
    const ft_stored_tensor *embedding =
        tensor == layout->embedding_tensor ? ft_find_embedding(source->weights) : NULL;
    ft_shape shape = ft_tensor_shape(tensor);
    if (tensor == layout->embedding_tensor || tensor == layout->head_tensor) {
        shape.sizes[0] = source->stored_vocabulary;
    }
    return ft_weights_require(source->weights, embedding != NULL ? embedding->name : tensor->name,
                              shape, stored, error);
}

/* values[0 .. stored_count) have been read; the rest lie beyond the stored rows. */
static void extend_with_mean(const file_source *source, int64_t columns, int64_t first,
                             int64_t stored_count, int64_t count, float *values) {
    for (int64_t column = 0; first == 0 && column < columns; column++) {
        source->column_sums[column] = 0;
    }
    for (int64_t i = 0, column = first % columns; i < count; i++) {
        if (i < stored_count) {
            source->column_sums[column] += values[i];
        } else {
            values[i] = (float)(source->column_sums[column] / source->stored_vocabulary);
        }
        column = column + 1 < columns ? column + 1 : 0;
    }
}

static ft_status read_elements(void *context, const ft_tensor *tensor, int64_t first, int64_t count,
                               float *values, ft_error *error) {
    const file_source *source = context;
    const ft_stored_tensor *stored = NULL;
    FT_TRY(find_stored(source, tensor, &stored, error));
    const int64_t stored_count = ft_min(count, stored->elements - first);
    if (stored_count > 0) {
        FT_TRY(ft_weights_read(source->weights, stored, first, stored_count, values, error));
    }
    if (stored->elements < ft_tensor_elements(tensor)) {
        extend_with_mean(source, tensor->columns, first, stored_count, count, values);
    }
    return FT_OK;
}

ft_status ft_layout_check_weights(const ft_layout *layout, const ft_weights *weights,
                                  int stored_vocabulary, ft_error *error) {
    const file_source source = {layout, weights, stored_vocabulary, NULL};
    for (int i = 0; i < layout->tensor_count; i++) {
        const ft_stored_tensor *stored = NULL;
        FT_TRY(find_stored(&source, &layout->tensors[i], &stored, error));
    }
    return FT_OK;
}

ft_status ft_model_load(ft_model *model, ft_staging *staging, const ft_weights *weights,
                        int stored_vocabulary, ft_error *error) {
    file_source source = {model->layout, weights, stored_vocabulary,
                          calloc((size_t)model->layout->architecture.d_model, sizeof(double))};
    if (source.column_sums == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    const ft_status status = upload_model(model, staging, read_elements, &source, error);
    free(source.column_sums);
    return status;
}

/* A sum with zeros does the work of a broadcast. */
ft_status ft_model_reload(ft_model *model, ft_staging *staging, const ft_weights *weights,
                          ft_error *error) {
    ft_parameters *parameters = &model->parameters;
    const int64_t elements = model->layout->elements;
    if (weights != NULL) {
        FT_TRY(
            ft_model_load(model, staging, weights, model->layout->architecture.vocab_size, error));
    } else {
        FT_CALL(staging->runtime, fill, parameters->weights, 0, (size_t)elements * sizeof(float));
    }
    ft_start_sum(&parameters->reducer,
                 &(ft_all_reduce){.values = parameters->weights, .count = elements});
    ft_await_sums(&parameters->reducer);
    ft_parameters_refresh(parameters);
    return ft_staging_wait(staging, error);
}

/* ---- From nothing -------------------------------------------------------------------------- */

typedef struct {
    uint64_t key;
    double factor;
} random_source;

/* Box-Muller, on the two halves of one draw. */
static float standard_normal(uint64_t key, uint64_t index) {
    const uint64_t bits = ft_random(key, index);
    const float radius = ((float)(bits >> 41) + 0.5F) * 0x1p-23F;
    const float turn = (float)(bits & 0xffffff) * 0x1p-24F;
    return sqrtf(-2 * logf(radius)) * cosf(2 * (float)M_PI * turn);
}

static ft_status draw_elements(void *context, const ft_tensor *tensor, int64_t first, int64_t count,
                               float *values, ft_error *error) {
    (void)error;
    const random_source *source = context;
    const uint64_t key = ft_random(source->key, (uint64_t)tensor->offset);
    const float deviation = (float)(source->factor * tensor->initial_deviation);
    for (int64_t i = 0; i < count; i++) {
        values[i] = tensor->rows == 0 ? (float)source->factor
                                      : deviation * standard_normal(key, (uint64_t)(first + i));
    }
    return FT_OK;
}

ft_status ft_model_initialize(ft_model *model, ft_staging *staging, uint64_t key, ft_error *error) {
    random_source source = {key, model->layout->architecture.initializer_factor};
    return upload_model(model, staging, draw_elements, &source, error);
}

#include "model/state.h"

#include "base/numbers.h"
#include "model/export.h"

#define WEIGHTS_FILE "model.safetensors"
#define STATE_FILE "optimizer.safetensors"

/* A stored tensor, and where it lies on the device. */
typedef struct {
    char name[128];
    ft_shape shape;
    int64_t elements;
    float *values;
} record;

typedef struct {
    const ft_model *model;
    ft_staging *staging;
    ft_weights_writer *writer; /* on the rank that writes */
    ft_weights *file;          /* on the rank that reads */
    size_t bytes;
} transfer;

typedef ft_status visitor(transfer *self, const record *item, ft_error *error);

static record record_of(const ft_tensor *tensor, const char *suffix, ft_shape shape,
                        float *values) {
    record item = {.shape = shape, .values = values};
    item.elements = shape.sizes[0] * (shape.rank == 2 ? shape.sizes[1] : 1);
    snprintf(item.name, sizeof item.name, "%s%s", tensor->name, suffix);
    return item;
}

static record weights_record(const ft_model *model, const ft_tensor *tensor) {
    return record_of(tensor, "", ft_tensor_shape(tensor),
                     model->parameters.weights + tensor->offset);
}

/* Under the names that PyTorch's AdamW and transformers' Adafactor give their state. */
static record moment_record(const ft_model *model, int index, int part) {
    const ft_tensor *tensor = &model->layout->tensors[index];
    float *values = model->optimizer.tensors[index].state[part];
    if (model->optimizer.kind == FT_ADAMW || tensor->rows == 0) {
        return record_of(tensor, part == 0 ? ".exp_avg" : ".exp_avg_sq", ft_tensor_shape(tensor),
                         values);
    }
    return record_of(tensor, part == 0 ? ".exp_avg_sq_row" : ".exp_avg_sq_col",
                     (ft_shape){1, {part == 0 ? tensor->rows : tensor->columns}}, values);
}

static float head_factor(const ft_model *model) {
    return ft_architecture_saved_head(&model->layout->architecture).factor;
}

static ft_status visit_state(transfer *self, visitor *visit, ft_error *error) {
    const ft_model *model = self->model;
    for (int index = 0; index < model->layout->tensor_count; index++) {
        for (int part = 0; part < 2; part++) {
            if (model->optimizer.tensors[index].state[part] != NULL) {
                const record item = moment_record(model, index, part);
                FT_TRY(visit(self, &item, error));
            }
        }
    }
    /* A head that is saved with its scale folded in has been rounded; this is the exact one. */
    const record head = weights_record(model, model->layout->head_tensor);
    return head_factor(model) != 1 ? visit(self, &head, error) : FT_OK;
}

/* ---- Saving -------------------------------------------------------------------------------- */

static ft_status declare(transfer *self, const record *item, ft_error *error) {
    return ft_weights_writer_declare(self->writer, item->name, item->shape, error);
}

static ft_status append(transfer *self, const record *item, ft_error *error) {
    const int64_t piece = (int64_t)(self->staging->capacity / sizeof(float));
    for (int64_t first = 0; first < item->elements; first += piece) {
        const int64_t count = ft_min(piece, item->elements - first);
        void *copy = NULL;
        FT_TRY(ft_staging_download(self->staging, item->values + first,
                                   (size_t)count * sizeof(float), &copy, error));
        FT_TRY(ft_weights_writer_append(self->writer, copy, count, error));
    }
    return FT_OK;
}

static ft_status write_state(transfer *self, ft_error *error) {
    FT_TRY(visit_state(self, declare, error));
    FT_TRY(visit_state(self, append, error));
    return ft_weights_writer_commit(self->writer, error);
}

ft_status ft_model_save_trained(ft_model *model, ft_staging *staging, const char *folder,
                                ft_error *error) {
    if (folder == NULL) {
        return FT_OK;
    }
    ft_path path;
    FT_TRY(ft_path_format(&path, error, "%s/" WEIGHTS_FILE, folder));
    return ft_model_save_weights(model, staging, path.text, error);
}

ft_status ft_model_save_state(ft_model *model, ft_staging *staging, const char *folder,
                              ft_error *error) {
    if (folder == NULL) {
        return FT_OK;
    }
    ft_path path;
    transfer self = {.model = model, .staging = staging};
    FT_TRY(ft_path_format(&path, error, "%s/" STATE_FILE, folder));
    FT_TRY(ft_weights_writer_create(path.text, &self.writer, error));
    const ft_status status = write_state(&self, error);
    ft_weights_writer_free(self.writer);
    return status;
}

static ft_status count_bytes(transfer *self, const record *item, ft_error *error) {
    (void)error;
    self->bytes += (size_t)item->elements * sizeof(float);
    return FT_OK;
}

size_t ft_model_trained_bytes(const ft_model *model) {
    const ft_layout *layout = model->layout;
    const bool repeats_embedding = layout->head_tensor == layout->embedding_tensor &&
                                   ft_architecture_saved_head(&layout->architecture).stored;
    const int64_t copy = repeats_embedding ? ft_tensor_elements(layout->head_tensor) : 0;
    return (size_t)(ft_layout_parameter_count(layout) + copy) * sizeof(float);
}

size_t ft_model_state_bytes(const ft_model *model) {
    transfer self = {.model = model};
    visit_state(&self, count_bytes, NULL);
    return self.bytes;
}

/* ---- Loading ------------------------------------------------------------------------------- */

/* A sum does the work of a broadcast. The ranks that do not read add -0, the one number that
 * changes no bit of any other. */
static ft_status spread(transfer *self, const record *item, float divisor, ft_error *error) {
    const ft_stored_tensor *stored = NULL;
    if (self->file != NULL) {
        FT_TRY(ft_weights_require(self->file, item->name, item->shape, &stored, error));
    }
    const int64_t piece = (int64_t)(self->staging->capacity / 4 / sizeof(float));
    for (int64_t first = 0; first < item->elements; first += piece) {
        const int64_t count = ft_min(piece, item->elements - first);
        const size_t bytes = (size_t)count * sizeof(float);
        void *space = NULL;
        FT_TRY(ft_staging_take(self->staging, bytes, &space, error));
        float *values = space;
        if (stored != NULL) {
            FT_TRY(ft_weights_read(self->file, stored, first, count, values, error));
        }
        for (int64_t i = 0; i < count && (stored == NULL || divisor != 1); i++) {
            values[i] = stored != NULL ? values[i] / divisor : -0.0F;
        }
        FT_CALL(self->staging->runtime, copy, FT_STREAM_COMPUTE, FT_HOST_TO_DEVICE,
                item->values + first, values, bytes);
    }
    const ft_reducer *reducer = &self->model->parameters.reducer;
    ft_start_sum(reducer, &(ft_all_reduce){.values = item->values, .count = item->elements});
    ft_await_sums(reducer);
    return FT_OK;
}

static ft_status spread_as_stored(transfer *self, const record *item, ft_error *error) {
    return spread(self, item, 1, error);
}

static ft_status spread_state(transfer *self, ft_error *error) {
    return visit_state(self, spread_as_stored, error);
}

static ft_status spread_weights(transfer *self, ft_error *error) {
    const ft_layout *layout = self->model->layout;
    for (int i = 0; i < layout->tensor_count; i++) {
        const ft_tensor *tensor = &layout->tensors[i];
        const record item = weights_record(self->model, tensor);
        FT_TRY(spread(self, &item, tensor == layout->head_tensor ? head_factor(self->model) : 1,
                      error));
    }
    return FT_OK;
}

static ft_status load(ft_model *model, ft_staging *staging, const char *folder, const char *name,
                      ft_status (*spread_file)(transfer *, ft_error *), ft_error *error) {
    transfer self = {.model = model, .staging = staging};
    if (folder != NULL) {
        FT_TRY(ft_weights_open_file(folder, name, &self.file, error));
    }
    const ft_status status = spread_file(&self, error);
    ft_weights_close(self.file);
    FT_TRY(status);
    ft_parameters_refresh(&model->parameters);
    return ft_staging_wait(staging, error);
}

ft_status ft_model_load_trained(ft_model *model, ft_staging *staging, const char *folder,
                                ft_error *error) {
    return load(model, staging, folder, WEIGHTS_FILE, spread_weights, error);
}

ft_status ft_model_load_state(ft_model *model, ft_staging *staging, const char *folder,
                              ft_error *error) {
    return load(model, staging, folder, STATE_FILE, spread_state, error);
}

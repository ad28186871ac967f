#include "model/export.h"

#include <math.h>

#include "base/numbers.h"

#define HEAD_NAME "lm_head.weight"

typedef struct {
    const ft_layout *layout;
    ft_staging *staging;
    const float *flat; /* on the device */
    ft_saved_head head;
    ft_weights_writer *writer;
} exporter;

static ft_status append_tensor(const exporter *self, const ft_tensor *tensor, float factor,
                               ft_error *error) {
    const int64_t piece = (int64_t)(self->staging->capacity / sizeof(float));
    const int64_t elements = ft_tensor_elements(tensor);
    for (int64_t first = 0; first < elements; first += piece) {
        const int64_t count = ft_min(piece, elements - first);
        void *copy = NULL;
        FT_TRY(ft_staging_download(self->staging, self->flat + tensor->offset + first,
                                   (size_t)count * sizeof(float), &copy, error));
        float *values = copy;
        bool finite = true;
        for (int64_t i = 0; i < count; i++) {
            values[i] *= factor;
            finite &= isfinite(values[i]) != 0;
        }
        if (!finite) {
            return FT_FAIL(error, FT_FAILED,
                           "%s is not finite, so nothing was saved; lower learning_rate",
                           tensor->name);
        }
        FT_TRY(ft_weights_writer_append(self->writer, values, count, error));
    }
    return FT_OK;
}

/* A separate head is written last, like a copy of a tied one, and not in its place. */
static bool is_written_in_place(const ft_layout *layout, const ft_tensor *tensor) {
    return tensor != layout->head_tensor || tensor == layout->embedding_tensor;
}

static ft_status write_tensors(const exporter *self, ft_error *error) {
    const ft_layout *layout = self->layout;
    const ft_tensor *end = layout->tensors + layout->tensor_count;
    for (const ft_tensor *tensor = layout->tensors; tensor < end; tensor++) {
        if (is_written_in_place(layout, tensor)) {
            FT_TRY(ft_weights_writer_declare(self->writer, tensor->name, ft_tensor_shape(tensor),
                                             error));
        }
    }
    if (self->head.stored) {
        FT_TRY(ft_weights_writer_declare(self->writer, HEAD_NAME,
                                         ft_tensor_shape(layout->head_tensor), error));
    }
    for (const ft_tensor *tensor = layout->tensors; tensor < end; tensor++) {
        if (is_written_in_place(layout, tensor)) {
            FT_TRY(append_tensor(self, tensor, 1, error));
        }
    }
    if (self->head.stored) {
        FT_TRY(append_tensor(self, layout->head_tensor, self->head.factor, error));
    }
    return ft_weights_writer_commit(self->writer, error);
}

static ft_status write_file(exporter self, const char *path, ft_error *error) {
    FT_TRY(ft_weights_writer_create(path, &self.writer, error));
    const ft_status status = write_tensors(&self, error);
    ft_weights_writer_free(self.writer);
    return status;
}

ft_status ft_model_save_weights(const ft_model *model, ft_staging *staging, const char *path,
                                ft_error *error) {
    const ft_saved_head head = ft_architecture_saved_head(&model->layout->architecture);
    return write_file((exporter){model->layout, staging, model->parameters.weights, head, NULL},
                      path, error);
}

ft_status ft_model_save_gradients(const ft_model *model, ft_staging *staging, const char *path,
                                  ft_error *error) {
    const ft_saved_head head = {model->layout->architecture.separate_head, 1};
    return write_file((exporter){model->layout, staging, model->parameters.gradients, head, NULL},
                      path, error);
}

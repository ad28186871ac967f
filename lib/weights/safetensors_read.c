#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "weights/safetensors_header.h"
#include "weights/shard_index.h"

typedef struct {
    ft_path path;
    FILE *stream; /* read only through its descriptor */
} shard;

struct ft_weights {
    ft_path folder;
    shard *shards;
    size_t shard_count;
    ft_tensor_list tensors; /* sorted by name */
};

static ft_status open_shard(void *context, const char *name, ft_error *error) {
    ft_weights *weights = context;
    const size_t index = weights->shard_count;
    shard *shards = realloc(weights->shards, (index + 1) * sizeof *shards);
    if (shards == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    weights->shards = shards;
    shard *file = &shards[index];
    FT_TRY(ft_path_format(&file->path, error, "%s/%s", weights->folder.text, name));
    FT_TRY(ft_open_input(file->path.text, &file->stream, error));
    weights->shard_count++;
    const ft_status status =
        ft_safetensors_read_header(fileno(file->stream), index, &weights->tensors, error);
    if (status != FT_OK) {
        ft_error_prefix(error, "%s", file->path.text);
    }
    return status;
}

static bool has_file(const ft_weights *weights, const char *name) {
    ft_path path;
    ft_error ignored;
    return ft_path_format(&path, &ignored, "%s/%s", weights->folder.text, name) == FT_OK &&
           ft_is_file(path.text);
}

static ft_status open_shards(ft_weights *weights, ft_error *error) {
    if (has_file(weights, FT_WEIGHTS_FILE)) {
        return open_shard(weights, FT_WEIGHTS_FILE, error);
    }
    if (!has_file(weights, FT_WEIGHTS_INDEX_FILE)) {
        ft_explain_missing_weights(
            weights->folder.text,
            has_file(weights, FT_PICKLE_FILE) || has_file(weights, FT_PICKLE_INDEX_FILE), error);
        return FT_BAD_INPUT;
    }
    return ft_visit_shards(weights->folder.text, open_shard, weights, error);
}

static int by_name(const void *left, const void *right) {
    return strcmp(((const ft_stored_tensor *)left)->name, ((const ft_stored_tensor *)right)->name);
}

static ft_status index_tensors(ft_weights *weights, ft_error *error) {
    ft_stored_tensor *tensors = weights->tensors.items;
    FT_ASSERT(tensors != NULL);
    qsort(tensors, weights->tensors.count, sizeof *tensors, by_name);
    for (size_t i = 1; i < weights->tensors.count; i++) {
        if (by_name(&tensors[i - 1], &tensors[i]) == 0) {
            return FT_FAIL(error, FT_BAD_INPUT,
                           "%.200s is in both %s and %s; use shards from a single save",
                           tensors[i].name, weights->shards[tensors[i - 1].file].path.text,
                           weights->shards[tensors[i].file].path.text);
        }
    }
    return FT_OK;
}

static ft_status load(ft_weights *weights, const char *folder, ft_error *error) {
    FT_TRY(ft_path_format(&weights->folder, error, "%s", folder));
    FT_TRY(open_shards(weights, error));
    return index_tensors(weights, error);
}

ft_status ft_weights_open(const char *folder, ft_weights **weights, ft_error *error) {
    *weights = calloc(1, sizeof **weights);
    const ft_status status =
        *weights == NULL ? FT_OUT_OF_MEMORY(error) : load(*weights, folder, error);
    if (status != FT_OK) {
        ft_weights_close(*weights);
        *weights = NULL;
    }
    return status;
}

void ft_weights_close(ft_weights *weights) {
    if (weights == NULL) {
        return;
    }
    for (size_t i = 0; i < weights->shard_count; i++) {
        fclose(weights->shards[i].stream);
    }
    for (size_t i = 0; i < weights->tensors.count; i++) {
        free(weights->tensors.items[i].name);
    }
    free(weights->tensors.items);
    free(weights->shards);
    free(weights);
}

const char *ft_weights_folder(const ft_weights *weights) {
    return weights->folder.text;
}

const ft_stored_tensor *ft_weights_list(const ft_weights *weights, size_t *count) {
    *count = weights->tensors.count;
    return weights->tensors.items;
}

const ft_stored_tensor *ft_weights_find(const ft_weights *weights, const char *name) {
    const ft_stored_tensor key = {.name = (char *)name};
    return bsearch(&key, weights->tensors.items, weights->tensors.count, sizeof key, by_name);
}

typedef struct {
    char text[24 * FT_MAX_TENSOR_RANK];
} shape_label;

static shape_label describe(const ft_shape *shape) {
    shape_label label = {""};
    for (int i = 0; i < shape->rank; i++) {
        ft_append(label.text, sizeof label.text, "%s%" PRId64, i > 0 ? ", " : "", shape->sizes[i]);
    }
    return label;
}

static ft_status check_type(const ft_weights *weights, const ft_stored_tensor *tensor,
                            ft_error *error) {
    if (tensor->type == FT_STORED_OTHER) {
        return FT_FAIL(error, FT_BAD_INPUT, "%s holds %s as %s; use weights in F32, F16 or BF16",
                       weights->shards[tensor->file].path.text, tensor->name, tensor->type_name);
    }
    return FT_OK;
}

ft_status ft_weights_require(const ft_weights *weights, const char *name, ft_shape shape,
                             const ft_stored_tensor **tensor, ft_error *error) {
    const ft_stored_tensor *found = ft_weights_find(weights, name);
    if (found == NULL) {
        return FT_FAIL(error, FT_BAD_INPUT,
                       "the weights in %s lack %s; check that the model is whole and that "
                       "config.json belongs to it",
                       weights->folder.text, name);
    }
    if (found->shape.rank != shape.rank ||
        memcmp(found->shape.sizes, shape.sizes, (size_t)shape.rank * sizeof *shape.sizes) != 0) {
        return FT_FAIL(error, FT_BAD_INPUT,
                       "%s holds %s with shape [%s], but the config calls for [%s]; use the "
                       "config.json that was saved with these weights",
                       weights->shards[found->file].path.text, name, describe(&found->shape).text,
                       describe(&shape).text);
    }
    *tensor = found;
    return check_type(weights, found, error);
}

static float from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static float from_f16(uint16_t half) {
    const uint32_t magnitude = half & 0x7fffU;
    float value;
    if (magnitude < 0x0400) { /* subnormal */
        value = (float)magnitude * 0x1p-24F;
    } else if (magnitude < 0x7c00) {
        value = from_bits((magnitude << 13) + ((127U - 15) << 23));
    } else { /* infinity or NaN */
        value = from_bits((magnitude << 13) | 0x7f800000);
    }
    return half & 0x8000 ? -value : value;
}

/* The 16-bit values arrive in the upper half of `values`. Widened from the front, none is
 * overwritten before it has been read. */
static void widen(ft_stored_type type, const char *stored, size_t count, float *values) {
    for (size_t i = 0; i < count; i++) {
        uint16_t half;
        memcpy(&half, stored + i * sizeof half, sizeof half);
        values[i] = type == FT_STORED_BF16 ? from_bits((uint32_t)half << 16) : from_f16(half);
    }
}

ft_status ft_weights_read(const ft_weights *weights, const ft_stored_tensor *tensor, int64_t first,
                          int64_t count, float *values, ft_error *error) {
    FT_ASSERT(first >= 0 && count >= 0 && count <= tensor->elements - first);
    FT_TRY(check_type(weights, tensor, error));
    const shard *file = &weights->shards[tensor->file];
    const int64_t width = tensor->type == FT_STORED_F32 ? 4 : 2;
    char *stored = (char *)(values + count) - count * width;
    const ft_status status = ft_read_at(fileno(file->stream), tensor->begin + first * width,
                                        (size_t)(count * width), stored, error);
    if (status != FT_OK) {
        ft_error_prefix(error, "%s", file->path.text);
    } else if (tensor->type != FT_STORED_F32) {
        widen(tensor->type, stored, (size_t)count, values);
    }
    return status;
}

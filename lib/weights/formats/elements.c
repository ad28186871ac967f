#include "weights/formats/elements.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

static const ft_element_type types[] = {
    {"F32", "torch.FloatStorage", 4, FT_STORED_F32},
    {"F16", "torch.HalfStorage", 2, FT_STORED_F16},
    {"BF16", "torch.BFloat16Storage", 2, FT_STORED_BF16},
    {"F64", "torch.DoubleStorage", 8, FT_STORED_OTHER},
    {"I64", "torch.LongStorage", 8, FT_STORED_OTHER},
    {"I32", "torch.IntStorage", 4, FT_STORED_OTHER},
    {"I16", "torch.ShortStorage", 2, FT_STORED_OTHER},
    {"I8", "torch.CharStorage", 1, FT_STORED_OTHER},
    {"U8", "torch.ByteStorage", 1, FT_STORED_OTHER},
    {"BOOL", "torch.BoolStorage", 1, FT_STORED_OTHER},
    {"U64", "", 8, FT_STORED_OTHER},
    {"U32", "", 4, FT_STORED_OTHER},
    {"U16", "", 2, FT_STORED_OTHER},
    {"F8_E4M3", "", 1, FT_STORED_OTHER},
    {"F8_E5M2", "", 1, FT_STORED_OTHER},
};

const ft_element_type *ft_type_named(const char *name) {
    for (size_t i = 0; i < FT_COUNT(types); i++) {
        if (strcmp(types[i].name, name) == 0) {
            return &types[i];
        }
    }
    return NULL;
}

const ft_element_type *ft_type_of_storage(const char *storage) {
    for (size_t i = 0; i < FT_COUNT(types) && types[i].storage[0] != '\0'; i++) {
        if (strcmp(types[i].storage, storage) == 0) {
            return &types[i];
        }
    }
    return NULL;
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

typedef struct {
    int descriptor;
    const ft_stored_tensor *tensor;
    ft_error *error;
} reader;

/* `count` elements that lie in a row in the file, `offset` of them after the tensor's first. */
static ft_status read_run(const reader *from, int64_t offset, int64_t count, float *values) {
    const ft_stored_tensor *tensor = from->tensor;
    const int64_t width = tensor->type == FT_STORED_F32 ? 4 : 2;
    char *stored = (char *)(values + count) - count * width;
    FT_TRY(ft_read_at(from->descriptor, tensor->begin + offset * width, (size_t)(count * width),
                      stored, from->error));
    if (tensor->type != FT_STORED_F32) {
        widen(tensor->type, stored, (size_t)count, values);
    }
    return FT_OK;
}

/* The same for elements that are `stride` apart. Near ones come in one read. */
static ft_status read_line(const reader *from, int64_t offset, int64_t stride, int64_t count,
                           float *values) {
    enum { WINDOW = 1024 };
    if (stride == 1) {
        return read_run(from, offset, count, values);
    }
    float window[WINDOW] = {0};
    const int64_t most = stride == 0 ? count : (WINDOW - 1) / stride + 1;
    for (int64_t done = 0; done < count; done += most) {
        const int64_t part = ft_min(most, count - done);
        FT_TRY(read_run(from, offset + done * stride, (part - 1) * stride + 1, window));
        for (int64_t i = 0; i < part; i++) {
            values[done + i] = window[i * stride];
        }
    }
    return FT_OK;
}

/* For any strides: one line of the last dimension at a time. */
static ft_status read_by_rows(const reader *from, int64_t first, int64_t count, float *values) {
    const ft_shape *shape = &from->tensor->shape;
    const int64_t *strides = from->tensor->strides;
    const int last = shape->rank - 1;
    for (int64_t done = 0, part = 0; done < count; done += part) {
        int64_t offset = 0, rest = first + done;
        part = ft_min(count - done, shape->sizes[last] - rest % shape->sizes[last]);
        for (int i = last; i >= 0; i--) {
            offset += rest % shape->sizes[i] * strides[i];
            rest /= shape->sizes[i];
        }
        FT_TRY(read_line(from, offset, strides[last], part, values + done));
    }
    return FT_OK;
}

/* Whole rows of a transposed matrix, in tiles that are a cache line wide. */
static ft_status read_by_columns(const reader *from, int64_t first_row, int64_t rows,
                                 float *values) {
    enum { TILE_ROWS = 1024, TILE_COLUMNS = 16 };
    float tile[TILE_COLUMNS][TILE_ROWS + TILE_COLUMNS] = {{0}}; /* padded against cache conflicts */
    const int64_t columns = from->tensor->shape.sizes[1], stride = from->tensor->strides[1];
    for (int64_t row = 0; row < rows; row += TILE_ROWS) {
        const int64_t height = ft_min(TILE_ROWS, rows - row);
        for (int64_t column = 0; column < columns; column += TILE_COLUMNS) {
            const int64_t width = ft_min(TILE_COLUMNS, columns - column);
            for (int64_t j = 0; j < width; j++) {
                FT_TRY(read_run(from, first_row + row + (column + j) * stride, height, tile[j]));
            }
            for (int64_t i = 0; i < height; i++) {
                for (int64_t j = 0; j < width; j++) {
                    values[(row + i) * columns + column + j] = tile[j][i];
                }
            }
        }
    }
    return FT_OK;
}

int64_t ft_band_elements(const ft_stored_tensor *tensor) {
    const bool is_transposed =
        tensor->strided && tensor->shape.rank == 2 && tensor->strides[0] == 1;
    return is_transposed && tensor->shape.sizes[1] <= FT_BAND_ELEMENTS
               ? ft_min(tensor->elements, FT_BAND_ELEMENTS)
               : 0;
}

static void empty_band(ft_band *band) {
    free(band->values);
    band->values = NULL;
    band->tensor = NULL;
}

/* Makes the band hold element `at`. */
static ft_status move_band(const reader *from, ft_band *band, int64_t at) {
    const ft_stored_tensor *tensor = from->tensor;
    if (band->tensor == tensor && at >= band->first && at - band->first < band->count) {
        return FT_OK;
    }
    empty_band(band);
    const int64_t columns = tensor->shape.sizes[1], row = at / columns;
    const int64_t rows = ft_min(FT_BAND_ELEMENTS / columns, tensor->shape.sizes[0] - row);
    band->first = row * columns;
    band->count = rows * columns;
    band->values = malloc((size_t)band->count * sizeof *band->values);
    if (band->values == NULL) {
        return FT_OUT_OF_MEMORY(from->error);
    }
    FT_TRY(read_by_columns(from, row, rows, band->values));
    band->tensor = tensor;
    return FT_OK;
}

static ft_status read_through_band(const reader *from, ft_band *band, int64_t first, int64_t count,
                                   float *values) {
    for (int64_t done = 0, part = 0; done < count; done += part) {
        FT_TRY(move_band(from, band, first + done));
        const int64_t skipped = first + done - band->first;
        part = ft_min(count - done, band->count - skipped);
        memcpy(values + done, band->values + skipped, (size_t)part * sizeof *values);
    }
    if (first + count == from->tensor->elements) {
        empty_band(band);
    }
    return FT_OK;
}

ft_status ft_read_elements(int descriptor, const ft_stored_tensor *tensor, ft_band *band,
                           int64_t first, int64_t count, float *values, ft_error *error) {
    enum { LONGEST_GLANCE = 256 };
    const reader from = {descriptor, tensor, error};
    if (!tensor->strided) {
        return read_run(&from, first, count, values);
    }
    /* A glance at a few elements is not worth the many rows of a band. */
    const bool is_glance = first == 0 && count < ft_min(tensor->shape.sizes[1], LONGEST_GLANCE);
    if (ft_band_elements(tensor) == 0 || is_glance) {
        return read_by_rows(&from, first, count, values);
    }
    pthread_mutex_lock(&band->lock);
    const ft_status status = read_through_band(&from, band, first, count, values);
    pthread_mutex_unlock(&band->lock);
    return status;
}

#include "text/dataset.h"

#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "text/buffer.h"

typedef struct {
    ft_sequences *sequences;
    size_t rows, id_capacity, offset_capacity;
} side_builder;

typedef struct {
    side_builder source, target;
    bool keeps_text;
    ft_buffer text;
} builder;

/* Adds a row of `length` ids, for the caller to fill. */
static ft_status add_row(side_builder *side, size_t length, int32_t **row, ft_error *error) {
    ft_sequences *sequences = side->sequences;
    int32_t *ids =
        ft_grow(sequences->ids, &side->id_capacity, sequences->total + length, sizeof *ids);
    sequences->ids = ids != NULL ? ids : sequences->ids;
    size_t *offsets =
        ft_grow(sequences->offsets, &side->offset_capacity, side->rows + 2, sizeof *offsets);
    sequences->offsets = offsets != NULL ? offsets : sequences->offsets;
    if (ids == NULL || offsets == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    *row = ids + sequences->total;
    offsets[side->rows++] = sequences->total;
    sequences->total += length;
    offsets[side->rows] = sequences->total;
    if ((int)length > sequences->longest) {
        sequences->longest = (int)length;
    }
    return FT_OK;
}

static ft_status keep_side(side_builder *side, const ft_example_side *example, ft_error *error) {
    int32_t *row = NULL;
    FT_TRY(add_row(side, example->count, &row, error));
    memcpy(row, example->ids, example->count * sizeof *row);
    side->sequences->cut_rows += example->cut;
    return FT_OK;
}

/* Without any NULs in it, which no output can hold either. */
static ft_status keep_text(ft_buffer *kept, const ft_example_side *side, ft_error *error) {
    for (size_t at = 0; at < side->size; at += strlen(side->text + at) + 1) {
        FT_TRY(ft_buffer_append(kept, side->text + at, strlen(side->text + at), error));
    }
    return ft_buffer_append(kept, "", 1, error);
}

static ft_status keep_example(void *context, const ft_example *example, ft_error *error) {
    builder *sides = context;
    if (sides->keeps_text) {
        FT_TRY(keep_text(&sides->text, &example->source, error));
        FT_TRY(keep_text(&sides->text, &example->target, error));
    }
    FT_TRY(keep_side(&sides->source, &example->source, error));
    return keep_side(&sides->target, &example->target, error);
}

static builder begin(ft_dataset *dataset) {
    *dataset = (ft_dataset){0};
    return (builder){.source.sequences = &dataset->source, .target.sequences = &dataset->target};
}

static ft_status finish(const builder *sides, ft_status status, ft_dataset *dataset) {
    dataset->rows = sides->source.rows;
    dataset->text = sides->text.bytes;
    dataset->text_size = sides->text.size;
    if (status != FT_OK) {
        ft_dataset_free(dataset);
    }
    return status;
}

ft_status ft_dataset_load(const ft_dataset_options *options, const ft_tokenizer *tokenizer,
                          const ft_log *log, ft_dataset *dataset, ft_error *error) {
    builder sides = begin(dataset);
    sides.keeps_text = options->keeps_text;
    const ft_status status = ft_dataset_visit(options, tokenizer, log, keep_example, &sides, error);
    return finish(&sides, status, dataset);
}

static ft_status invent_side(side_builder *side, size_t rows, int length, int vocab_size,
                             uint64_t key, ft_error *error) {
    const int first = FT_UNKNOWN_ID + 1;
    FT_ASSERT(rows > 0 && length > 0 && vocab_size > first);
    for (size_t index = 0; index < rows; index++) {
        int32_t *row = NULL;
        FT_TRY(add_row(side, (size_t)length, &row, error));
        for (int i = 0; i < length - 1; i++) {
            const uint64_t draw = ft_random(ft_random(key, index), (uint64_t)i);
            row[i] = first + (int32_t)(draw % (uint64_t)(vocab_size - first));
        }
        row[length - 1] = FT_EOS_ID;
    }
    return FT_OK;
}

ft_status ft_dataset_synthetic(size_t rows, int source_length, int target_length, int vocab_size,
                               uint64_t seed, ft_dataset *dataset, ft_error *error) {
    builder sides = begin(dataset);
    ft_status status =
        invent_side(&sides.source, rows, source_length, vocab_size, ft_random(seed, 0), error);
    if (status == FT_OK) {
        status =
            invent_side(&sides.target, rows, target_length, vocab_size, ft_random(seed, 1), error);
    }
    return finish(&sides, status, dataset);
}

void ft_dataset_free(ft_dataset *dataset) {
    free(dataset->source.ids);
    free(dataset->source.offsets);
    free(dataset->target.ids);
    free(dataset->target.offsets);
    free(dataset->text);
    *dataset = (ft_dataset){0};
}

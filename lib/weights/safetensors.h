/* Weights in safetensors files. Tensors are streamed in both directions: nothing is mapped, and
 * memory does not grow with their size. */
#ifndef FT_WEIGHTS_SAFETENSORS_H
#define FT_WEIGHTS_SAFETENSORS_H

#include <stdint.h>

#include "base/files.h"

enum { FT_MAX_TENSOR_RANK = 8 };

/* Row-major. A vector is {1, {length}} and a matrix {2, {rows, columns}}. */
typedef struct {
    int rank;
    int64_t sizes[FT_MAX_TENSOR_RANK];
} ft_shape;

typedef enum { FT_STORED_F32, FT_STORED_F16, FT_STORED_BF16, FT_STORED_OTHER } ft_stored_type;

/* Lives as long as its ft_weights. */
typedef struct {
    char *name;
    ft_shape shape;
    int64_t elements;
    ft_stored_type type;
    const char *type_name;
    size_t file;        /* which shard */
    int64_t begin, end; /* bytes from the start of that file */
} ft_stored_tensor;

typedef struct ft_weights ft_weights;

/* Opens model.safetensors, or the shards that model.safetensors.index.json names, and checks every
 * header against its file. */
ft_status ft_weights_open(const char *folder, ft_weights **weights, ft_error *error);
void ft_weights_close(ft_weights *weights);

const char *ft_weights_folder(const ft_weights *weights);

/* All tensors, sorted by name. */
const ft_stored_tensor *ft_weights_list(const ft_weights *weights, size_t *count);

/* NULL if there is none of that name. */
const ft_stored_tensor *ft_weights_find(const ft_weights *weights, const char *name);

/* Refuses a tensor that is absent, of another shape, or not f32, f16 or bf16. */
ft_status ft_weights_require(const ft_weights *weights, const char *name, ft_shape shape,
                             const ft_stored_tensor **tensor, ft_error *error);

/* Elements [first, first + count) as fp32. Several threads may read at once. */
ft_status ft_weights_read(const ft_weights *weights, const ft_stored_tensor *tensor, int64_t first,
                          int64_t count, float *values, ft_error *error);

/* Writes one file of fp32 tensors, which appears whole or not at all:
 *
 *     create, declare each tensor, append all their elements in that order, commit, free */
typedef struct ft_weights_writer ft_weights_writer;

ft_status ft_weights_writer_create(const char *path, ft_weights_writer **writer, ft_error *error);
ft_status ft_weights_writer_declare(ft_weights_writer *writer, const char *name, ft_shape shape,
                                    ft_error *error);
/* A call may hold part of a tensor, or run on into the next. */
ft_status ft_weights_writer_append(ft_weights_writer *writer, const float *values, int64_t count,
                                   ft_error *error);
ft_status ft_weights_writer_commit(ft_weights_writer *writer, ft_error *error);
/* Without a commit, leaves the destination as it was. Accepts NULL. */
void ft_weights_writer_free(ft_weights_writer *writer);

#endif

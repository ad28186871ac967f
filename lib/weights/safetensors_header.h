/* One safetensors file:
 *
 *     u64 N | N bytes of JSON: {name: {dtype, shape, data_offsets}} | the tensors' bytes
 *
 * Everything is little-endian, and the tensors cover the data exactly. */
#ifndef FT_WEIGHTS_SAFETENSORS_HEADER_H
#define FT_WEIGHTS_SAFETENSORS_HEADER_H

#include "weights/safetensors.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are copied as they are stored");

typedef struct {
    ft_stored_tensor *items;
    size_t count;
} ft_tensor_list;

/* Checks the header against the file and appends its tensors, whose names the caller frees even
 * after a failure. Messages leave the file's name to the caller. */
ft_status ft_safetensors_read_header(int descriptor, size_t file, ft_tensor_list *tensors,
                                     ft_error *error);

/* Exactly `size` bytes. */
ft_status ft_read_at(int descriptor, int64_t offset, size_t size, void *bytes, ft_error *error);

#endif

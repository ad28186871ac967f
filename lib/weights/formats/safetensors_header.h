/* One safetensors file:
 *
 *     u64 N | N bytes of JSON: {name: {dtype, shape, data_offsets}} | the tensors' bytes
 *
 * Everything is little-endian, and the tensors cover the data exactly. */
#ifndef FT_WEIGHTS_FORMATS_SAFETENSORS_HEADER_H
#define FT_WEIGHTS_FORMATS_SAFETENSORS_HEADER_H

#include "weights/formats/weights_file.h"

/* An ft_header_reader. */
ft_status ft_safetensors_read_header(FILE *stream, int64_t file_size, ft_tensor_list *tensors,
                                     ft_error *error);

#endif

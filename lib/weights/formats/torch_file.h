/* One file that torch.save wrote, in either of its forms:
 *
 *     zip      TOP/data.pkl, the state dict; TOP/data/KEY for each storage; TOP/byteorder
 *     legacy   five pickles: a magic number, a version, facts about the machine, the state dict and
 *              the list of storage keys; then for each key, i64 N | N elements */
#ifndef FT_WEIGHTS_FORMATS_TORCH_FILE_H
#define FT_WEIGHTS_FORMATS_TORCH_FILE_H

#include "weights/formats/weights_file.h"

/* An ft_header_reader. */
ft_status ft_torch_read_header(FILE *stream, int64_t size, ft_tensor_list *tensors,
                               ft_error *error);

#endif

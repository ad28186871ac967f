/* What can be learnt of the machine's GPUs without creating a context on any. */
#ifndef FT_KERNELS_CUDA_SURVEY_H
#define FT_KERNELS_CUDA_SURVEY_H

#include "backend.h"

int32_t ft_cuda_count_devices(void);
void ft_cuda_describe(char *text, size_t size);

#endif

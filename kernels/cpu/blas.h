/* OpenBLAS, on the calling thread, with its kernels chosen by what the processor can do. */
#ifndef FT_KERNELS_CPU_BLAS_H
#define FT_KERNELS_CPU_BLAS_H

#include "backend.h"

enum {
    /* OpenBLAS lends each caller a buffer, from a table that may have as few as 50. */
    FT_BLAS_MAX_CALLERS = 48,
    /* The address space of one such buffer. Little of it is ever touched. */
    FT_BLAS_BUFFER_BYTES = 129 << 20,
};

typedef struct ft_blas ft_blas;

/* NULL, with a message, if the library cannot be loaded. */
ft_blas *ft_blas_load(char *message, size_t message_size);
void ft_blas_unload(ft_blas *blas);

/* Dimensions and strides are below 2^31. */
void ft_blas_multiply(const ft_blas *blas, const ft_matmul *op);

#endif

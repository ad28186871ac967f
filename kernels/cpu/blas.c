/* OpenBLAS chooses its kernels as it loads, by model number, and older releases take SSE3 ones on a
 * processor that they do not know. OPENBLAS_CORETYPE overrides the choice but must be set by then,
 * which is why the library is loaded here rather than linked. */
#include "blas.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels.h"

#define CORE_TYPE_VARIABLE "OPENBLAS_CORETYPE"

/* The values that the CBLAS standard gives these. */
enum { ROW_MAJOR = 101, AS_STORED = 111, TRANSPOSED = 112 };

typedef void sgemm_function(int layout, int form_a, int form_b, int m, int n, int k, float alpha,
                            const float *a, int stride_a, const float *b, int stride_b, float beta,
                            float *c, int stride_c);
typedef void set_threads_function(int threads);

struct ft_blas {
    void *library;
    sgemm_function *sgemm;
};

/* NULL leaves the choice to OpenBLAS. */
static const char *core_type(void) {
    if (getenv(CORE_TYPE_VARIABLE) != NULL) {
        return NULL;
    }
    if (ft_cpu_has_avx512()) {
        return "SkylakeX";
    }
    return ft_cpu_has_avx2() ? "Haswell" : NULL;
}

static void *open_library(void) {
    const char *core = core_type();
    if (core != NULL) {
        setenv(CORE_TYPE_VARIABLE, core, 1);
    }
    void *library = dlopen(FT_OPENBLAS_LIBRARY, RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
    if (core != NULL) {
        unsetenv(CORE_TYPE_VARIABLE);
    }
    return library;
}

ft_blas *ft_blas_load(char *message, size_t message_size) {
    ft_blas *blas = calloc(1, sizeof *blas);
    if (blas == NULL) {
        snprintf(message, message_size, "out of host memory");
        return NULL;
    }
    set_threads_function *set_threads = NULL;
    blas->library = open_library();
    if (blas->library != NULL) {
        set_threads = (set_threads_function *)dlsym(blas->library, "openblas_set_num_threads");
    }
    if (set_threads != NULL) {
        blas->sgemm = (sgemm_function *)dlsym(blas->library, "cblas_sgemm");
    }
    if (blas->sgemm == NULL) {
        snprintf(message, message_size,
                 "cannot load OpenBLAS (%s); install the package libopenblas0-serial", dlerror());
        ft_blas_unload(blas);
        return NULL;
    }
    set_threads(1); /* for a system that has only a threaded build */
    return blas;
}

void ft_blas_unload(ft_blas *blas) {
    if (blas != NULL && blas->library != NULL) {
        dlclose(blas->library);
    }
    free(blas);
}

void ft_blas_multiply(const ft_blas *blas, const ft_matmul *op) {
    const int64_t depth = op->transpose_a ? op->a.rows : op->a.columns;
    blas->sgemm(ROW_MAJOR, op->transpose_a ? TRANSPOSED : AS_STORED,
                op->transpose_b ? TRANSPOSED : AS_STORED, (int)op->c.rows, (int)op->c.columns,
                (int)depth, op->alpha, op->a.data, (int)op->a.stride, op->b.data, (int)op->b.stride,
                op->accumulate ? 1.0F : 0.0F, op->c.data, (int)op->c.stride);
}

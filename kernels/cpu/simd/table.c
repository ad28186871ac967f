#include "simd.h"

const ft_cpu_kernels KERNEL(kernels) = {
    .name = INSTRUCTION_SET,
    .lanes = LANES,
    .embed = KERNEL(embed),
    .embed_backward = KERNEL(embed_backward),
    .norm = KERNEL(norm),
    .norm_backward = KERNEL(norm_backward),
    .activation = KERNEL(activation),
    .activation_backward = KERNEL(activation_backward),
    .cast = KERNEL(cast),
    .blend = KERNEL(blend),
    .attention = KERNEL(attention),
    .attention_backward = KERNEL(attention_backward),
    .cross_entropy = KERNEL(cross_entropy),
    .sum_squares = KERNEL(sum_squares),
    .adamw = KERNEL(adamw),
    .adafactor = KERNEL(adafactor),
    .cached_attention = KERNEL(cached_attention),
    .top_tokens = KERNEL(top_tokens),
    .thin_matmul = KERNEL(thin_matmul),
    .measure_peak = KERNEL(measure_peak),
};

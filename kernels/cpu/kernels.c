#include "kernels.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __x86_64__
#define SUPPORTS(feature) __builtin_cpu_supports(feature)
#define X86_KERNELS(kernels) (&(kernels))
#else
#define SUPPORTS(feature) false
#define X86_KERNELS(kernels) NULL
#endif

bool ft_cpu_has_avx2(void) {
    return SUPPORTS("avx2") && SUPPORTS("fma");
}

bool ft_cpu_has_avx512(void) {
    return ft_cpu_has_avx2() && SUPPORTS("avx512f") && SUPPORTS("avx512dq") &&
           SUPPORTS("avx512bw") && SUPPORTS("avx512vl");
}

const ft_cpu_kernels *ft_cpu_choose_kernels(char *message, size_t message_size) {
    const struct {
        const char *setting;
        bool runs_here;
        const ft_cpu_kernels *kernels;
    } choices[] = {
        {"avx512", ft_cpu_has_avx512(), X86_KERNELS(ft_avx512_kernels)},
        {"avx2", ft_cpu_has_avx2(), X86_KERNELS(ft_avx2_kernels)},
        {"portable", true, &ft_portable_kernels},
    };
    const char *setting = getenv("FT_CPU_KERNELS");
    const bool automatic = setting == NULL || *setting == '\0';
    const char *problem = "is none of portable, avx2 and avx512";
    for (size_t i = 0; i < sizeof choices / sizeof *choices; i++) {
        if (automatic || strcmp(setting, choices[i].setting) == 0) {
            if (choices[i].runs_here) {
                return choices[i].kernels;
            }
            problem = "needs instructions that this processor lacks";
        }
    }
    snprintf(message, message_size, "FT_CPU_KERNELS=%s %s; unset it to get the best that runs here",
             automatic ? "" : setting, problem);
    return NULL;
}

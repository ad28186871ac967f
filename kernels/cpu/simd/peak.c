/* The most arithmetic that the threads can do: multiply-adds that touch no memory. */
#include "simd.h"

enum {
    CHAINS = 12, /* more than the latency times the units of any processor, and few enough to fit */
    STEPS = 20000,
    TASKS_PER_THREAD = 256, /* short ones, so that all threads finish together */
    ROUNDS = 20,
};

static void run_chains(void *context, int64_t index, int32_t thread) {
    (void)context, (void)thread;
    const floats factor = splat(0.5F), term = splat((float)index);
    floats chains[CHAINS];
    UNROLLED for (int i = 0; i < CHAINS; i++) {
        chains[i] = __builtin_convertvector(lane_numbers() + LANES * i, floats);
    }
    for (int step = 0; step < STEPS; step++) {
        UNROLLED for (int i = 0; i < CHAINS; i++) {
            chains[i] = multiply_add(chains[i], factor, term);
        }
    }
    UNROLLED for (int i = 0; i < CHAINS; i++) {
        const volatile floats kept = chains[i];
        (void)kept;
    }
}

double KERNEL(measure_peak)(const ft_cpu *cpu) {
    const int64_t tasks = (int64_t)cpu->threads * TASKS_PER_THREAD;
    int64_t shortest = INT64_MAX;
    for (int round = 0; round < ROUNDS; round++) {
        const int64_t started = ft_nanoseconds();
        ft_pool_run(cpu->pool, tasks, run_chains, NULL);
        shortest = smaller(shortest, ft_nanoseconds() - started);
    }
    return 2e9 * (double)tasks * STEPS * CHAINS * LANES / (double)shortest;
}

/* The most arithmetic that the threads can do: multiply-adds that touch no memory. */
#include "simd.h"

enum {
    CHAINS = 12, /* more than the latency times the units of any processor, and few enough to fit */
    STEPS = 10000, /* in a task: few, so that all threads finish together */
    ROUND_NANOSECONDS = 10 * 1000 * 1000,
    TOTAL_NANOSECONDS = 25 * ROUND_NANOSECONDS,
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

/* The best round counts. Rounds grow until starting the threads is lost in them. */
double KERNEL(measure_peak)(const ft_cpu *cpu) {
    double best = 0;
    for (int64_t tasks = cpu->threads, spent = 0; spent < TOTAL_NANOSECONDS;) {
        const int64_t started = ft_nanoseconds();
        ft_pool_run(cpu->pool, tasks, run_chains, NULL);
        const int64_t elapsed = ft_nanoseconds() - started;
        /* A coarse clock could make a short round look fast. */
        if (elapsed < ROUND_NANOSECONDS) {
            tasks *= 2;
        } else {
            best = fmax(best, 2e9 * (double)tasks * STEPS * CHAINS * LANES / (double)elapsed);
            spent += elapsed;
        }
    }
    return best;
}

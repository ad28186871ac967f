#include <float.h>
#include <stdatomic.h>
#include <unistd.h>

#include "cpu/pool.h"
#include "support/test.h"

enum { THREADS = 5, MAX_TASKS = 40 };

typedef struct {
    int runs[MAX_TASKS];
    atomic_int busy[THREADS];
    atomic_int clashes;
    bool slow;
} tally;

static void count_run(void *context, int64_t index, int32_t thread) {
    tally *counts = context;
    counts->clashes += counts->busy[thread]++;
    if (counts->slow) {
        usleep(1000);
    }
    counts->runs[index]++;
    counts->busy[thread]--;
}

/* The slow rounds and the pauses send the caller and the workers to sleep. */
static void every_task_runs_once(void) {
    ft_pool *pool = ft_pool_start(THREADS);
    REQUIRE(pool != NULL);
    int wrong = 0;
    for (int round = 0; round < 5000; round++) {
        tally counts = {.slow = round % 251 == 0};
        const int tasks = round % MAX_TASKS;
        ft_pool_run(pool, tasks, count_run, &counts);
        for (int i = 0; i < MAX_TASKS; i++) {
            wrong += counts.runs[i] != (i < tasks);
        }
        wrong += counts.clashes;
        if (round % 499 == 0) {
            usleep(1000);
        }
    }
    CU_ASSERT_EQUAL(wrong, 0);
    ft_pool_stop(pool);
}

static void record_part(void *context, ft_part part) {
    ((ft_part *)context)[part.index] = part;
}

static void parts_tile_the_range(void) {
    static const int64_t shapes[][2] = {
        {0, 8}, {1, 1 << 30}, {3, 1 << 20}, {1000, 7}, {99991, 512}};
    ft_pool *pool = ft_pool_start(THREADS);
    REQUIRE(pool != NULL);
    for (size_t i = 0; i < FT_COUNT(shapes); i++) {
        ft_part parts[FT_MAX_PARTS] = {0};
        const int32_t count =
            ft_pool_run_parts(pool, shapes[i][0], shapes[i][1], record_part, parts);
        int64_t covered = 0;
        for (int32_t part = 0; part < count; part++) {
            CU_ASSERT(parts[part].begin == covered && parts[part].end > covered);
            covered = parts[part].end;
        }
        CU_ASSERT_EQUAL(covered, shapes[i][0]);
    }
    ft_pool_stop(pool);
}

static bool denormals_survive(void) {
    volatile float least = FLT_MIN;
    volatile float half = least / 2;
    return half > 0;
}

static void count_survivors(void *context, int64_t index, int32_t thread) {
    (void)index;
    (void)thread;
    usleep(100);
    *(atomic_int *)context += denormals_survive();
}

static void denormals_are_flushed_only_in_tasks(void) {
#if defined(__x86_64__) || defined(__aarch64__)
    ft_pool *pool = ft_pool_start(THREADS);
    REQUIRE(pool != NULL);
    atomic_int survivors = 0;
    ft_pool_run(pool, MAX_TASKS, count_survivors, &survivors);
    CU_ASSERT_EQUAL(survivors, 0);
    CU_ASSERT(denormals_survive());
    ft_pool_stop(pool);
#else
    (void)count_survivors;
    skip_test("denormals are flushed only on x86-64 and AArch64");
#endif
}

TEST_MAIN(TEST(every_task_runs_once), TEST(parts_tile_the_range),
          TEST(denormals_are_flushed_only_in_tasks))

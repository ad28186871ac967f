#include "pool.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>

#include "arithmetic.h"
#include "processor.h"

enum {
    SPIN_NANOSECONDS = 200 * 1000, /* bridges the gap between two operations */
    STACK_BYTES = 1 << 20,
    PART_ELEMENTS = 1 << 15,
};

typedef struct {
    ft_pool *pool;
    int32_t index;
    pthread_t thread;
} worker;

struct ft_pool {
    /* The run. It cannot end while a task is claimed, so whoever holds one may read these. */
    ft_task *task;
    void *context;
    int64_t count;

    _Atomic int64_t unclaimed, unfinished;
    atomic_bool stopping;
    pthread_mutex_t lock;
    pthread_cond_t work_arrived, work_finished;
    int32_t worker_count;
    worker workers[];
};

int64_t ft_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void wait_until(ft_pool *pool, bool (*holds)(ft_pool *), pthread_cond_t *changed) {
    const int64_t deadline = ft_nanoseconds() + SPIN_NANOSECONDS;
    do {
        if (holds(pool)) {
            return;
        }
        pause_briefly();
    } while (ft_nanoseconds() < deadline);

    pthread_mutex_lock(&pool->lock);
    while (!holds(pool)) {
        pthread_cond_wait(changed, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
}

static void announce(ft_pool *pool, pthread_cond_t *changed) {
    /* Once the lock has been ours, a waiter is either asleep or yet to test its condition. */
    pthread_mutex_lock(&pool->lock);
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(changed);
}

static bool has_work_or_stops(ft_pool *pool) {
    return pool->unclaimed > 0 || pool->stopping;
}

static bool has_finished(ft_pool *pool) {
    return pool->unfinished == 0;
}

static void run_unclaimed_tasks(ft_pool *pool, int32_t thread) {
    for (int64_t left = pool->unclaimed; left > 0; left = pool->unclaimed) {
        if (atomic_compare_exchange_weak(&pool->unclaimed, &left, left - 1)) {
            pool->task(pool->context, pool->count - left, thread);
            if (--pool->unfinished == 0) {
                announce(pool, &pool->work_finished);
            }
        }
    }
}

static void *serve(void *argument) {
    const worker *self = argument;
    ft_pool *pool = self->pool;
    set_float_control(get_float_control() | FLUSH_DENORMALS);
    while (!pool->stopping) {
        run_unclaimed_tasks(pool, self->index);
        wait_until(pool, has_work_or_stops, &pool->work_arrived);
    }
    return NULL;
}

/* Returns 0 or an error number. Workers block all signals, which leaves them to the program. */
static int start_workers(ft_pool *pool, int32_t count) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);

    int failure = 0;
    while (failure == 0 && pool->worker_count < count) {
        worker *next = &pool->workers[pool->worker_count];
        *next = (worker){.pool = pool, .index = pool->worker_count + 1};
        failure = pthread_create(&next->thread, &attributes, serve, next);
        pool->worker_count += failure == 0;
    }

    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    return failure;
}

ft_pool *ft_pool_start(int32_t threads) {
    ft_pool *pool = calloc(1, sizeof(ft_pool) + (size_t)threads * sizeof(worker));
    if (pool == NULL) {
        return NULL;
    }
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->work_arrived, NULL);
    pthread_cond_init(&pool->work_finished, NULL);
    const int failure = start_workers(pool, threads - 1);
    if (failure != 0) {
        ft_pool_stop(pool);
        errno = failure;
        return NULL;
    }
    return pool;
}

void ft_pool_stop(ft_pool *pool) {
    if (pool == NULL) {
        return;
    }
    pool->stopping = true;
    announce(pool, &pool->work_arrived);
    for (int32_t i = 0; i < pool->worker_count; i++) {
        pthread_join(pool->workers[i].thread, NULL);
    }
    pthread_cond_destroy(&pool->work_finished);
    pthread_cond_destroy(&pool->work_arrived);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

void ft_pool_run(ft_pool *pool, int64_t count, ft_task *task, void *context) {
    const uint64_t callers_control = get_float_control();
    set_float_control(callers_control | FLUSH_DENORMALS);
    if (count == 1) {
        task(context, 0, 0);
    } else if (count > 1) {
        pool->task = task;
        pool->context = context;
        pool->count = count;
        pool->unfinished = count;
        pool->unclaimed = count;
        announce(pool, &pool->work_arrived);
        run_unclaimed_tasks(pool, 0);
        wait_until(pool, has_finished, &pool->work_finished);
    }
    set_float_control(callers_control);
}

typedef struct {
    int64_t rows, parts;
    ft_part_task *task;
    void *context;
} partition;

static void run_part(void *context, int64_t index, int32_t thread) {
    (void)thread;
    const partition *cut = context;
    const ft_part part = {.index = (int32_t)index,
                          .begin = cut->rows * index / cut->parts,
                          .end = cut->rows * (index + 1) / cut->parts};
    cut->task(cut->context, part);
}

int32_t ft_pool_run_parts(ft_pool *pool, int64_t rows, int64_t width, ft_part_task *task,
                          void *context) {
    const int64_t parts = ft_min(rows, clamp(rows * width / PART_ELEMENTS, 1, FT_MAX_PARTS));
    ft_pool_run(pool, parts, run_part, &(partition){rows, parts, task, context});
    return (int32_t)parts;
}

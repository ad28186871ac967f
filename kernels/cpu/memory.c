#include "memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "arithmetic.h"
#include "system.h"

enum {
    ALIGNMENT = 256,
    PAGE_BYTES = 4096, /* the smallest in use */
    HUGE_PAGE_BYTES = 2 << 20,
    /* From this size up, malloc gives a block a mapping of its own. */
    MAPPED_BYTES = 32 << 20,
    /* Below this size, asking the system for its room costs more than the block. */
    CHECKED_BYTES = 1 << 20,
    /* Work is shared out in units of this many bytes. */
    CHUNK_BYTES = 256 << 10,
};

typedef struct {
    char *to;
    const char *from;
    uint8_t byte;
    size_t bytes;
} bulk_write;

static size_t begin_of(ft_part part) {
    return (size_t)part.begin * CHUNK_BYTES;
}

static size_t length_of(const bulk_write *job, ft_part part) {
    return (size_t)ft_min(part.end * CHUNK_BYTES, (int64_t)job->bytes) - begin_of(part);
}

static void run_write(ft_pool *pool, ft_part_task *task, bulk_write job) {
    ft_pool_run_parts(pool, ft_ceil_divide((int64_t)job.bytes, CHUNK_BYTES), CHUNK_BYTES, task,
                      &job);
}

static void touch_part(void *context, ft_part part) {
    const bulk_write *job = context;
    volatile char *begin = job->to + begin_of(part);
    const size_t length = length_of(job, part);
    for (size_t offset = 0; offset < length; offset += PAGE_BYTES) {
        begin[offset] = 0;
    }
    begin[length - 1] = 0;
}

static void copy_part(void *context, ft_part part) {
    const bulk_write *job = context;
    memcpy(job->to + begin_of(part), job->from + begin_of(part), length_of(job, part));
}

static void fill_part(void *context, ft_part part) {
    const bulk_write *job = context;
    memset(job->to + begin_of(part), job->byte, length_of(job, part));
}

void *ft_cpu_allocate(ft_pool *pool, size_t bytes) {
    /* Linux grants more than it has, and kills the process that touches it. */
    if (bytes >= CHECKED_BYTES && bytes > ft_system_memory("").free_bytes) {
        return NULL;
    }
    const bool mapped = bytes >= MAPPED_BYTES;
    void *block = NULL;
    if (posix_memalign(&block, mapped ? HUGE_PAGE_BYTES : ALIGNMENT, bytes > 0 ? bytes : 1) != 0) {
        return NULL;
    }
    if (mapped) {
        /* Only advice: where it is refused, small pages serve. */
        madvise(block, bytes - bytes % HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    }
    run_write(pool, touch_part, (bulk_write){.to = block, .bytes = bytes});
    return block;
}

void ft_cpu_copy(ft_pool *pool, void *to, const void *from, size_t bytes) {
    run_write(pool, copy_part, (bulk_write){.to = to, .from = from, .bytes = bytes});
}

void ft_cpu_fill(ft_pool *pool, void *to, uint8_t byte, size_t bytes) {
    run_write(pool, fill_part, (bulk_write){.to = to, .byte = byte, .bytes = bytes});
}

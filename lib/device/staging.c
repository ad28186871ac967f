#include "device/staging.h"

#include "base/units.h"

enum { ALIGNMENT = 16 };

ft_status ft_staging_create(ft_staging *staging, const ft_runtime *runtime, size_t capacity,
                            ft_error *error) {
    *staging = (ft_staging){runtime, FT_CALL(runtime, allocate_pinned, capacity), capacity, 0};
    if (staging->block == NULL) {
        return FT_FAIL(error, FT_FAILED,
                       "cannot pin %s of host memory; free some, or raise `ulimit -l`",
                       ft_bytes_label(capacity).text);
    }
    return FT_OK;
}

void ft_staging_destroy(ft_staging *staging) {
    if (staging->block != NULL) {
        FT_CALL(staging->runtime, release_pinned, staging->block);
    }
    *staging = (ft_staging){0};
}

ft_status ft_staging_wait(ft_staging *staging, ft_error *error) {
    staging->used = 0;
    return ft_runtime_wait(staging->runtime, error);
}

ft_status ft_staging_take(ft_staging *staging, size_t bytes, void **space, ft_error *error) {
    FT_ASSERT(bytes <= staging->capacity);
    if (staging->used + bytes > staging->capacity) {
        FT_TRY(ft_staging_wait(staging, error));
    }
    *space = staging->block + staging->used;
    staging->used += (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return FT_OK;
}

ft_status ft_staging_download(ft_staging *staging, const void *from, size_t bytes, void **copy,
                              ft_error *error) {
    /* The stream has sent whatever lay here by the time that it gets to this copy. */
    FT_ASSERT(bytes <= staging->capacity);
    *copy = staging->block;
    FT_CALL(staging->runtime, copy, FT_STREAM_COMPUTE, FT_DEVICE_TO_HOST, *copy, from, bytes);
    return ft_staging_wait(staging, error);
}

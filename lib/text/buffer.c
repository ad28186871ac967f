#include "text/buffer.h"

#include <stdlib.h>
#include <string.h>

void *ft_grow(void *items, size_t *capacity, size_t needed, size_t item_size) {
    if (items != NULL && needed <= *capacity) {
        return items;
    }
    const size_t doubled = *capacity < 32 ? 64 : 2 * *capacity;
    const size_t wanted = needed > doubled ? needed : doubled;
    void *grown = reallocarray(items, wanted, item_size);
    if (grown != NULL) {
        *capacity = wanted;
    }
    return grown;
}

ft_status ft_buffer_append(ft_buffer *buffer, const void *bytes, size_t size, ft_error *error) {
    char *grown = ft_grow(buffer->bytes, &buffer->capacity, buffer->size + size + 1, 1);
    if (grown == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    buffer->bytes = grown;
    if (size > 0) {
        memcpy(grown + buffer->size, bytes, size);
    }
    buffer->size += size;
    grown[buffer->size] = '\0';
    return FT_OK;
}

ft_status ft_ids_reserve(ft_ids *ids, size_t extra, ft_error *error) {
    int32_t *grown = ft_grow(ids->ids, &ids->capacity, ids->count + extra, sizeof *grown);
    if (grown == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    ids->ids = grown;
    return FT_OK;
}

ft_status ft_ids_append(ft_ids *ids, int32_t id, ft_error *error) {
    FT_TRY(ft_ids_reserve(ids, 1, error));
    ids->ids[ids->count++] = id;
    return FT_OK;
}

/* Arrays that grow by doubling. */
#ifndef FT_TEXT_BUFFER_H
#define FT_TEXT_BUFFER_H

#include "text/tokenizer/tokenizer.h"

/* Start from {0}; free `bytes` at the end. After any append, a NUL follows the last byte. */
typedef struct {
    char *bytes;
    size_t size, capacity;
} ft_buffer;

/* Returns `items` with room for `needed` of them, or NULL, leaving `items` as it was. */
void *ft_grow(void *items, size_t *capacity, size_t needed, size_t item_size);

ft_status ft_buffer_append(ft_buffer *buffer, const void *bytes, size_t size, ft_error *error);

/* Makes room for `extra` more ids. */
ft_status ft_ids_reserve(ft_ids *ids, size_t extra, ft_error *error);
ft_status ft_ids_append(ft_ids *ids, int32_t id, ft_error *error);

#endif

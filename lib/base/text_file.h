/* A text file as people have it, read as UTF-8: plain or gzipped, in UTF-8, UTF-16 or UTF-32, with
 * or without a byte-order mark. Pipes work too. Whether UTF-8 is valid is for the reader to check,
 * which knows the line. */
#ifndef FT_BASE_TEXT_FILE_H
#define FT_BASE_TEXT_FILE_H

#include "base/error.h"

enum { FT_TEXT_HEAD_BYTES = 64 << 10 };

/* A stream of UTF-8 that the caller opens and closes needs only the first two members. */
typedef struct {
    const char *path;
    FILE *stream;
    /* The start of the text, to tell its layout by. Valid until the stream is read. */
    const char *head;
    size_t head_size;
    struct ft_text_decoder *decoder;
} ft_text_file;

/* Close it even after a failure. */
ft_status ft_text_file_open(ft_text_file *file, const char *path, ft_error *error);
void ft_text_file_close(ft_text_file *file);

/* After the stream has given EOF: FT_OK if the text has ended, and otherwise why it broke off. */
ft_status ft_text_file_ending(const ft_text_file *file, ft_error *error);

/* Refuses what, by its first bytes, is not UTF-8 text. */
ft_status ft_check_text_start(const char *path, const char *start, size_t size, ft_error *error);

/* As ft_read_file. */
ft_status ft_read_text(const char *path, size_t size_limit, char **text, size_t *size,
                       ft_error *error);

#endif

#include "text/readers/lines.h"

#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "text/utf8.h"

ft_status ft_lines_open(ft_lines *lines, const char *path, ft_error *error) {
    *lines = (ft_lines){0};
    return ft_text_file_open(&lines->file, path, error);
}

void ft_lines_close(ft_lines *lines) {
    ft_text_file_close(&lines->file);
    free(lines->line.bytes);
}

/* The line ending that starts with `byte`, or NULL. */
static const char *take_ending(const ft_lines *lines, int byte) {
    if (byte != '\r') {
        return byte == '\n' ? "\n" : byte == EOF ? "" : NULL;
    }
    const int next = getc_unlocked(lines->file.stream);
    if (next == '\n') {
        return "\r\n";
    }
    ungetc(next, lines->file.stream);
    return lines->keeps_lone_cr ? NULL : "\r";
}

static ft_status read_line(ft_lines *lines, ft_error *error) {
    FILE *stream = lines->file.stream;
    for (lines->ending = NULL; lines->ending == NULL;) {
        char chunk[4096];
        size_t used = 0;
        while (used < sizeof chunk) {
            const int byte = getc_unlocked(stream);
            if (byte <= '\r' && (lines->ending = take_ending(lines, byte)) != NULL) {
                break;
            }
            chunk[used++] = (char)byte;
        }
        FT_TRY(ft_buffer_append(&lines->line, chunk, used, error));
        if (lines->line.size > FT_MAX_ROW_BYTES) {
            return FT_FAIL(error, FT_BAD_INPUT,
                           "%s, line %ld: longer than the limit of %s; put each row on a line of "
                           "its own",
                           lines->file.path, lines->number, ft_bytes_label(FT_MAX_ROW_BYTES).text);
        }
    }
    return *lines->ending == '\0' ? ft_text_file_ending(&lines->file, error) : FT_OK;
}

ft_status ft_lines_next(ft_lines *lines, bool *found, ft_error *error) {
    ft_buffer *line = &lines->line;
    line->size = 0;
    lines->number++;
    FT_TRY(read_line(lines, error));
    *found = line->size > 0 || *lines->ending != '\0';
    if (lines->number == 1 && lines->file.decoder == NULL) {
        FT_TRY(ft_check_text_start(lines->file.path, line->bytes, line->size, error));
    }
    if (strncmp(line->bytes, "\xef\xbb\xbf", 3) == 0) { /* on any line: files get concatenated */
        line->size -= 3;
        memmove(line->bytes, line->bytes + 3, line->size + 1);
    }
    const size_t valid = ft_utf8_valid_prefix(line->bytes, line->size);
    if (valid != line->size) {
        return FT_FAIL(error, FT_BAD_INPUT,
                       "%s, line %ld: byte %zu (0x%02x) is not valid UTF-8; save the file as UTF-8",
                       lines->file.path, lines->number, valid + 1,
                       (unsigned char)line->bytes[valid]);
    }
    return FT_OK;
}

void ft_write_escaped_line(const char *text, FILE *stream) {
    for (; *text != '\0'; text++) {
        const char *escape = *text == '\n'   ? "\\n"
                             : *text == '\r' ? "\\r"
                             : *text == '\\' ? "\\\\"
                                             : NULL;
        if (escape != NULL) {
            fputs(escape, stream);
        } else {
            fputc(*text, stream);
        }
    }
    fputc('\n', stream);
}

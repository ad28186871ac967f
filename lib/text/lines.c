#include "text/lines.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/units.h"
#include "text/utf8.h"

#define MAX_LINE_BYTES (64 * FT_MIB)

ft_status ft_lines_open(ft_lines *lines, const char *path, ft_error *error) {
    *lines = (ft_lines){.path = path};
    return ft_open_input(path, &lines->file, error);
}

void ft_lines_close(ft_lines *lines) {
    if (lines->file != NULL) {
        fclose(lines->file);
    }
    free(lines->line.bytes);
}

static bool starts_with(const ft_buffer *line, const char *prefix) {
    return strncmp(line->bytes, prefix, strlen(prefix)) == 0;
}

/* Tells from the first line what the file is, if it is not UTF-8 text. */
static ft_status check_signature(const ft_lines *lines, ft_error *error) {
#define WIDE "UTF-16 or UTF-32 text; save it as UTF-8"
#define COMPRESSED "compressed; unpack it first"
    static const struct {
        const char *signature, *verdict;
    } kinds[] = {
        {"\xff\xfe", WIDE},
        {"\xfe\xff", WIDE},
        {"\x1f\x8b", COMPRESSED},
        {"\x28\xb5\x2f\xfd", COMPRESSED},
        {"\xfd\x37zXZ", COMPRESSED},
        {"PK\x03\x04", "a zip archive or a spreadsheet; export its rows as JSON Lines"},
        {"PAR1\x15", "a Parquet file; export its rows as JSON Lines"},
    };
    const ft_buffer *line = &lines->line;
    const bool starts_wide =
        line->size >= 2 && (line->bytes[0] == '\0') != (line->bytes[1] == '\0');
    const char *verdict = starts_wide ? WIDE : NULL;
    for (size_t i = 0; i < FT_COUNT(kinds); i++) {
        verdict = starts_with(line, kinds[i].signature) ? kinds[i].verdict : verdict;
    }
    return verdict == NULL ? FT_OK : FT_FAIL(error, FT_BAD_INPUT, "%s is %s", lines->path, verdict);
}

static bool ends_line(const ft_lines *lines, int byte) {
    if (byte != '\r') {
        return byte == '\n';
    }
    const int next = getc_unlocked(lines->file);
    if (next != '\n') {
        ungetc(next, lines->file);
    }
    return next == '\n' || !lines->keeps_lone_cr;
}

static ft_status read_line(ft_lines *lines, bool *found, ft_error *error) {
    char chunk[4096];
    size_t used = 0;
    int byte = 0;
    while ((byte = getc_unlocked(lines->file)) != EOF && !ends_line(lines, byte)) {
        chunk[used++] = (char)byte;
        if (used < sizeof chunk) {
            continue;
        }
        FT_TRY(ft_buffer_append(&lines->line, chunk, used, error));
        used = 0;
        if (lines->line.size > MAX_LINE_BYTES) {
            return FT_FAIL(error, FT_BAD_INPUT,
                           "%s, line %ld: longer than the limit of %s; put each row on a line of "
                           "its own",
                           lines->path, lines->number, ft_bytes_label(MAX_LINE_BYTES).text);
        }
    }
    if (ferror(lines->file)) {
        return FT_FAIL(error, FT_FAILED, "cannot read %s: %s", lines->path, strerror(errno));
    }
    *found = byte != EOF || lines->line.size + used > 0;
    return ft_buffer_append(&lines->line, chunk, used, error);
}

ft_status ft_lines_next(ft_lines *lines, bool *found, ft_error *error) {
    ft_buffer *line = &lines->line;
    line->size = 0;
    lines->number++;
    FT_TRY(read_line(lines, found, error));
    if (lines->number == 1) {
        FT_TRY(check_signature(lines, error));
    }
    if (starts_with(line, "\xef\xbb\xbf")) { /* on any line, since files get concatenated */
        line->size -= 3;
        memmove(line->bytes, line->bytes + 3, line->size + 1);
    }
    const size_t valid = ft_utf8_valid_prefix(line->bytes, line->size);
    if (valid != line->size) {
        return FT_FAIL(error, FT_BAD_INPUT,
                       "%s, line %ld: byte %zu (0x%02x) is not valid UTF-8; save the file as UTF-8",
                       lines->path, lines->number, valid + 1, (unsigned char)line->bytes[valid]);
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

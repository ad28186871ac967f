#include "text/readers/records.h"

#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "text/utf8.h"

#define QUOTE_REMEDY                                                                               \
    "write a quote inside a quoted cell twice, or set quoted_cells to false if all quotes in the " \
    "file are plain text"

/* Adds to the text the cell that opens at line[*at], over as many lines as it takes, and moves *at
 * past its closing quote. */
static ft_status take_quoted(ft_records *self, size_t *at, ft_error *error) {
    ft_lines *lines = &self->lines;
    const ft_buffer *line = &lines->line;
    const long opened = lines->number;
    ++*at;
    for (bool found = true; found && self->text.size <= FT_MAX_ROW_BYTES;) {
        const char *rest = line->bytes + *at;
        const char *quote = memchr(rest, '"', line->size - *at);
        if (quote == NULL) {
            FT_TRY(ft_buffer_append(&self->text, rest, line->size - *at, error));
            FT_TRY(ft_buffer_append(&self->text, lines->ending, strlen(lines->ending), error));
            FT_TRY(ft_lines_next(lines, &found, error));
            *at = 0;
            continue;
        }
        const bool is_doubled = quote[1] == '"';
        FT_TRY(ft_buffer_append(&self->text, rest, (size_t)(quote - rest) + is_doubled, error));
        *at = (size_t)(quote - line->bytes) + 1 + is_doubled;
        if (is_doubled) {
            continue;
        }
        *at += strspn(line->bytes + *at, " ");
        if (*at == line->size || line->bytes[*at] == self->dialect.separator) {
            return FT_OK;
        }
        return FT_FAIL(error, FT_BAD_INPUT,
                       "%s, line %ld: column %zu starts with a quote, but text follows the closing "
                       "one on line %ld; " QUOTE_REMEDY,
                       lines->file.path, opened, self->count, lines->number);
    }
    return FT_FAIL(
        error, FT_BAD_INPUT,
        "%s, line %ld: the quote that starts column %zu is not closed %s%s; " QUOTE_REMEDY,
        lines->file.path, opened, self->count,
        self->text.size > FT_MAX_ROW_BYTES ? "within a row's limit of " : "in the file",
        self->text.size > FT_MAX_ROW_BYTES ? ft_bytes_label(FT_MAX_ROW_BYTES).text : "");
}

/* Moves *at to the separator after the cell, or to the end of the line. */
static ft_status take_cell(ft_records *self, size_t *at, ft_error *error) {
    const ft_buffer *line = &self->lines.line;
    if (self->count == FT_MAX_COLUMNS) {
        return FT_FAIL(error, FT_BAD_INPUT,
                       "%s, line %ld: more than the limit of %d columns; put each row on a line of "
                       "its own",
                       self->lines.file.path, self->line, FT_MAX_COLUMNS);
    }
    size_t *starts = ft_grow(self->starts, &self->start_capacity, self->count + 1, sizeof *starts);
    if (starts == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    self->starts = starts;
    *at += self->dialect.skips_spaces && self->count > 0 ? strspn(line->bytes + *at, " ") : 0;
    starts[self->count++] = self->text.size;
    const char *start = line->bytes + *at;
    if (*start == '"' && !self->dialect.quotes_are_text) {
        FT_TRY(take_quoted(self, at, error));
    } else {
        const char *end = memchr(start, self->dialect.separator, line->size - *at);
        const size_t size = end != NULL ? (size_t)(end - start) : line->size - *at;
        FT_TRY(ft_buffer_append(&self->text, start, size, error));
        *at += size;
    }
    return ft_buffer_append(&self->text, "", 1, error);
}

/* Once the text can no longer move. */
static ft_status point_at_cells(ft_records *self, ft_error *error) {
    const char **cells = ft_grow(self->cells, &self->cell_capacity, self->count + 1, sizeof *cells);
    if (cells == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    self->cells = cells;
    for (size_t i = 0; i <= self->count; i++) {
        cells[i] = self->text.bytes + (i < self->count ? self->starts[i] : self->text.size);
    }
    for (size_t i = 0; i < self->count; i++) {
        const ft_cell cell = ft_record_cell(self, i);
        if (ft_utf8_run(cell.text, cell.size, true) < cell.size) {
            self->filled++;
            self->width = i + 1;
        }
    }
    return FT_OK;
}

ft_status ft_records_next(ft_records *records, ft_error *error) {
    do {
        records->count = records->width = records->filled = records->text.size = 0;
        bool found = false;
        FT_TRY(ft_lines_next(&records->lines, &found, error));
        if (!found) {
            return FT_OK;
        }
        records->line = records->lines.number;
        for (size_t at = 0; at <= records->lines.line.size; at++) {
            FT_TRY(take_cell(records, &at, error));
        }
        FT_TRY(point_at_cells(records, error));
    } while (records->filled == 0);
    return FT_OK;
}

void ft_records_close(ft_records *records) {
    ft_lines_close(&records->lines);
    free(records->text.bytes);
    free(records->starts);
    free(records->cells);
}

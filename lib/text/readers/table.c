/* CSV and TSV. Every cell is text. */
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "text/readers/rows.h"
#include "text/readers/table_layout.h"
#include "text/utf8.h"

typedef struct {
    ft_row_sink *sink;
    ft_records row;
    long first_line;
    size_t width;                  /* that rows should have */
    size_t columns[FT_ROLE_COUNT]; /* may be FT_NO_COLUMN */
    char *names[FT_ROLE_COUNT];    /* NULL without a header */
    bool warned_of_short_row, warned_of_long_quote, warned_of_header;
} table;

typedef struct {
    char text[96];
} column_label;

static column_label label_of(const table *self, ft_column_role role) {
    column_label label = {""};
    ft_append(label.text, sizeof label.text, "column %zu", self->columns[role] + 1);
    if (self->names[role] != NULL) {
        ft_append(label.text, sizeof label.text, " (\"%.60s\")", self->names[role]);
    }
    return label;
}

/* ---- The first row --------------------------------------------------------------------------- */

/* FT_NO_COLUMN unless the option is a number from 1. */
static size_t numbered_column(const char *option) {
    const bool is_number = ft_is_given(option) && option[strspn(option, "0123456789")] == '\0';
    const size_t number = is_number ? strtoul(option, NULL, 10) : 0;
    return number > 0 && number <= FT_MAX_COLUMNS ? number - 1 : FT_NO_COLUMN;
}

/* pandas calls unnamed columns 0, 1 and so on, after a nameless one for its index. */
static bool is_numbered_header(const ft_records *row) {
    const size_t first = row->cells[0][0] == '\0';
    return row->count > first + 1 && strcmp(row->cells[first], "0") == 0 &&
           strcmp(row->cells[first + 1], "1") == 0;
}

/* Whether a cell is too long, or has too many words, to be a name. */
static bool is_sentence(ft_cell cell) {
    enum { LONGEST_NAME = 60, MOST_WORDS = 4 };
    size_t words = 0;
    for (size_t at = ft_utf8_run(cell.text, cell.size, true); at < cell.size; words++) {
        at += ft_utf8_run(cell.text + at, cell.size - at, false);
        at += ft_utf8_run(cell.text + at, cell.size - at, true);
    }
    return cell.size > LONGEST_NAME || words > MOST_WORDS;
}

/* A row that starts with a number has an id there, and then the columns are anyone's guess. */
static bool is_plainly_an_example(const ft_records *row, const ft_dataset_options *options) {
    const ft_header header = ft_record_as_header(row);
    return row->count > 1 && row->cells[0][strspn(row->cells[0], "0123456789")] != '\0' &&
           (is_sentence(ft_record_cell(row, 0)) ||
            (row->width == 2 && is_sentence(ft_record_cell(row, 1)))) &&
           !ft_header_offers(&header, FT_SOURCE_CELL, options) &&
           !ft_is_given(options->source_column) && !ft_is_given(options->target_column) &&
           !ft_is_given(options->context_column);
}

static ft_status take_header(table *self, ft_error *error) {
    const ft_header header = ft_record_as_header(&self->row);
    const ft_status status =
        ft_choose_columns(&header, self->sink->options, self->sink->log, self->columns, error);
    if (status != FT_OK) {
        if (!ft_header_offers(&header, FT_SOURCE_CELL, self->sink->options)) {
            ft_append(error->message, sizeof error->message,
                      ". If the file has no header, give source_column and target_column as "
                      "numbers, from 1");
        }
        ft_error_prefix(error, "%s, line %ld", self->sink->options->path, self->row.line);
        return status;
    }
    self->width = header.count;
    for (int role = 0; role < FT_ROLE_COUNT; role++) {
        if (self->columns[role] != FT_NO_COLUMN &&
            (self->names[role] = strdup(header.names[self->columns[role]])) == NULL) {
            return FT_OUT_OF_MEMORY(error);
        }
    }
    return ft_records_next(&self->row, error);
}

/* Whether the options give the columns as numbers; if so, sets them. */
static bool take_numbers(table *self) {
    const ft_dataset_options *options = self->sink->options;
    const char *const given[] = {options->source_column, options->target_column,
                                 options->context_column};
    bool all_numbers = true;
    for (int role = 0; role < FT_ROLE_COUNT; role++) {
        self->columns[role] = numbered_column(given[role]);
        const bool may_lack =
            role == FT_CONTEXT_CELL || (role == FT_TARGET_CELL && options->target_is_optional);
        all_numbers &=
            self->columns[role] != FT_NO_COLUMN || (may_lack && !ft_is_given(given[role]));
    }
    return all_numbers;
}

/* Leaves the first example in self->row. */
static ft_status choose_columns(table *self, bool by_number, bool has_header, ft_error *error) {
    const ft_dataset_options *options = self->sink->options;
    self->width = self->row.count;
    if (by_number && has_header) {
        return ft_records_next(&self->row, error);
    }
    if (by_number && !is_numbered_header(&self->row)) {
        if (options->target_is_optional && self->columns[FT_TARGET_CELL] >= self->width) {
            self->columns[FT_TARGET_CELL] = FT_NO_COLUMN;
        }
        FT_INFO(self->sink->log, "%s: the columns are given by number, so line %ld is an example",
                options->path, self->row.line);
        return FT_OK;
    }
    if (has_header || !is_plainly_an_example(&self->row, options)) {
        return take_header(self, error);
    }
    self->columns[FT_SOURCE_CELL] = 0;
    self->columns[FT_TARGET_CELL] = 1;
    FT_WARN(self->sink->log,
            "%s has no header, so of its %zu columns the first is taken as the source and the "
            "second as the target; to choose, give source_column and target_column as numbers",
            options->path, self->width);
    return FT_OK;
}

static ft_status skip_title(table *self, long first_line, ft_error *error) {
    ft_lines *lines = &self->row.lines;
    bool has_text = false;
    for (bool found = true; found && lines->number + 1 < first_line;) {
        FT_TRY(ft_lines_next(lines, &found, error));
        has_text |= strspn(lines->line.bytes, " \t,;") < lines->line.size;
    }
    if (has_text) {
        FT_WARN(self->sink->log, "%s: the table starts on line %ld; what is above it is skipped",
                lines->file.path, first_line);
    }
    return FT_OK;
}

/* ---- The examples ---------------------------------------------------------------------------- */

/* A separator too many shifts the cells after it, and so does one too few. */
static ft_status check_width(table *self, ft_error *error) {
    const ft_records *row = &self->row;
    const char *path = self->sink->options->path;
    if (row->width > self->width) {
        return FT_FAIL(error, FT_BAD_INPUT,
                       "%s, line %ld: %zu cells, but line %ld has %zu; put double quotes around a "
                       "cell that holds a separator",
                       path, row->line, row->width, self->first_line, self->width);
    }
    for (ft_column_role role = 0; role < FT_ROLE_COUNT; role++) {
        if (self->columns[role] != FT_NO_COLUMN && self->columns[role] >= row->count) {
            return FT_FAIL(
                error, FT_BAD_INPUT,
                "%s, line %ld: the row \"%.*s\" ends before %s; complete or remove it, or put "
                "double quotes around a cell that holds a line break",
                path, row->line, (int)ft_utf8_start(row->cells[0], strnlen(row->cells[0], 40)),
                row->cells[0], label_of(self, role).text);
        }
    }
    if (row->count < self->width && !self->warned_of_short_row) {
        self->warned_of_short_row = true;
        FT_WARN(self->sink->log,
                "%s, line %ld: %zu cells, but line %ld has %zu; check that it is the last that are "
                "missing",
                path, row->line, row->count, self->first_line, self->width);
    }
    return FT_OK;
}

/* Most TSV is written without quoting, and then two stray quotes swallow the rows between them. */
static void check_long_quote(table *self) {
    const ft_records *row = &self->row;
    if (row->dialect.separator == '\t' && row->lines.number > row->line &&
        !self->warned_of_long_quote && memchr(row->text.bytes, '\t', row->text.size) != NULL) {
        self->warned_of_long_quote = true;
        FT_WARN(self->sink->log,
                "%s: quotes make one row of lines %ld to %ld; if they are plain text, set "
                "quoted_cells to false",
                self->sink->options->path, row->line, row->lines.number);
    }
}

/* As when files have been concatenated. */
static bool repeats_header(table *self, const ft_cell cells[FT_ROLE_COUNT]) {
    for (int role = FT_SOURCE_CELL; role <= FT_TARGET_CELL; role++) {
        if (self->names[role] == NULL || strcmp(self->names[role], cells[role].text) != 0) {
            return false;
        }
    }
    if (!self->warned_of_header) {
        self->warned_of_header = true;
        FT_WARN(self->sink->log, "%s, line %ld: skipping this and any other repeat of the header",
                self->sink->options->path, self->row.line);
    }
    return true;
}

static ft_status add_row(table *self, ft_error *error) {
    FT_TRY(check_width(self, error));
    check_long_quote(self);
    ft_cell cells[FT_ROLE_COUNT];
    for (int role = 0; role < FT_ROLE_COUNT; role++) {
        const size_t column = self->columns[role];
        cells[role] =
            column != FT_NO_COLUMN ? ft_record_cell(&self->row, column) : (ft_cell){"", 0};
    }
    return repeats_header(self, cells) ? FT_OK
                                       : ft_row_sink_add(self->sink, self->row.line, cells, error);
}

static ft_status read_table(table *self, char separator, ft_error *error) {
    /* Numbers are no names, so with them a header is known by its usual ones. */
    const bool by_number = take_numbers(self);
    const ft_dataset_options *options = self->sink->options;
    const ft_dataset_options unnamed = {.quotes_are_text = options->quotes_are_text};
    ft_table_layout layout;
    FT_TRY(ft_find_table_layout(&self->row.lines.file, separator, by_number ? &unnamed : options,
                                &layout, error));
    self->row.dialect = layout.dialect;
    /* Where no header is expected, nothing can be told to be a title. */
    FT_TRY(skip_title(self, by_number && !layout.has_header ? 1 : layout.first_line, error));
    FT_TRY(ft_records_next(&self->row, error));
    self->first_line = self->row.line;
    if (self->row.count == 0) {
        return FT_OK;
    }
    FT_TRY(choose_columns(self, by_number, layout.has_header, error));
    while (self->row.count > 0) {
        FT_TRY(add_row(self, error));
        if (self->sink->done) {
            break;
        }
        FT_TRY(ft_records_next(&self->row, error));
    }
    for (ft_column_role role = 0; role < FT_ROLE_COUNT; role++) {
        if (self->columns[role] != FT_NO_COLUMN) {
            ft_row_sink_warn_of_empty(self->sink, role, label_of(self, role).text);
        }
    }
    return FT_OK;
}

ft_status ft_read_table(ft_text_file file, char separator, ft_row_sink *sink, ft_error *error) {
    table self = {.sink = sink, .row.lines.file = file};
    const ft_status status = read_table(&self, separator, error);
    ft_records_close(&self.row);
    for (int role = 0; role < FT_ROLE_COUNT; role++) {
        free(self.names[role]);
    }
    return status;
}

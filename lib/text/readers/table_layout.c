/* The head of the file is read once with each separator. The one that reveals a header wins; if
 * none does, the one that gives the most rows of one width. */
#include "text/readers/table_layout.h"

enum { ROWS_SEARCHED = 20 };

typedef struct {
    ft_table_layout layout;
    size_t agreeing_rows;
} reading;

static bool is_header(const ft_records *row, bool is_first, const ft_dataset_options *options) {
    const ft_header header = ft_record_as_header(row);
    return ft_header_offers(&header, FT_SOURCE_CELL, options) &&
           ((row->filled > 1 && ft_header_offers(&header, FT_TARGET_CELL, options)) ||
            (is_first && options->target_is_optional));
}

/* As in "source, target", where the spaces belong to no cell. */
static bool is_spaced(const ft_records *header) {
    bool spaced = header->width > 1;
    for (size_t i = 1; i < header->width; i++) {
        spaced &= header->cells[i][0] == ' ';
    }
    return spaced;
}

static void read_rows(ft_records *rows, const ft_dataset_options *options, reading *result) {
    ft_table_layout *layout = &result->layout;
    ft_error ignored;
    size_t columns = 0;
    for (int i = 0;
         i < ROWS_SEARCHED && ft_records_next(rows, &ignored) == FT_OK && rows->count > 0; i++) {
        if (is_header(rows, i == 0, options)) {
            layout->dialect.skips_spaces |= is_spaced(rows);
            layout->first_line = rows->line;
            layout->has_header = true;
            return;
        }
        if (columns == 0 && rows->filled > 1) {
            columns = rows->count;
            layout->first_line = rows->line;
        }
        result->agreeing_rows += rows->count == columns;
    }
}

static ft_status try_dialect(const ft_text_file *file, ft_dialect dialect,
                             const ft_dataset_options *options, reading *result, ft_error *error) {
    *result = (reading){.layout = {dialect, .first_line = 1}};
    if (file->head_size == 0) {
        return FT_OK;
    }
    FILE *head = fmemopen((void *)file->head, file->head_size, "r");
    if (head == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    ft_records rows = {.lines.file = {file->path, .stream = head}, .dialect = dialect};
    read_rows(&rows, options, result);
    ft_records_close(&rows);
    fclose(head);
    return FT_OK;
}

static bool is_better(const reading *a, const reading *b) {
    if (a->layout.has_header && b->layout.has_header) {
        return a->layout.first_line < b->layout.first_line;
    }
    return !b->layout.has_header && (a->layout.has_header || a->agreeing_rows > b->agreeing_rows);
}

ft_status ft_find_table_layout(const ft_text_file *file, char expected,
                               const ft_dataset_options *options, ft_table_layout *layout,
                               ft_error *error) {
    static const char separators[] = "\t,;|";
    const ft_dialect usual = {(char)(expected != 0 ? expected : '\t'), options->quotes_are_text,
                              false};
    reading best;
    FT_TRY(try_dialect(file, usual, options, &best, error));
    for (int spaced = 0; spaced < 2; spaced++) {
        for (const char *separator = separators; *separator != '\0'; separator++) {
            reading other;
            FT_TRY(try_dialect(file, (ft_dialect){*separator, usual.quotes_are_text, spaced},
                               options, &other, error));
            /* Commas and semicolons may be prose, unless a header or the file's name says not. */
            const bool is_plausible =
                !spaced && (*separator == '\t' || (expected == ',' && *separator != '|'));
            if ((other.layout.has_header || is_plausible) && is_better(&other, &best)) {
                best = other;
            }
        }
    }
    *layout = best.layout;
    return FT_OK;
}

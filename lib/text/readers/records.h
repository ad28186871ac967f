/* The rows of a CSV or TSV file, cut into cells as Python's csv module cuts them. Where that would
 * guess, at a quote that is never closed or is followed by more text, this refuses. */
#ifndef FT_TEXT_READERS_RECORDS_H
#define FT_TEXT_READERS_RECORDS_H

#include "text/readers/columns.h"
#include "text/readers/lines.h"

enum { FT_MAX_COLUMNS = 1 << 16 };

typedef struct {
    char separator;
    bool quotes_are_text;
    bool skips_spaces; /* after a separator */
} ft_dialect;

/* Set the first two members and zero the rest. */
typedef struct {
    ft_lines lines;
    ft_dialect dialect;
    long line;          /* where the current row starts */
    size_t count;       /* of its cells; 0 at the end of the file */
    const char **cells; /* [count + 1]: each ends with a NUL, just before the next */
    size_t width;       /* its cells up to the last that is not blank */
    size_t filled;      /* how many are not blank */
    ft_buffer text;
    size_t *starts;
    size_t cell_capacity, start_capacity;
} ft_records;

/* Skips rows whose cells are all blank. */
ft_status ft_records_next(ft_records *records, ft_error *error);
void ft_records_close(ft_records *records);

static inline ft_cell ft_record_cell(const ft_records *records, size_t column) {
    const char *text = records->cells[column];
    return (ft_cell){text, (size_t)(records->cells[column + 1] - text) - 1};
}

static inline ft_header ft_record_as_header(const ft_records *records) {
    return (ft_header){.names = records->cells, .count = records->width};
}

#endif

/* Data files as rows of source and target text. A format is one ft_row_reader, chosen in rows.c. */
#ifndef FT_TEXT_ROWS_H
#define FT_TEXT_ROWS_H

#include "text/dataset.h"

ft_row_reader ft_read_rows; /* in the format that the file's name shows */
ft_row_reader ft_read_json_lines;

typedef struct {
    size_t source, target; /* the number of columns, for an optional target that is absent */
} ft_columns;

/* Picks from a file's column names those that the options give, or else the usual ones. */
ft_status ft_choose_columns(const char *const *names, size_t count,
                            const ft_dataset_options *options, const ft_log *log,
                            ft_columns *columns, ft_error *error);

#endif

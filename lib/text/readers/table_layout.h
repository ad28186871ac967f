/* How a table is written, as far as its first rows tell. */
#ifndef FT_TEXT_READERS_TABLE_LAYOUT_H
#define FT_TEXT_READERS_TABLE_LAYOUT_H

#include "text/readers/records.h"

typedef struct {
    ft_dialect dialect;
    long first_line; /* of the table, below any title */
    bool has_header; /* for certain: that line names the columns that are wanted */
} ft_table_layout;

/* Reads only the file's head, and leaves its faults to the reader. `expected` is the separator to
 * prefer, or 0. */
ft_status ft_find_table_layout(const ft_text_file *file, char expected,
                               const ft_dataset_options *options, ft_table_layout *layout,
                               ft_error *error);

#endif

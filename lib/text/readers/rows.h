/* Data files as rows of source and target text. rows.c tells the format, and each has a reader. */
#ifndef FT_TEXT_READERS_ROWS_H
#define FT_TEXT_READERS_ROWS_H

#include "text/readers/columns.h"
#include "text/readers/lines.h"

ft_row_reader ft_read_rows;

/* Where a format's reader sends its rows. */
typedef struct {
    const ft_dataset_options *options;
    const ft_log *log;
    ft_row_visitor visitor;
    void *context;
    bool in_list;
    bool done; /* no more rows are wanted */
    ft_buffer joined;
    struct {
        size_t count;
        long first_line;
    } empty[FT_ROLE_COUNT];
} ft_row_sink;

/* A cell that the file does not have is {"", 0}. */
ft_status ft_row_sink_add(ft_row_sink *sink, long line, const ft_cell cells[FT_ROLE_COUNT],
                          ft_error *error);

/* For formats in which an empty cell may be a missing one. `place` is a column or a file. */
void ft_row_sink_warn_of_empty(const ft_row_sink *sink, ft_column_role role, const char *place);

/* Each takes the file over. */
ft_status ft_read_json_lines(ft_text_file file, ft_row_sink *sink, ft_error *error);
ft_status ft_read_json_list(ft_text_file file, ft_row_sink *sink, ft_error *error);
/* `separator` is the one that the file's name suggests, or 0. */
ft_status ft_read_table(ft_text_file file, char separator, ft_row_sink *sink, ft_error *error);

/* A text on each line of two files. */
ft_status ft_read_pair(const char *source_path, const char *target_path, ft_row_sink *sink,
                       ft_error *error);

#endif

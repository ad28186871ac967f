/* NAME.source and NAME.target: line n of one belongs to line n of the other. */
#include "base/files.h"
#include "text/readers/rows.h"
#include "text/utf8.h"

typedef struct {
    ft_lines lines;
    bool has_ended;
} side;

static ft_status open_side(side *self, const char *path, ft_error *error) {
    FT_TRY(ft_lines_open(&self->lines, path, error));
    /* A stray CR must not shift the rows, so it ends lines only in a file without any LF. */
    const ft_text_file *file = &self->lines.file;
    for (size_t i = 0; i < file->head_size && !self->lines.keeps_lone_cr; i++) {
        self->lines.keeps_lone_cr = file->head[i] == '\n';
    }
    return FT_OK;
}

/* A blank line gives an empty cell, as does the end of the file. */
static ft_status next_cell(side *self, ft_cell *cell, ft_error *error) {
    *cell = (ft_cell){"", 0};
    if (self->has_ended) {
        return FT_OK;
    }
    bool found = false;
    FT_TRY(ft_lines_next(&self->lines, &found, error));
    self->has_ended = !found;
    const ft_buffer *line = &self->lines.line;
    if (ft_utf8_run(line->bytes, line->size, true) < line->size) {
        *cell = (ft_cell){line->bytes, line->size};
    }
    return FT_OK;
}

static ft_status refuse_unequal(const side *shorter, const side *longer, ft_error *error) {
    return FT_FAIL(error, FT_BAD_INPUT,
                   "%s ends after line %ld, but %s has text on line %ld; give both one line for "
                   "each example",
                   shorter->lines.file.path, shorter->lines.number - 1, longer->lines.file.path,
                   longer->lines.number);
}

static ft_status read_sides(side *source, side *target, ft_row_sink *sink, ft_error *error) {
    const bool has_targets = !target->has_ended;
    while (!sink->done && !(source->has_ended && target->has_ended)) {
        ft_cell cells[FT_ROLE_COUNT] = {[FT_CONTEXT_CELL] = {"", 0}};
        FT_TRY(next_cell(source, &cells[FT_SOURCE_CELL], error));
        FT_TRY(next_cell(target, &cells[FT_TARGET_CELL], error));
        if (cells[FT_SOURCE_CELL].size + cells[FT_TARGET_CELL].size == 0) {
            continue;
        }
        if (source->has_ended) {
            return refuse_unequal(source, target, error);
        }
        if (target->has_ended && has_targets) {
            return refuse_unequal(target, source, error);
        }
        FT_TRY(ft_row_sink_add(sink, source->lines.number, cells, error));
    }
    return FT_OK;
}

ft_status ft_read_pair(const char *source_path, const char *target_path, ft_row_sink *sink,
                       ft_error *error) {
    const ft_dataset_options *options = sink->options;
    if (ft_is_given(options->context_column)) {
        return FT_FAIL(error, FT_BAD_INPUT, "%s has no columns; remove context_column",
                       source_path);
    }
    side source = {0};
    side target = {.has_ended = options->target_is_optional && !ft_is_file(target_path)};
    ft_status status = open_side(&source, source_path, error);
    if (status == FT_OK && !target.has_ended) {
        status = open_side(&target, target_path, error);
    }
    if (status == FT_OK) {
        status = read_sides(&source, &target, sink, error);
    }
    if (status == FT_OK) {
        ft_row_sink_warn_of_empty(sink, FT_SOURCE_CELL, "the source");
        ft_row_sink_warn_of_empty(sink, FT_TARGET_CELL, "the target");
    }
    ft_lines_close(&source.lines);
    ft_lines_close(&target.lines);
    return status;
}

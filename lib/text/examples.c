/* From rows of text to examples with ids. */
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "text/buffer.h"
#include "text/encode.h"
#include "text/rows.h"

enum { ROWS_PER_PROGRESS_LINE = 10000 };

typedef struct {
    const ft_dataset_options *options;
    const ft_tokenizer *tokenizer;
    const ft_log *log;
    ft_example_visitor visitor;
    void *context;
    size_t rows;
    ft_buffer source_text;
    ft_ids source_ids, target_ids;
    ft_encoding encoding;
} tour;

/* A reader's rows may share a line, or come from several files, so messages count them instead. */
static const char *place_unit(const ft_dataset_options *options) {
    return options->reader != NULL ? "row" : "line";
}

static ft_status encode_side(tour *state, ft_cell cell, int limit, ft_ids *ids,
                             ft_example_side *side, ft_error *error) {
    bool cut = false;
    ids->count = 0;
    FT_TRY(ft_encode_next(state->tokenizer, &state->encoding, cell.text, cell.size, (size_t)limit,
                          ids, &cut, error));
    *side = (ft_example_side){cell.text, cell.size, ids->ids, ids->count, cut};
    return FT_OK;
}

static ft_status encode_row(tour *state, const ft_row *row, ft_example *example, ft_error *error) {
    const ft_dataset_options *options = state->options;
    const char *prefix = options->source_prefix != NULL ? options->source_prefix : "";
    ft_buffer *source = &state->source_text;
    source->size = 0;
    FT_TRY(ft_buffer_append(source, prefix, strlen(prefix), error));
    FT_TRY(ft_buffer_append(source, row->source.text, row->source.size, error));
    example->line = row->line;
    FT_TRY(encode_side(state, (ft_cell){source->bytes, source->size}, options->max_source_length,
                       &state->source_ids, &example->source, error));
    return encode_side(state, row->target, options->max_target_length, &state->target_ids,
                       &example->target, error);
}

static ft_status visit_row(void *context, const ft_row *row, bool *done, ft_error *error) {
    tour *state = context;
    const long place = state->options->reader != NULL ? (long)state->rows + 1 : row->line;
    state->encoding.lost.place = place;
    ft_example example;
    const ft_status status = encode_row(state, row, &example, error);
    if (status != FT_OK) {
        ft_error_prefix(error, "%s, %s %ld", state->options->path, place_unit(state->options),
                        place);
        return status;
    }
    *done = ++state->rows == state->options->max_rows;
    if (state->rows % ROWS_PER_PROGRESS_LINE == 0) {
        FT_PROGRESS(state->log, "reading %s: %zu rows", state->options->path, state->rows);
    }
    return state->visitor(state->context, &example, error);
}

ft_status ft_dataset_visit(const ft_dataset_options *options, const ft_tokenizer *tokenizer,
                           const ft_log *log, ft_example_visitor visitor, void *context,
                           ft_error *error) {
    FT_ASSERT(options->max_source_length >= 0 && options->max_target_length >= 0);
    tour state = {options, tokenizer, log, visitor, .context = context};
    ft_row_reader *read = options->reader != NULL ? options->reader : ft_read_rows;
    ft_status status = read(options, log, visit_row, &state, error);
    if (status == FT_OK && state.rows == 0) {
        status = FT_FAIL(error, FT_BAD_INPUT,
                         "%s has no rows; name a file with at least one example", options->path);
    }
    if (status == FT_OK) {
        ft_lost_characters_report(&state.encoding.lost, options->path, place_unit(options), log);
    }
    free(state.source_text.bytes);
    free(state.source_ids.ids);
    free(state.target_ids.ids);
    ft_encoding_free(&state.encoding);
    return status;
}

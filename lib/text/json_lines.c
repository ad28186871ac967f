/* One JSON object on each line. The first row decides the columns. */
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "text/lines.h"
#include "text/rows.h"
#include "text/utf8.h"

#define LAYOUT "JSON Lines has one whole {\"source\": \"...\", \"target\": \"...\"} on each line"

typedef struct {
    const ft_dataset_options *options;
    const ft_log *log;
    ft_lines lines;
    char *source_key, *target_key; /* NULL before the first row, or if absent */
} reader;

static ft_status choose_keys(reader *state, json_object *object, ft_error *error) {
    const char **names = calloc((size_t)json_object_object_length(object) + 1, sizeof *names);
    if (names == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    size_t count = 0;
    json_object_object_foreach(object, key, value) {
        (void)value;
        names[count++] = key;
    }
    ft_columns columns;
    ft_status status = ft_choose_columns(names, count, state->options, state->log, &columns, error);
    if (status == FT_OK) {
        state->source_key = strdup(names[columns.source]);
        const bool has_target = columns.target < count;
        state->target_key = has_target ? strdup(names[columns.target]) : NULL;
        if (state->source_key == NULL || (has_target && state->target_key == NULL)) {
            status = FT_OUT_OF_MEMORY(error);
        }
    }
    free(names);
    return status;
}

static ft_status read_cell(const json_object *object, const char *key, ft_cell *cell,
                           ft_error *error) {
    json_object *value = NULL;
    if (!json_object_object_get_ex(object, key, &value)) {
        return FT_FAIL(error, FT_BAD_INPUT, "the row has no \"%s\"; add it or remove the row", key);
    }
    if (!json_object_is_type(value, json_type_string)) {
        return FT_FAIL(error, FT_BAD_INPUT,
                       "\"%s\" is %s; make it text in double quotes, or remove the row", key,
                       ft_json_kind(value));
    }
    *cell = (ft_cell){json_object_get_string(value), (size_t)json_object_get_string_len(value)};
    return FT_OK;
}

static ft_status read_row(reader *state, json_object *object, ft_row *row, ft_error *error) {
    if (!json_object_is_type(object, json_type_object)) {
        return FT_FAIL(error, FT_BAD_INPUT, "this is %s, but " LAYOUT, ft_json_kind(object));
    }
    if (state->source_key == NULL) {
        if (json_object_object_length(object) == 1 &&
            json_object_is_type(json_object_object_get(object, "translation"), json_type_object)) {
            return FT_FAIL(error, FT_BAD_INPUT,
                           "\"translation\" objects are not supported; flatten the file with jq -c "
                           ".translation, and give the languages as source_column and "
                           "target_column");
        }
        FT_TRY(choose_keys(state, object, error));
    }
    FT_TRY(read_cell(object, state->source_key, &row->source, error));
    row->target = (ft_cell){"", 0};
    return state->target_key != NULL ? read_cell(object, state->target_key, &row->target, error)
                                     : FT_OK;
}

static ft_status parse_line(const reader *state, json_object **object, ft_error *error) {
    const ft_lines *lines = &state->lines;
    const bool is_first = state->source_key == NULL;
    if (is_first && lines->line.bytes[strspn(lines->line.bytes, " \t")] == '[') {
        return FT_FAIL(error, FT_BAD_INPUT,
                       "%s, line %ld: this starts a JSON list, but " LAYOUT
                       "; convert the file with jq -c '.[]'",
                       lines->path, lines->number);
    }
    const ft_status status = ft_json_parse(lines->line.bytes, lines->line.size, lines->path,
                                           lines->number, object, error);
    if (status == FT_BAD_INPUT && is_first) {
        ft_append(error->message, sizeof error->message, ". " LAYOUT);
    }
    return status;
}

static ft_status visit_line(reader *state, ft_row_visitor visitor, void *context, bool *done,
                            ft_error *error) {
    json_object *object = NULL;
    FT_TRY(parse_line(state, &object, error));
    ft_row row = {.line = state->lines.number};
    ft_status status = read_row(state, object, &row, error);
    if (status == FT_OK) {
        status = visitor(context, &row, done, error);
    } else {
        ft_error_prefix(error, "%s, line %ld", state->lines.path, row.line);
    }
    json_object_put(object);
    return status;
}

static ft_status visit_lines(reader *state, ft_row_visitor visitor, void *context,
                             ft_error *error) {
    FT_TRY(ft_lines_open(&state->lines, state->options->path, error));
    const ft_buffer *line = &state->lines.line;
    for (bool found = true, done = false; found && !done;) {
        FT_TRY(ft_lines_next(&state->lines, &found, error));
        if (ft_utf8_run(line->bytes, line->size, true) < line->size) {
            FT_TRY(visit_line(state, visitor, context, &done, error));
        }
    }
    return FT_OK;
}

ft_status ft_read_json_lines(const ft_dataset_options *options, const ft_log *log,
                             ft_row_visitor visitor, void *context, ft_error *error) {
    reader state = {.options = options, .log = log};
    const ft_status status = visit_lines(&state, visitor, context, error);
    ft_lines_close(&state.lines);
    free(state.source_key);
    free(state.target_key);
    return status;
}

#include "text/readers/rows.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "text/utf8.h"

static ft_status append_labelled(ft_buffer *text, const char *label, ft_cell cell,
                                 ft_error *error) {
    const size_t indent = ft_utf8_run(cell.text, cell.size, true);
    FT_TRY(ft_buffer_append(text, label, strlen(label), error));
    return ft_buffer_append(text, cell.text + indent, cell.size - indent, error);
}

ft_status ft_row_sink_add(ft_row_sink *sink, long line, const ft_cell cells[FT_ROLE_COUNT],
                          ft_error *error) {
    for (int role = 0; role < FT_ROLE_COUNT; role++) {
        if (cells[role].size == 0 && sink->empty[role].count++ == 0) {
            sink->empty[role].first_line = line;
        }
    }
    ft_row row = {line, cells[FT_SOURCE_CELL], cells[FT_TARGET_CELL], sink->in_list};
    if (ft_is_given(sink->options->context_column)) { /* as in transformers' run_seq2seq_qa.py */
        sink->joined.size = 0;
        FT_TRY(append_labelled(&sink->joined, "question: ", row.source, error));
        FT_TRY(append_labelled(&sink->joined, " context: ", cells[FT_CONTEXT_CELL], error));
        row.source = (ft_cell){sink->joined.bytes, sink->joined.size};
    }
    return sink->visitor(sink->context, &row, &sink->done, error);
}

void ft_row_sink_warn_of_empty(const ft_row_sink *sink, ft_column_role role, const char *place) {
    const size_t count = sink->empty[role].count;
    if (count > 0 && (role != FT_TARGET_CELL || !sink->options->target_is_optional)) {
        FT_WARN(sink->log,
                "%s, line %ld: %s is empty (%zu row%s in all) and is taken as empty text; if a "
                "value is missing, fill it in or remove the row",
                sink->options->path, sink->empty[role].first_line, place, count,
                ft_plural((long long)count));
    }
}

/* Where `extension` starts in `path`, if that ends with it or with it and ".gz". */
static const char *find_extension(const char *path, const char *extension) {
    const size_t size = strlen(extension);
    size_t end = strlen(path);
    end -= end >= 3 && strcasecmp(path + end - 3, ".gz") == 0 ? 3 : 0;
    return end >= size && strncasecmp(path + end - size, extension, size) == 0 ? path + end - size
                                                                               : NULL;
}

/* The other file of a pair, whether or not it is gzipped as `path` is. */
static ft_status find_partner(const char *path, const char *extension, const char *other,
                              ft_path *partner, ft_error *error) {
    const int stem = (int)(extension - path);
    const char *packing = extension + strlen(other);
    ft_path repacked;
    FT_TRY(ft_path_format(partner, error, "%.*s%s%s", stem, path, other, packing));
    FT_TRY(ft_path_format(&repacked, error, "%.*s%s%s", stem, path, other,
                          *packing == '\0' ? ".gz" : ""));
    if (!ft_is_file(partner->text) && ft_is_file(repacked.text)) {
        *partner = repacked;
    }
    return FT_OK;
}

static ft_status read_pair(const char *path, const char *extension, ft_row_sink *sink,
                           ft_error *error) {
    static const char *const partners[2][2] = {{".source", ".SOURCE"}, {".target", ".TARGET"}};
    const bool is_source = find_extension(path, ".source") != NULL;
    const bool in_capitals = extension[2] == 'O' || extension[2] == 'A';
    ft_path partner;
    FT_TRY(find_partner(path, extension, partners[is_source][in_capitals], &partner, error));
    return is_source ? ft_read_pair(path, partner.text, sink, error)
                     : ft_read_pair(partner.text, path, sink, error);
}

/* The first character that is not white space, or 0. */
static int first_mark(const ft_text_file *file) {
    const size_t indent = ft_utf8_run(file->head, file->head_size, true);
    return indent < file->head_size ? (unsigned char)file->head[indent] : 0;
}

static ft_status read_file(const char *path, ft_row_sink *sink, ft_error *error) {
    ft_text_file file;
    const ft_status status = ft_text_file_open(&file, path, error);
    if (status != FT_OK) {
        ft_text_file_close(&file);
        return status;
    }
    const bool starts_as_json = file.head_size >= 2 && memcmp(file.head, "{\"", 2) == 0;
    if (find_extension(path, ".csv") != NULL && !starts_as_json) { /* CSV would quote that cell */
        return ft_read_table(file, ',', sink, error);
    }
    if (find_extension(path, ".tsv") != NULL) {
        return ft_read_table(file, '\t', sink, error);
    }
    const int mark = first_mark(&file);
    if (mark == '[') {
        return ft_read_json_list(file, sink, error);
    }
    const bool is_json = mark == '{' || find_extension(path, ".json") != NULL ||
                         find_extension(path, ".jsonl") != NULL;
    return is_json ? ft_read_json_lines(file, sink, error) : ft_read_table(file, 0, sink, error);
}

ft_status ft_read_rows(const ft_dataset_options *options, const ft_log *log, ft_row_visitor visitor,
                       void *context, ft_error *error) {
    ft_row_sink sink = {options, log, visitor, .context = context};
    const char *path = options->path;
    const char *extension = find_extension(path, ".source");
    extension = extension != NULL ? extension : find_extension(path, ".target");
    const ft_status status = extension != NULL ? read_pair(path, extension, &sink, error)
                                               : read_file(path, &sink, error);
    free(sink.joined.bytes);
    return status;
}

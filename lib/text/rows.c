#include "text/rows.h"

#include <string.h>
#include <strings.h>

#include "base/files.h"

ft_status ft_read_rows(const ft_dataset_options *options, const ft_log *log, ft_row_visitor visitor,
                       void *context, ft_error *error) {
    static const char *const unsupported[] = {".csv",   ".tsv",    ".xlsx",  ".parquet",
                                              ".arrow", ".source", ".target"};
    const char *extension = strrchr(options->path, '.');
    for (size_t i = 0; i < FT_COUNT(unsupported) && extension != NULL; i++) {
        if (strcasecmp(extension, unsupported[i]) == 0 && ft_is_file(options->path)) {
            return FT_FAIL(error, FT_BAD_INPUT,
                           "%s: %s files are not supported; convert it to JSON Lines, with "
                           "{\"source\": \"...\", \"target\": \"...\"} on each line",
                           options->path, unsupported[i]);
        }
    }
    return ft_read_json_lines(options, log, visitor, context, error);
}

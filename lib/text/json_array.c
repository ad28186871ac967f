#include "text/json_array.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"

static int next_byte(ft_json_array *array) {
    const int byte = getc_unlocked(array->file);
    array->line += byte == '\n';
    return byte;
}

static bool is_json_space(int byte) {
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

static int next_mark(ft_json_array *array) {
    int byte = next_byte(array);
    while (is_json_space(byte)) {
        byte = next_byte(array);
    }
    return byte;
}

static ft_status unexpected(const ft_json_array *array, int found, const char *wanted,
                            ft_error *error) {
    if (ferror(array->file)) {
        return FT_FAIL(error, FT_BAD_INPUT, "cannot read %s: %s", array->path, strerror(errno));
    }
    return FT_FAIL(error, FT_BAD_INPUT,
                   "%s, line %ld: expected %s%s; the file must be one JSON list of objects",
                   array->path, array->line, wanted, found == EOF ? ", but the file ends" : "");
}

ft_status ft_json_array_open(ft_json_array *array, const char *path, ft_error *error) {
    *array = (ft_json_array){.path = path, .line = 1};
    FT_TRY(ft_open_input(path, &array->file, error));
    int mark = next_mark(array);
    if (mark == 0xef && next_byte(array) == 0xbb && next_byte(array) == 0xbf) {
        mark = next_mark(array);
    }
    return mark == '[' ? FT_OK : unexpected(array, mark, "[", error);
}

void ft_json_array_close(ft_json_array *array) {
    if (array->file != NULL) {
        fclose(array->file);
    }
    free(array->text.bytes);
    json_object_put(array->object);
    *array = (ft_json_array){0};
}

/* From an opening brace that has been read to the one that closes it. */
static ft_status collect_object(ft_json_array *array, ft_error *error) {
    array->text.size = 0;
    FT_TRY(ft_buffer_append(&array->text, "{", 1, error));
    bool quoted = false, escaped = false;
    for (size_t depth = 1; depth > 0;) {
        const int byte = next_byte(array);
        if (byte == EOF) {
            array->line = array->object_line;
            return unexpected(array, byte, "a } to close this object", error);
        }
        FT_TRY(ft_buffer_append(&array->text, &(unsigned char){(unsigned char)byte}, 1, error));
        if (!quoted) {
            depth += byte == '{';
            depth -= byte == '}';
        }
        quoted ^= byte == '"' && !escaped;
        escaped = byte == '\\' && !escaped;
    }
    return FT_OK;
}

ft_status ft_json_array_next(ft_json_array *array, ft_error *error) {
    json_object_put(array->object);
    array->object = NULL;
    int mark = next_mark(array);
    if (mark == ']') {
        mark = next_mark(array);
        return mark == EOF ? FT_OK : unexpected(array, mark, "nothing after the list", error);
    }
    if (array->object_line > 0) {
        if (mark != ',') {
            return unexpected(array, mark, "a comma or ]", error);
        }
        mark = next_mark(array);
    }
    if (mark != '{') {
        return unexpected(array, mark, mark == ']' ? "no comma before ]" : "{", error);
    }
    array->object_line = array->line;
    FT_TRY(collect_object(array, error));
    return ft_json_parse(array->text.bytes, array->text.size, array->path, array->object_line,
                         &array->object, error);
}

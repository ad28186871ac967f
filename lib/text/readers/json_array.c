#include "text/readers/json_array.h"

#include <stdlib.h>

#include "base/units.h"
#include "text/utf8.h"

static int next_byte(ft_json_array *array) {
    const int byte = getc_unlocked(array->file.stream);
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
    FT_TRY(ft_text_file_ending(&array->file, error));
    return FT_FAIL(error, FT_BAD_INPUT,
                   "%s, line %ld: expected %s%s; the file must be one JSON list of objects",
                   array->file.path, array->line, wanted,
                   found == EOF ? ", but the file ends" : "");
}

ft_status ft_json_array_start(ft_json_array *array, ft_text_file file, ft_error *error) {
    *array = (ft_json_array){.file = file, .line = 1};
    const int mark = next_mark(array);
    return mark == '[' ? FT_OK : unexpected(array, mark, "[", error);
}

ft_status ft_json_array_open(ft_json_array *array, const char *path, ft_error *error) {
    *array = (ft_json_array){0};
    FT_TRY(ft_text_file_open(&array->file, path, error));
    return ft_json_array_start(array, array->file, error);
}

void ft_json_array_close(ft_json_array *array) {
    ft_text_file_close(&array->file);
    free(array->text.bytes);
    json_object_put(array->object);
    *array = (ft_json_array){0};
}

static ft_status keep(ft_json_array *array, const char *bytes, size_t size, ft_error *error) {
    if (array->text.size + size > FT_MAX_ROW_BYTES) {
        return FT_FAIL(error, FT_BAD_INPUT,
                       "%s, line %ld: this object is over the limit of %s; look for a missing } or "
                       "quote in it",
                       array->file.path, array->object_line, ft_bytes_label(FT_MAX_ROW_BYTES).text);
    }
    return ft_buffer_append(&array->text, bytes, size, error);
}

/* From an opening brace that has been read to the one that closes it. */
static ft_status collect_object(ft_json_array *array, ft_error *error) {
    char chunk[1024];
    size_t used = 0;
    chunk[used++] = '{';
    array->text.size = 0;
    bool quoted = false, escaped = false;
    for (size_t depth = 1; depth > 0;) {
        const int byte = next_byte(array);
        if (byte == EOF) {
            array->line = array->object_line;
            return unexpected(array, byte, "a } to close this object", error);
        }
        if (used == sizeof chunk) {
            FT_TRY(keep(array, chunk, used, error));
            used = 0;
        }
        chunk[used++] = (char)byte;
        if (!quoted) {
            depth += byte == '{';
            depth -= byte == '}';
        }
        quoted ^= byte == '"' && !escaped;
        escaped = byte == '\\' && !escaped;
    }
    return keep(array, chunk, used, error);
}

/* json-c lets some malformed characters through. */
static ft_status check_encoding(const ft_json_array *array, ft_error *error) {
    const ft_buffer *text = &array->text;
    const size_t valid = ft_utf8_valid_prefix(text->bytes, text->size);
    if (valid == text->size) {
        return FT_OK;
    }
    long line = array->object_line;
    for (size_t i = 0; i < valid; i++) {
        line += text->bytes[i] == '\n';
    }
    return FT_FAIL(error, FT_BAD_INPUT,
                   "%s, line %ld: the byte 0x%02x is not valid UTF-8; save the file as UTF-8",
                   array->file.path, line, (unsigned char)text->bytes[valid]);
}

ft_status ft_json_array_next(ft_json_array *array, ft_error *error) {
    json_object_put(array->object);
    array->object = NULL;
    int mark = next_mark(array);
    if (mark == ']') {
        mark = next_mark(array);
        return mark == EOF ? ft_text_file_ending(&array->file, error)
                           : unexpected(array, mark, "nothing after the list", error);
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
    FT_TRY(check_encoding(array, error));
    return ft_json_parse(array->text.bytes, array->text.size, array->file.path, array->object_line,
                         &array->object, error);
}

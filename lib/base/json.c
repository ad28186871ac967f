#include "base/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/text.h"
#include "base/units.h"

enum { MAX_NESTING = 128 };
#define MAX_FILE_BYTES (256 * FT_MIB)

static ft_status syntax_error(const char *text, size_t offset, const char *name, long line,
                              const char *cause, ft_error *error) {
    size_t column = 1;
    for (size_t i = 0; i < offset; i++) {
        line += text[i] == '\n';
        column = text[i] == '\n' ? 1 : column + ((text[i] & 0xc0) != 0x80);
    }
    return FT_FAIL(error, FT_BAD_INPUT,
                   "%s, line %ld, column %zu: not valid JSON (%s); correct the text there", name,
                   line, column, cause);
}

ft_status ft_json_parse(const char *text, size_t size, const char *name, long first_line,
                        json_object **value, ft_error *error) {
    *value = NULL;
    if (size > MAX_FILE_BYTES) {
        return FT_FAIL(error, FT_BAD_INPUT, "%s holds a JSON value over the limit of %s", name,
                       ft_bytes_label(MAX_FILE_BYTES).text);
    }
    json_tokener *tokener = json_tokener_new_ex(MAX_NESTING);
    if (tokener == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
    *value = json_tokener_parse_ex(tokener, text, (int)size);
    const size_t end = json_tokener_get_parse_end(tokener);
    if (json_tokener_get_error(tokener) == json_tokener_continue) {
        *value = json_tokener_parse_ex(tokener, "", 1); /* a NUL ends a bare number */
    }
    const enum json_tokener_error result = json_tokener_get_error(tokener);
    json_tokener_free(tokener);
    if (result == json_tokener_success && end == size) {
        return FT_OK;
    }
    json_object_put(*value);
    *value = NULL;
    return syntax_error(text, end < size ? end : size, name, first_line,
                        result == json_tokener_success ? "unexpected character"
                                                       : json_tokener_error_desc(result),
                        error);
}

ft_status ft_json_read_object(const char *path, json_object **object, ft_error *error) {
    char *text = NULL;
    size_t size = 0;
    *object = NULL;
    FT_TRY(ft_read_file(path, MAX_FILE_BYTES, &text, &size, error));
    const size_t mark = strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    ft_status status = ft_json_parse(text + mark, size - mark, path, 1, object, error);
    free(text);
    if (status == FT_OK && !json_object_is_type(*object, json_type_object)) {
        status = FT_FAIL(error, FT_BAD_INPUT, "%s holds %s; it must hold an object, {...}", path,
                         ft_json_kind(*object));
        json_object_put(*object);
        *object = NULL;
    }
    return status;
}

ft_status ft_json_write(const char *path, json_object *value, ft_error *error) {
    const char *text = json_object_to_json_string_ext(
        value, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE);
    if (text == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    ft_output output;
    FT_TRY(ft_output_open(&output, path, error));
    fprintf(output.stream, "%s\n", text);
    return ft_output_commit(&output, error);
}

json_object *ft_json_number(double value) {
    if (!isfinite(value)) {
        return NULL;
    }
    char text[40];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value) {
            break;
        }
    }
    if (strpbrk(text, ".e") == NULL) {
        ft_append(text, sizeof text, ".0"); /* so that readers see a float */
    }
    return json_object_new_double_s(value, text);
}

const char *ft_json_kind(const json_object *value) {
    switch (json_object_get_type(value)) {
    case json_type_null:
        return "null";
    case json_type_boolean:
        return "true or false";
    case json_type_int:
    case json_type_double:
        return "a number";
    case json_type_string:
        return "a string";
    case json_type_array:
        return "a list";
    case json_type_object:
        break;
    }
    return "an object";
}

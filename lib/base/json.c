#include "base/json.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/numbers.h"
#include "base/text.h"
#include "base/units.h"

enum {
    INDENTED = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE
};
enum { MAX_NESTING = 128 }; /* syntax_remedy states it */
#define MAX_FILE_BYTES (256 * FT_MIB)

/* What people mean when json-c stops at text[offset]: mostly Python or JavaScript. */
static const char *syntax_remedy(const char *text, size_t size, size_t offset,
                                 enum json_tokener_error result) {
    static const char *const by_start[][2] = {
        {"/", "JSON has no comments, so remove this one"},
        {"#", "JSON has no comments, so remove this one"},
        {"```", "remove the Markdown fence around it"},
        {"'", "use double quotes"},
        {"\u201c", "use straight double quotes"},
        {"\u201d", "use straight double quotes"},
        {"\u00a0", "replace the no-break space with a plain one"},
    };
    if (result == json_tokener_error_parse_eof) {
        return "the text is empty, cut short or lacks a closing bracket or quote; complete it";
    }
    if (result == json_tokener_error_depth) {
        return "the limit is 128 levels, so flatten it";
    }
    if (result == json_tokener_error_parse_utf8_string) {
        return "save the file as UTF-8";
    }
    if (result == json_tokener_error_parse_boolean || result == json_tokener_error_parse_null) {
        return "write true, false and null in lower case, and text in double quotes";
    }
    if (offset > 0 && text[offset - 1] == '\\') {
        return "write a backslash twice";
    }
    for (size_t i = 0; i < FT_COUNT(by_start); i++) {
        if (ft_starts_with(text + offset, size - offset, by_start[i][0], strlen(by_start[i][0]))) {
            return by_start[i][1];
        }
    }
    size_t before = offset;
    while (before > 0 && isspace((unsigned char)text[before - 1])) {
        before--;
    }
    const bool closes = offset < size && (text[offset] == '}' || text[offset] == ']');
    return closes && before > 0 && text[before - 1] == ',' ? "remove the comma after the last item"
                                                           : "correct the text there";
}

static ft_status syntax_error(const char *text, size_t size, size_t offset, const char *name,
                              long line, enum json_tokener_error result, ft_error *error) {
    /* json-c also blames the encoding when it stops on the first byte of a sound character. */
    if (result == json_tokener_error_parse_utf8_string && offset + 1 < size &&
        (text[offset] & 0xc0) == 0xc0 && (text[offset + 1] & 0xc0) == 0x80) {
        result = json_tokener_error_parse_unexpected;
    }
    size_t column = 1;
    for (size_t i = 0; i < offset; i++) {
        line += text[i] == '\n';
        column = text[i] == '\n' ? 1 : column + ((text[i] & 0xc0) != 0x80);
    }
    return FT_FAIL(error, FT_BAD_INPUT, "%s, line %ld, column %zu: not valid JSON (%s); %s", name,
                   line, column, json_tokener_error_desc(result),
                   syntax_remedy(text, size, offset, result));
}

typedef struct {
    json_object *value; /* NULL after a failure */
    enum json_tokener_error result;
    size_t end; /* where json-c has stopped */
} parsing;

static ft_status tokenize(const char *text, size_t size, int flags, parsing *parsed,
                          ft_error *error) {
    json_tokener *tokener = json_tokener_new_ex(MAX_NESTING);
    if (tokener == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    json_tokener_set_flags(tokener, flags);
    parsed->value = json_tokener_parse_ex(tokener, text, (int)size);
    parsed->end = ft_min_size(json_tokener_get_parse_end(tokener), size);
    if (json_tokener_get_error(tokener) == json_tokener_continue) {
        parsed->value = json_tokener_parse_ex(tokener, "", 1); /* a NUL ends a bare number */
    }
    parsed->result = json_tokener_get_error(tokener);
    json_tokener_free(tokener);
    if (parsed->result == json_tokener_success && parsed->end < size) {
        json_object_put(parsed->value);
        *parsed = (parsing){NULL, json_tokener_error_parse_unexpected, parsed->end};
    }
    return FT_OK;
}

/* A copy with the same syntax, in ASCII, whose long integers end with an exponent. */
static void copy_as_plain(const char *text, size_t size, char *copy) {
    enum { SAFE_DIGITS = 18 };
    for (size_t i = 0, digits = 0; i < size; i++) {
        copy[i] = (char)((text[i] & 0x80) != 0 ? '~' : text[i]);
        digits = isdigit((unsigned char)text[i]) ? digits + 1 : 0;
        if (digits > SAFE_DIGITS && (i + 1 == size || !strchr("0123456789.eE", text[i + 1]))) {
            copy[i - 1] = 'e';
        }
    }
}

/* When strict, json-c refuses some valid text: from 0.17 on, integers beyond 64 bits, such as
 * transformers' model_max_length; in 0.18, each byte above 127. So the syntax is checked on a copy
 * without them, and the text itself is read leniently. */
static ft_status tokenize_in_two_passes(const char *text, size_t size, parsing *parsed,
                                        ft_error *error) {
    char *plain = malloc(size);
    if (plain == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    copy_as_plain(text, size, plain);
    const ft_status status = tokenize(plain, size, JSON_TOKENER_STRICT, parsed, error);
    free(plain);
    if (status != FT_OK || parsed->result != json_tokener_success) {
        return status;
    }
    json_object_put(parsed->value);
    return tokenize(text, size, JSON_TOKENER_VALIDATE_UTF8, parsed, error);
}

static ft_status parse_strictly(const char *text, size_t size, const char *name, long first_line,
                                json_object **value, ft_error *error) {
    *value = NULL;
    if (size > MAX_FILE_BYTES) {
        return FT_FAIL(error, FT_BAD_INPUT, "%s holds a JSON value over the limit of %s", name,
                       ft_bytes_label(MAX_FILE_BYTES).text);
    }
    parsing parsed;
    FT_TRY(tokenize(text, size, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8, &parsed, error));
    if (parsed.result == json_tokener_error_parse_number ||
        (parsed.end < size && (text[parsed.end] & 0x80) != 0)) {
        FT_TRY(tokenize_in_two_passes(text, size, &parsed, error));
    }
    *value = parsed.value;
    return parsed.result == json_tokener_success
               ? FT_OK
               : syntax_error(text, size, parsed.end, name, first_line, parsed.result, error);
}

enum { ESCAPE_BYTES = 6, PAIR_BYTES = 2 * ESCAPE_BYTES };

/* Of the four hexadecimal digits in a \u escape. */
static unsigned escaped_unit(const char *escape) {
    const char digits[] = {escape[2], escape[3], escape[4], escape[5], '\0'};
    return (unsigned)strtoul(digits, NULL, 16);
}

/* In valid JSON, the next surrogate pair that json-c 0.16 would turn into U+FFFD, and its
 * character; or `end`. It takes any whose low 16 bits are a surrogate's, as U+2D800's are, for one
 * itself. */
static const char *find_misread_pair(const char *at, const char *end, unsigned *character) {
    for (; (at = memchr(at, '\\', (size_t)(end - at))) != NULL; at += 2) {
        if (end - at >= PAIR_BYTES && at[1] == 'u' && memcmp(at + ESCAPE_BYTES, "\\u", 2) == 0) {
            const unsigned high = escaped_unit(at) - 0xd800;
            const unsigned low = escaped_unit(at + ESCAPE_BYTES) - 0xdc00;
            *character = 0x10000 + (high << 10) + low;
            if (high < 0x400 && low < 0x400 && (*character & 0xf800) == 0xd800) {
                return at;
            }
        }
    }
    return end;
}

/* Copies the text with those pairs as UTF-8, and returns the copy's size. */
static size_t spell_out_pairs(const char *text, const char *end, char *copy) {
    for (char *out = copy;;) {
        unsigned code = 0;
        const char *pair = find_misread_pair(text, end, &code);
        out = mempcpy(out, text, (size_t)(pair - text));
        if (pair == end) {
            return (size_t)(out - copy);
        }
        const unsigned char bytes[] = {0xf0 | code >> 18, 0x80 | (code >> 12 & 0x3f),
                                       0x80 | (code >> 6 & 0x3f), 0x80 | (code & 0x3f)};
        out = mempcpy(out, bytes, sizeof bytes);
        text = pair + PAIR_BYTES;
    }
}

ft_status ft_json_parse(const char *text, size_t size, const char *name, long first_line,
                        json_object **value, ft_error *error) {
    FT_TRY(parse_strictly(text, size, name, first_line, value, error));
    if (find_misread_pair(text, text + size, &(unsigned){0}) == text + size) {
        return FT_OK;
    }
    json_object_put(*value);
    *value = NULL;
    char *copy = malloc(size);
    const ft_status status = copy != NULL
                                 ? parse_strictly(copy, spell_out_pairs(text, text + size, copy),
                                                  name, first_line, value, error)
                                 : FT_OUT_OF_MEMORY(error);
    free(copy);
    return status;
}

ft_status ft_json_parse_object(const char *text, size_t size, const char *name,
                               json_object **object, ft_error *error) {
    const size_t mark = ft_starts_with(text, size, "\xef\xbb\xbf", 3) ? 3 : 0;
    FT_TRY(ft_json_parse(text + mark, size - mark, name, 1, object, error));
    if (json_object_is_type(*object, json_type_object)) {
        return FT_OK;
    }
    const char *kind = ft_json_kind(*object);
    json_object_put(*object);
    *object = NULL;
    return FT_FAIL(error, FT_BAD_INPUT, "%s holds %s; it must hold an object, {...}", name, kind);
}

ft_status ft_json_read_object(const char *path, json_object **object, ft_error *error) {
    char *text = NULL;
    size_t size = 0;
    *object = NULL;
    FT_TRY(ft_read_file(path, MAX_FILE_BYTES, &text, &size, error));
    const ft_status status = ft_json_parse_object(text, size, path, object, error);
    free(text);
    return status;
}

ft_status ft_json_write(const char *path, json_object *value, ft_error *error) {
    const char *text = json_object_to_json_string_ext(value, INDENTED);
    if (text == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    ft_output output;
    FT_TRY(ft_output_open(&output, path, error));
    fprintf(output.stream, "%s\n", text);
    return ft_output_commit(&output, error);
}

json_object *ft_json_member(const json_object *object, const char *key, json_type type) {
    json_object *value = json_object_object_get(object, key);
    return json_object_is_type(value, type) ? value : NULL;
}

const char *ft_json_string(const json_object *object, const char *key) {
    return json_object_get_string(ft_json_member(object, key, json_type_string));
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

json_object *ft_json_child(json_object *object, const char *key, json_object *child) {
    if (object == NULL || json_object_object_add(object, key, child) != 0) {
        json_object_put(child);
        return NULL;
    }
    return child;
}

void ft_json_set_integer(json_object *object, const char *key, int64_t value) {
    ft_json_child(object, key, json_object_new_int64(value));
}

void ft_json_set_number(json_object *object, const char *key, double value) {
    ft_json_child(object, key, ft_json_number(value));
}

void ft_json_set_boolean(json_object *object, const char *key, bool value) {
    ft_json_child(object, key, json_object_new_boolean(value));
}

void ft_json_set_string(json_object *object, const char *key, const char *value) {
    ft_json_child(object, key, json_object_new_string(value));
}

void ft_json_set_hash(json_object *object, const char *key, uint64_t hash) {
    char digits[17];
    snprintf(digits, sizeof digits, "%016" PRIx64, hash);
    ft_json_set_string(object, key, digits);
}

void ft_json_print(json_object *value, FILE *stream) {
    fprintf(stream, "%s\n", json_object_to_json_string_ext(value, INDENTED));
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

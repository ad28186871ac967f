#include "ptx/lexer.h"

#include <ctype.h>

#include "core/floats.h"

static const char *skip_blanks(const char *at) {
    for (;;) {
        at += strspn(at, " \t\r\n");
        const char *comment_end = strncmp(at, "/*", 2) == 0 ? strstr(at, "*/") : NULL;
        if (comment_end) {
            at = comment_end + 2;
        } else if (at[0] == '/' && at[1] == '/') {
            at += strcspn(at, "\n");
        } else {
            return at;
        }
    }
}

static bool is_word_character(char c) {
    return isalnum((unsigned char)c) || c == '_' || c == '$' || c == '%';
}

/* Directives may be written without spaces, as in ".reg.b32", so a dot ends one. */
static const char *end_of_word(const char *start) {
    const char *end = start + 1;
    while (is_word_character(*end) || (*end == '.' && *start != '.') ||
           (*end == ':' && (end[1] == ':' || end[-1] == ':'))) {
        end++;
    }
    return end;
}

token next_token(lexer *input) {
    const char *start = skip_blanks(input->at), *end = start + (*start != '\0');
    if (*start == '"') {
        end += strcspn(end, "\"");
        end += *end != '\0';
    } else if (*start == '.' || is_word_character(*start)) {
        end = end_of_word(start);
    }
    input->at = end;
    return (token){start, (int)(end - start)};
}

token peek_token(const lexer *input) {
    lexer ahead = *input;
    return next_token(&ahead);
}

bool accept_token(lexer *input, const char *text) {
    lexer ahead = *input;
    if (!token_is(next_token(&ahead), text)) {
        return false;
    }
    *input = ahead;
    return true;
}

void unsupported_ptx(const lexer *input, const char *what) {
    const char *start = input->at;
    while (start[-1] != '\n') { /* load_module puts one before the text */
        start--;
    }
    start += strspn(start, " \t");
    fault("unsupported PTX: %s in `%.*s`", what, (int)strcspn(start, "\n"), start);
}

void expect_token(lexer *input, const char *text) {
    if (!accept_token(input, text)) {
        unsupported_ptx(input, "unexpected syntax");
    }
}

bool at_number(const lexer *input) {
    char first = *peek_token(input).text;
    return first == '-' || isdigit((unsigned char)first);
}

static uint64_t fraction_bits(double value, bool wide) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return wide ? bits : float_bits((float)value);
}

uint64_t read_literal(lexer *input, bool wide) {
    bool negative = accept_token(input, "-");
    token word = next_token(input);
    if (!isdigit((unsigned char)*word.text)) {
        unsupported_ptx(input, "something other than a number");
    }
    if (memchr(word.text, '.', (size_t)word.length)) {
        char *end;
        double value = strtod(word.text, &end);
        input->at = end;
        return fraction_bits(negative ? -value : value, wide);
    }
    int form = word.text[0] == '0' ? tolower(word.text[1]) : 0;
    if (form == 'f' || form == 'd') {
        uint64_t sign = (uint64_t)negative << (form == 'f' ? 31 : 63);
        return strtoull(word.text + 2, NULL, 16) ^ sign;
    }
    uint64_t value = form == 'b' ? strtoull(word.text + 2, NULL, 2) : strtoull(word.text, NULL, 0);
    return negative ? -value : value;
}

uint32_t read_count(lexer *input) {
    return (uint32_t)read_literal(input, false);
}

void skip_line(lexer *input) {
    input->at += strcspn(input->at, "\n");
}

void skip_statement(lexer *input) {
    for (int depth = 0;;) {
        token word = next_token(input);
        depth += (*word.text == '{') - (*word.text == '}');
        if (word.length == 0 || (depth == 0 && (*word.text == ';' || *word.text == '}'))) {
            return;
        }
    }
}

uint32_t type_size(token type) {
    static const struct {
        const char *name;
        uint32_t size;
    } types[] = {{"b8", 1},  {"u8", 1},  {"s8", 1},  {"pred", 1}, {"b16", 2},    {"u16", 2},
                 {"s16", 2}, {"f16", 2}, {"b32", 4}, {"u32", 4},  {"s32", 4},    {"f32", 4},
                 {"b64", 8}, {"u64", 8}, {"s64", 8}, {"f64", 8},  {"bf16x2", 4}, {"bf16", 2}};
    for (size_t i = 0; i < FT_COUNT(types); i++) {
        if (token_is(type, types[i].name)) {
            return types[i].size;
        }
    }
    return 0;
}

declaration read_declaration(lexer *input) {
    declaration result = {0};
    bool is_pointer = false; /* what follows .ptr describes the memory that it points to */
    token word = next_token(input);
    for (; *word.text == '.'; word = next_token(input)) {
        if (token_is(word, ".align")) {
            uint32_t alignment = read_count(input);
            result.alignment = is_pointer ? result.alignment : alignment;
        } else if (token_is(word, ".ptr")) {
            is_pointer = true;
        } else if (!is_pointer) {
            result.element_size = type_size((token){word.text + 1, word.length - 1});
            if (result.element_size == 0) {
                break;
            }
        }
    }
    if (result.element_size == 0) {
        unsupported_ptx(input, "an unknown type");
    }
    result.name = word;
    result.alignment = MAX(result.alignment, result.element_size);
    result.size = result.element_size;
    while (accept_token(input, "[")) {
        result.size *= at_number(input) ? read_count(input) : 0;
        expect_token(input, "]");
    }
    return result;
}

#include "text/utf8.h"

size_t ft_utf8_next(const char *text, size_t size, uint32_t *code_point) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000}; /* by length */
    const unsigned char *bytes = (const unsigned char *)text;
    *code_point = 0;
    if (size == 0) {
        return 0;
    }
    if (bytes[0] < 0x80) {
        *code_point = bytes[0];
        return 1;
    }
    const size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > size) {
        return 0;
    }
    uint32_t value = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80) {
            return 0;
        }
        value = value << 6 | (bytes[i] & 0x3fU);
    }
    *code_point = value;
    const bool surrogate = value >= 0xd800 && value <= 0xdfff;
    return value < least[length] || value > 0x10ffff || surrogate ? 0 : length;
}

size_t ft_utf8_valid_prefix(const char *text, size_t size) {
    uint32_t code_point = 0;
    size_t valid = 0;
    for (size_t length = 1; length > 0; valid += length) {
        length = ft_utf8_next(text + valid, size - valid, &code_point);
    }
    return valid;
}

bool ft_is_space(uint32_t code_point) {
    switch (code_point) {
    case ' ':
    case 0x85:
    case 0xa0:
    case 0x1680:
    case 0x2028:
    case 0x2029:
    case 0x202f:
    case 0x205f:
    case 0x3000:
        return true;
    default:
        return (code_point >= '\t' && code_point <= '\r') ||
               (code_point >= 0x2000 && code_point <= 0x200a);
    }
}

size_t ft_utf8_run(const char *text, size_t size, bool of_space) {
    for (size_t run = 0;;) {
        uint32_t code_point = 0;
        const size_t length = ft_utf8_next(text + run, size - run, &code_point);
        if (length == 0 || ft_is_space(code_point) != of_space) {
            return run;
        }
        run += length;
    }
}

size_t ft_utf8_trimmed_size(const char *text, size_t size) {
    while (size > 0) {
        const size_t start = ft_utf8_start(text, size - 1);
        if (ft_utf8_run(text + start, size - start, true) == 0) {
            break;
        }
        size = start;
    }
    return size;
}

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void ft_append(char *buffer, size_t size, const char *format, ...) {
    const size_t length = strlen(buffer);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(buffer + length, size - length, format, arguments);
    va_end(arguments);
}

void ft_copy_printable(char *buffer, size_t size, const char *text) {
    enum { ESCAPE_SIZE = 6 };
    size_t used = 0;
    for (const unsigned char *next = (const unsigned char *)text; *next != '\0'; next++) {
        const bool is_wide_control = next[0] == 0xc2 && next[1] >= 0x80 && next[1] < 0xa0;
        const bool is_control =
            is_wide_control || *next == 0x7f || (*next < ' ' && *next != '\t' && *next != '\n');
        if (used + (is_control ? ESCAPE_SIZE : 1) >= size) {
            break;
        }
        if (is_control) {
            next += is_wide_control;
            used += (size_t)snprintf(buffer + used, size - used, "\\u%04x", *next);
        } else {
            buffer[used++] = (char)*next;
        }
    }
    buffer[used] = '\0';
}

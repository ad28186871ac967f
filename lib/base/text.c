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

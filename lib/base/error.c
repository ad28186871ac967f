#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

void ft_error_set(ft_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

void ft_error_prefix(ft_error *error, const char *format, ...) {
    const ft_error cause = *error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    ft_append(error->message, sizeof error->message, ": %s", cause.message);
}

void ft_assertion_failed(const char *condition, const char *file, int line) {
    fprintf(stderr, "%s:%d: bug in ft-seq2seq: %s does not hold\n", file, line, condition);
    abort();
}

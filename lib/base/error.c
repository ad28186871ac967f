#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

void ft_error_set(ft_error *error, const char *format, ...) {
    char message[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    ft_copy_printable(error->message, sizeof error->message, message);
}

void ft_error_prefix(ft_error *error, const char *format, ...) {
    char context[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    ft_error_set(error, "%s: %s", context, error->message);
}

void ft_assertion_failed(const char *condition, const char *file, int line) {
    fprintf(stderr, "%s:%d: bug in ft-seq2seq: %s does not hold\n", file, line, condition);
    abort();
}

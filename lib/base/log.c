#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

void ft_log_line(const ft_log *log, ft_log_level level, const char *format, ...) {
    if (log == NULL) {
        return;
    }
    char line[2048], printable[sizeof line];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    ft_copy_printable(printable, sizeof printable, line);
    log->write(log->context, level, printable);
}

#include "core/report.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/session.h"

static void say(const char *kind, const char *format, va_list arguments) {
    char message[4096];
    vsnprintf(message, sizeof message, format, arguments);
    dprintf(STDERR_FILENO, "gpusim: %s: %s\n", kind, message);
}

void fault(const char *format, ...) {
    current_session()->faults++;
    if (ftrylockfile(stdout) == 0) {
        fflush(stdout);
    }
    va_list arguments;
    va_start(arguments, format);
    say("fault", format, arguments);
    va_end(arguments);
    _exit(FAULT_STATUS);
}

int refuse(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say("refused", format, arguments);
    va_end(arguments);
    return status;
}

void begin_record(record *line, const char *path) {
    line->path = path;
    line->stream = open_memstream(&line->text, &line->size);
    if (!line->stream) {
        fault("the host is out of memory");
    }
    fprintf(line->stream, "{\"pid\":%d", (int)getpid());
}

void end_record(record *line) {
    fputs("}\n", line->stream);
    fclose(line->stream);
    int file = open(line->path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (file < 0 || write(file, line->text, line->size) != (ssize_t)line->size) {
        fault("cannot write to %s", line->path);
    }
    close(file);
    free(line->text);
}

#include "support/simulator.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "core/session.h"

outcome simulate(const char *options, const char *program, const char *arguments) {
    char command[2 * PATH_MAX];
    snprintf(command, sizeof command, "'%s' %s -- '%s/%s' %s 2>&1", GPUSIM_PROGRAM, options,
             TEST_PROGRAM_DIR, program, arguments);
    FILE *pipe = popen(command, "r");
    REQUIRE(pipe != NULL);
    outcome result = {0};
    size_t length = fread(result.output, 1, sizeof result.output - 1, pipe);
    result.output[length] = '\0';
    int status = pclose(pipe);
    result.status = WEXITSTATUS(status);
    return result;
}

bool run_copy(const char *test, const char *options, int status, const char *message) {
    if (getenv(SESSION_VARIABLE)) {
        return true;
    }
    outcome result = simulate(options, program_invocation_short_name, test);
    if (message == NULL) {
        fputs(result.output, stdout);
        EXPECT(result.status == status, "%s failed under gpusim %s", test, options);
        return false;
    }
    EXPECT(result.status == status && strstr(result.output, message),
           "%s with '%s': wanted status %d and '%s', got %d:\n%s", test, options, status, message,
           result.status, result.output);
    return false;
}

#include "dist/patience.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"
#include "base/units.h"

#define DEFAULT_RANK_TIMEOUT 60.0
#define QUIET_SECONDS 5.0
#define LONGEST_TICK_SECONDS 0.5

double ft_rank_timeout(const ft_config *config) {
    return config->rank_timeout > 0 ? config->rank_timeout
                                    : fmin(DEFAULT_RANK_TIMEOUT, config->ddp_timeout);
}

double ft_read_stopwatch(ft_stopwatch *watch) {
    const double now = ft_now();
    watch->seconds += watch->read_at > 0 ? fmin(now - watch->read_at, LONGEST_TICK_SECONDS) : 0;
    watch->read_at = now;
    return watch->seconds;
}

ft_patience ft_patience_start(double seconds, const ft_log *log) {
    return (ft_patience){.start = ft_now(), .seconds = seconds, .log = log};
}

void ft_wait_for(ft_patience *patience, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(patience->subject, sizeof patience->subject, format, arguments);
    va_end(arguments);
}

bool ft_has_patience(ft_patience *patience) {
    const double waited = ft_now() - patience->start;
    if (waited >= patience->seconds) {
        return false;
    }
    if (waited >= QUIET_SECONDS && !patience->announced) {
        FT_INFO(patience->log, "waiting for %s, for up to %g s", patience->subject,
                patience->seconds);
        patience->announced = true;
    }
    return true;
}

bool ft_await_descriptor(int descriptor, short events, ft_patience *patience) {
    while (ft_has_patience(patience)) {
        if (poll(&(struct pollfd){descriptor, events, 0}, 1, FT_POLL_MILLISECONDS) > 0) {
            return true;
        }
    }
    errno = ETIMEDOUT;
    return false;
}

ft_status ft_give_up(const ft_patience *patience, const char *advice, ft_error *error) {
    return FT_FAIL(error, FT_FAILED,
                   "gave up after %g s of waiting for %s; %s, or raise rank_timeout",
                   patience->seconds, patience->subject, advice);
}

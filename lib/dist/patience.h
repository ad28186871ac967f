/* Deadlines for other ranks. */
#ifndef FT_DIST_PATIENCE_H
#define FT_DIST_PATIENCE_H

#include "config/config.h"

/* The setting, or its default. */
double ft_rank_timeout(const ft_config *config);

/* A watch that stands still while its thread does, as when a whole job is suspended: a peer cannot
 * be blamed for that time. Read it several times a second. */
typedef struct {
    double seconds, read_at;
} ft_stopwatch;

double ft_read_stopwatch(ft_stopwatch *watch);

/* For joining a job. A wait that lasts says what it is for, once. */
typedef struct {
    double start, seconds;
    const ft_log *log;
    char subject[512]; /* "rank 0 at gpu008:29500" */
    bool announced;
} ft_patience;

ft_patience ft_patience_start(double seconds, const ft_log *log);

/* Says what the waits from now on are for. */
void ft_wait_for(ft_patience *patience, const char *format, ...) FT_PRINTF(2);

/* Whether there is time left. Call it at least every FT_POLL_MILLISECONDS. */
bool ft_has_patience(ft_patience *patience);

enum { FT_POLL_MILLISECONDS = 100 };

/* Waits for poll events on one descriptor. False, with errno set, if time runs out. */
bool ft_await_descriptor(int descriptor, short events, ft_patience *patience);

/* "gave up after 60 s of waiting for <subject>; <advice>" */
ft_status ft_give_up(const ft_patience *patience, const char *advice, ft_error *error);

#endif

/* Deadlines for other ranks. */
#ifndef FT_DIST_DEADLINE_H
#define FT_DIST_DEADLINE_H

#include "config/config.h"

/* The setting, or its default. */
double ft_rank_timeout(const ft_config *config);

/* A clock that stands still while its thread does, as when a whole job is suspended: a peer cannot
 * be blamed for that time. Read it several times a second. */
typedef struct {
    double seconds, read_at;
} ft_awake_clock;

double ft_read_awake_clock(ft_awake_clock *clock);

/* For joining a job. A wait that lasts says what it is for, once. */
typedef struct {
    double start, seconds;
    const ft_log *log;
    char subject[512]; /* "rank 0 at gpu008:29500" */
    bool announced;
} ft_deadline;

ft_deadline ft_deadline_start(double seconds, const ft_log *log);

/* Says what the waits from now on are for. */
void ft_wait_for(ft_deadline *deadline, const char *format, ...) FT_PRINTF(2);

/* Whether there is time left. Call it at least every FT_POLL_MILLISECONDS. */
bool ft_has_time_left(ft_deadline *deadline);

enum { FT_POLL_MILLISECONDS = 100 };

/* Waits for poll events on one descriptor. False, with errno set, if time runs out. */
bool ft_await_descriptor(int descriptor, short events, ft_deadline *deadline);

/* "gave up after 60 s of waiting for <subject>; <advice>" */
ft_status ft_give_up(const ft_deadline *deadline, const char *advice, ft_error *error);

#endif

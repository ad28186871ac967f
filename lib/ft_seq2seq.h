/* ft-seq2seq: fine-tunes T5 models. This is the library's only public header.
 *
 * No function exits or prints. Failures come back as a status and a message, and everything else
 * that a person should read goes to the log that the caller supplies. */
#ifndef FT_SEQ2SEQ_H
#define FT_SEQ2SEQ_H

#ifdef __cplusplus
extern "C" {
#endif

/* The values are the command's exit statuses. */
typedef enum {
    FT_OK = 0,
    FT_FAILED = 1,
    FT_BAD_INPUT = 2,
    FT_DOES_NOT_FIT = 3,
} ft_status;

typedef struct {
    char message[2048]; /* the cause and the remedy */
} ft_error;

typedef enum {
    FT_LOG_INFO,
    FT_LOG_WARNING,
    FT_LOG_PROGRESS, /* replaces the previous progress line; a log file may drop it */
} ft_log_level;

/* `line` has no final newline. A NULL log discards everything. */
typedef struct {
    void (*write)(void *context, ft_log_level level, const char *line);
    void *context;
} ft_log;

#ifdef __cplusplus
}
#endif

#endif

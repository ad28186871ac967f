/* ft-seq2seq: fine-tunes T5 models. This is the library's only public header.
 *
 * No function exits, or prints to a stream that it was not given. Failures come back as a status
 * and a message, and everything else that a person should read goes to the log that the caller
 * supplies. */
#ifndef FT_SEQ2SEQ_H
#define FT_SEQ2SEQ_H

#include <stdio.h>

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
    int columns; /* of the terminal, which then gets a progress bar; 0 if the log is not one */
} ft_log;

/* ---- Settings: see docs/configuration.md --------------------------------------------------- */

typedef struct ft_config ft_config;

/* Every setting at its default. */
ft_status ft_config_create(ft_config **config, ft_error *error);
void ft_config_free(ft_config *config);

/* Reads a flat JSON object. An unknown key gets a warning. */
ft_status ft_config_load(ft_config *config, const char *path, const ft_log *log, ft_error *error);

/* Sets one key as a flag would, over the file and over earlier calls. `key` has dashes or
 * underscores and no leading "--"; the value "null" restores the default. */
ft_status ft_config_set(ft_config *config, const char *key, const char *value, ft_error *error);

/* Resolves what was loaded and set, checks the keys against each other, warns about those that have
 * no effect and refuses those that are not supported. Call it before a command, and again after a
 * later ft_config_set. */
ft_status ft_config_finish(ft_config *config, const ft_log *log, ft_error *error);

/* ---- The commands. Each writes to `out` what the program writes to standard output. --------- */

typedef enum { FT_FORMAT_TEXT, FT_FORMAT_JSON } ft_format;
typedef enum { FT_SPLIT_TRAIN, FT_SPLIT_EVAL } ft_split;

ft_status ft_train(const ft_config *config, FILE *out, const ft_log *log, ft_error *error);
ft_status ft_evaluate(const ft_config *config, FILE *out, const ft_log *log, ft_error *error);

/* Writes the plan even if the status is FT_DOES_NOT_FIT. */
ft_status ft_show_plan(const ft_config *config, ft_format format, FILE *out, const ft_log *log,
                       ft_error *error);
ft_status ft_show_data(const ft_config *config, ft_split split, ft_format format, FILE *out,
                       const ft_log *log, ft_error *error);

/* Forks a process for each measurement, so call it before this process has used CUDA. */
ft_status ft_bench_memory(const ft_config *config, ft_format format, FILE *out, const ft_log *log,
                          ft_error *error);

#ifdef __cplusplus
}
#endif

#endif

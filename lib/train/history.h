/* What a run has done, and the files in which transformers would report it. */
#ifndef FT_TRAIN_HISTORY_H
#define FT_TRAIN_HISTORY_H

#include <stdio.h>

#include "base/json.h"

typedef enum {
    FT_LOGGED_UPDATES,
    FT_LOGGED_EVALUATION,
    FT_LOGGED_PREDICTION,
    FT_LOGGED_RUN
} ft_entry_kind;

/* One entry of log_history. Entries stay in this small form until they are written. */
typedef struct {
    ft_entry_kind kind;
    int64_t step;
    double epoch, loss;
    double gradient_norm, learning_rate; /* updates only */
    double seconds, examples, steps;     /* the others */
    json_object *metrics; /* of predictions, or NULL; the history takes a reference of its own */
} ft_history_entry;

typedef struct {
    ft_history_entry *entries;
    size_t count, capacity;
} ft_history;

ft_status ft_history_add(ft_history *history, const ft_history_entry *entry, ft_error *error);
void ft_history_free(ft_history *history);

/* Adds the entry's fields to `object`, without its step. */
void ft_history_entry_fields(const ft_history_entry *entry, json_object *object);

/* trainer_state.json: the fields of `state`, and log_history. */
ft_status ft_history_write(const ft_history *history, json_object *state, const char *path,
                           ft_error *error);

#endif

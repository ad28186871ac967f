#ifndef FT_TRAIN_RESULTS_H
#define FT_TRAIN_RESULTS_H

#include "train/loop.h"

/* Writes what the loop has to report into the output folder: trainer_state.json and
 * train_results.json if it trained, eval_results.json if it evaluated, and all_results.json, which
 * also goes to `out` unless that is NULL. */
ft_status ft_write_results(const ft_loop *loop, FILE *out, ft_error *error);

#endif

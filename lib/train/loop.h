/* The training loop: update after update, with logging and evaluation when they are due. */
#ifndef FT_TRAIN_LOOP_H
#define FT_TRAIN_LOOP_H

#include "text/order.h"
#include "train/engine.h"
#include "train/history.h"
#include "train/predictions.h"
#include "train/selection.h"

/* Start from {0} with `engine` set. */
typedef struct {
    ft_engine *engine;
    ft_order order;
    int64_t total_steps, step; /* `step` updates are done */
    int64_t examples, tokens;  /* that they took */
    double update_seconds;     /* likewise, without evaluations */
    double latest_loss, loss_sum;
    double unlogged_loss;
    int64_t logged_step;
    ft_history history;
    ft_history_entry summary;    /* once ft_loop_run is done */
    ft_history_entry evaluation; /* the latest, if `evaluated` */
    bool evaluated;
    ft_predictions predictions; /* of that evaluation, on rank 0 */
    ft_selection selection;
    ft_history_entry prediction; /* of the test set, once it has metrics */
} ft_loop;

/* Fixes the order of the examples and the number of updates. */
ft_status ft_loop_prepare(ft_loop *loop, ft_error *error);
ft_status ft_loop_run(ft_loop *loop, ft_error *error);
void ft_loop_free(ft_loop *loop);

/* The epochs that so many updates make. */
double ft_loop_epoch_at(const ft_loop *loop, int64_t step);
double ft_loop_epoch(const ft_loop *loop);

#endif

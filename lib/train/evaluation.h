/* Judging the model during and after training: loss, predictions, metrics, and keeping the best.
 * All ranks make these calls. Rank 0 alone scores and writes, and shares what decides the run. */
#ifndef FT_TRAIN_EVALUATION_H
#define FT_TRAIN_EVALUATION_H

#include "train/loop.h"

/* Makes generation part of the plan, if any set is predicted. */
ft_status ft_plan_predictions(ft_job *job, ft_error *error);

/* With the data loaded: refuses now what would make an evaluation or a selection fail later. */
ft_status ft_check_evaluation(const ft_job *job, ft_error *error);

/* Unless the weights are those of the latest evaluation. With load_best_model_at_end, a model that
 * is the best so far goes to output_dir. */
ft_status ft_loop_evaluate(ft_loop *loop, ft_error *error);

/* Goes back to the model that was kept, if it is not the last, and evaluates it. */
ft_status ft_loop_restore_best(ft_loop *loop, ft_error *error);

/* The test set. */
ft_status ft_loop_predict(ft_loop *loop, ft_error *error);

#endif

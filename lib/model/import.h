/* Giving a new model its weights. They stream through the staging block and are never held twice.
 */
#ifndef FT_MODEL_IMPORT_H
#define FT_MODEL_IMPORT_H

#include "device/staging.h"
#include "model/model.h"

/* Whether `weights` has every tensor of the layout in the right shape. Reads headers only. The
 * stored embedding and head have `stored_vocabulary` rows, which may be fewer than the layout's. */
ft_status ft_layout_check_weights(const ft_layout *layout, const ft_weights *weights,
                                  int stored_vocabulary, ft_error *error);

/* Rows that the stored embedding and head lack start as the mean of the others. */
ft_status ft_model_load(ft_model *model, ft_staging *staging, const ft_weights *weights,
                        int stored_vocabulary, ft_error *error);

/* On all ranks: gives them the weights that one rank reads from a file that this model was saved
 * to. The others pass NULL, and need no access to it. */
ft_status ft_model_reload(ft_model *model, ft_staging *staging, const ft_weights *weights,
                          ft_error *error);

/* T5's own initialisation; the same on every backend. */
ft_status ft_model_initialize(ft_model *model, ft_staging *staging, uint64_t key, ft_error *error);

#endif

/* Writing a model's tensors as safetensors, under transformers' names. A file appears whole or not
 * at all. */
#ifndef FT_MODEL_EXPORT_H
#define FT_MODEL_EXPORT_H

#include "device/staging.h"
#include "model/model.h"

/* With the head as ft_architecture_saved_head says. Refuses weights that are not finite. */
ft_status ft_model_save_weights(const ft_model *model, ft_staging *staging, const char *path,
                                ft_error *error);

/* During an update, after its last micro-batch. */
ft_status ft_model_save_gradients(const ft_model *model, ft_staging *staging, const char *path,
                                  ft_error *error);

#endif

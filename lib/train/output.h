/* The output folder: checked before the work starts, filled when it ends. */
#ifndef FT_TRAIN_OUTPUT_H
#define FT_TRAIN_OUTPUT_H

#include "train/engine.h"

/* Refuses a folder that holds a model, unless overwrite_output_dir is set. Changes nothing. */
ft_status ft_check_output_folder(const ft_config *config, ft_error *error);

/* For a job that does not train: warns if the folder holds a model that the job does not use. */
ft_status ft_warn_of_other_model(const ft_job *job, ft_error *error);

/* Creates the folder, and finds out now if `bytes` cannot be written there later. */
ft_status ft_prepare_output_folder(const ft_config *config, size_t bytes, ft_error *error);

/* Weights, config and tokenizer, for from_pretrained. Call it on all ranks: the others wait for
 * the one that writes, so that nothing they do can cut it short. */
ft_status ft_save_model(ft_engine *engine, ft_error *error);

ft_status ft_output_path(const ft_config *config, const char *name, ft_path *path, ft_error *error);
ft_status ft_save_json(const ft_config *config, const char *name, json_object *value,
                       ft_error *error);

#endif

/* Which files hold a folder's weights. */
#ifndef FT_WEIGHTS_SHARD_INDEX_H
#define FT_WEIGHTS_SHARD_INDEX_H

#include <stdbool.h>

#include "base/json.h"

#define FT_WEIGHTS_FILE "model.safetensors"
#define FT_WEIGHTS_INDEX_FILE "model.safetensors.index.json"
#define FT_PICKLE_FILE "pytorch_model.bin"
#define FT_PICKLE_INDEX_FILE "pytorch_model.bin.index.json"

/* Gives an object whose keys are the shards that the folder's index names, each of them a plain
 * name. The caller releases it. */
ft_status ft_shard_index_read(const char *folder, json_object **shards, ft_error *error);

/* True for letters, digits, '.', '_' and '-', with no '.' in front: safe in a path and in a URL. */
bool ft_is_plain_name(const char *name, size_t length);

/* Sets the refusal for a model without safetensors weights. */
void ft_explain_missing_weights(const char *model, bool has_pickle, ft_error *error);

#endif

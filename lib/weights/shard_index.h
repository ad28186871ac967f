/* Which files hold a folder's weights. */
#ifndef FT_WEIGHTS_SHARD_INDEX_H
#define FT_WEIGHTS_SHARD_INDEX_H

#include "base/files.h"

#define FT_WEIGHTS_FILE "model.safetensors"
#define FT_WEIGHTS_INDEX_FILE "model.safetensors.index.json"
#define FT_PICKLE_FILE "pytorch_model.bin"
#define FT_PICKLE_INDEX_FILE "pytorch_model.bin.index.json"

typedef ft_status (*ft_shard_visitor)(void *context, const char *name, ft_error *error);

/* Visits once each shard that the folder's index names, having checked that all are plain names. */
ft_status ft_visit_shards(const char *folder, ft_shard_visitor visitor, void *context,
                          ft_error *error);

/* True for letters, digits, '.', '_' and '-', with no '.' in front: safe in a path and in a URL. */
bool ft_is_plain_name(const char *name, size_t length);

/* Sets the refusal for a model without safetensors weights. */
void ft_explain_missing_weights(const char *model, bool has_pickle, ft_error *error);

#endif

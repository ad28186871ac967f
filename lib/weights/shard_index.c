#include "weights/shard_index.h"

#include <string.h>

#include "base/json.h"

bool ft_is_plain_name(const char *name, size_t length) {
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    return length > 0 && length <= 200 && name[0] != '.' && strspn(name, allowed) >= length;
}

/* `shards` serves as a set that keeps its order. */
static ft_status collect_shards(const char *path, json_object *map, json_object *shards,
                                ft_error *error) {
    if (!json_object_is_type(map, json_type_object) || json_object_object_length(map) == 0) {
        return FT_FAIL(error, FT_BAD_INPUT,
                       "%s has no \"weight_map\" of tensors; download or copy it again", path);
    }
    json_object_object_foreach(map, tensor, shard) {
        const char *name = json_object_get_string(shard);
        if (!ft_is_plain_name(name, (size_t)json_object_get_string_len(shard))) {
            return FT_FAIL(error, FT_BAD_INPUT,
                           "%s puts %.200s in %.200s; a shard must be a file beside the index, "
                           "named with letters, digits, '.', '_' and '-'",
                           path, tensor, json_object_to_json_string(shard));
        }
        if (json_object_object_add(shards, name, NULL) != 0) {
            return FT_OUT_OF_MEMORY(error);
        }
    }
    return FT_OK;
}

static ft_status visit_map(const char *path, json_object *map, json_object *shards,
                           ft_shard_visitor visitor, void *context, ft_error *error) {
    FT_TRY(collect_shards(path, map, shards, error));
    json_object_object_foreach(shards, name, nothing) {
        (void)nothing;
        FT_TRY(visitor(context, name, error));
    }
    return FT_OK;
}

ft_status ft_visit_shards(const char *folder, ft_shard_visitor visitor, void *context,
                          ft_error *error) {
    ft_path path;
    json_object *index = NULL;
    FT_TRY(ft_path_format(&path, error, "%s/" FT_WEIGHTS_INDEX_FILE, folder));
    FT_TRY(ft_json_read_object(path.text, &index, error));
    json_object *map = json_object_object_get(index, "weight_map");
    json_object *shards = json_object_new_object();
    const ft_status status = shards == NULL
                                 ? FT_OUT_OF_MEMORY(error)
                                 : visit_map(path.text, map, shards, visitor, context, error);
    json_object_put(shards);
    json_object_put(index);
    return status;
}

void ft_explain_missing_weights(const char *model, bool has_pickle, ft_error *error) {
    if (has_pickle) {
        ft_error_set(error,
                     "%s has no safetensors weights, and " FT_PICKLE_FILE " is not supported; "
                     "convert the model, then use the folder \"converted\": python -c \"import "
                     "transformers as t; [c.from_pretrained('%s').save_pretrained('converted') for "
                     "c in (t.AutoModelForSeq2SeqLM, t.AutoTokenizer)]\"",
                     model, model);
    } else {
        ft_error_set(error,
                     "%s has no " FT_WEIGHTS_FILE "; name a saved model, or give it as config_name "
                     "to train from scratch",
                     model);
    }
}

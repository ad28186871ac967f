#include "weights/shard_index.h"

#include <string.h>

#include "base/json.h"
#include "weights/formats/safetensors_header.h"
#include "weights/formats/torch_file.h"

const ft_weights_form ft_weights_forms[FT_WEIGHTS_FORM_COUNT] = {
    {FT_WEIGHTS_FILE, false, ft_safetensors_read_header},
    {FT_WEIGHTS_FILE ".index.json", true, ft_safetensors_read_header},
    {"pytorch_model.bin", false, ft_torch_read_header},
    {"pytorch_model.bin.index.json", true, ft_torch_read_header},
};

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

ft_status ft_visit_shards(const char *folder, const ft_weights_form *form, ft_shard_visitor visitor,
                          void *context, ft_error *error) {
    if (!form->is_index) {
        return visitor(context, form->file, error);
    }
    ft_path path;
    json_object *index = NULL;
    FT_TRY(ft_path_format(&path, error, "%s/%s", folder, form->file));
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

/* A folder may describe its tokenizer several times over, as transformers' formats changed. Like
 * transformers, this prefers tokenizer.json to spiece.model, and then applies the added tokens in
 * the order of their ids. */
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/units.h"
#include "text/tokenizer/charsmap.h"
#include "text/tokenizer/spiece_model.h"
#include "text/tokenizer/tokenizer_files.h"

#define MAX_MODEL_BYTES (256 * FT_MIB)

static ft_status read_optional(const char *folder, const char *name, json_object **object,
                               ft_error *error) {
    ft_path path;
    FT_TRY(ft_path_format(&path, error, "%s/%s", folder, name));
    return ft_is_file(path.text) ? ft_json_read_object(path.text, object, error) : FT_OK;
}

static ft_status read_files(const char *folder, ft_tokenizer_files *files, ft_error *error) {
    FT_TRY(read_optional(folder, "tokenizer_config.json", &files->config, error));
    FT_TRY(read_optional(folder, "tokenizer.json", &files->pipeline, error));
    FT_TRY(read_optional(folder, "added_tokens.json", &files->added, error));
    return read_optional(folder, "special_tokens_map.json", &files->special, error);
}

static ft_status decode_base64(const char *text, ft_buffer *decoded, ft_error *error) {
    const size_t length = strlen(text);
    FT_TRY(ft_buffer_append(decoded, text, length, error)); /* for the room */
    const int size =
        EVP_DecodeBlock((unsigned char *)decoded->bytes, (const unsigned char *)text, (int)length);
    const size_t padding = length - strcspn(text, "=");
    if (size < 0 || padding > (size_t)size) {
        return FT_FAIL(error, FT_BAD_INPUT, "its charsmap is not base64; copy the file again");
    }
    decoded->size = (size_t)size - padding;
    decoded->bytes[decoded->size] = '\0';
    return FT_OK;
}

static ft_status read_normalizer_step(const json_object *step, ft_buffer *charsmap,
                                      ft_error *error) {
    const char *type = ft_json_string(step, "type");
    const char *rules = ft_json_string(step, "precompiled_charsmap");
    if (rules != NULL && charsmap->size == 0) {
        return decode_base64(rules, charsmap, error);
    }
    /* Converted models strip and merge spaces in further steps, as splitting into words does. */
    const char *pattern =
        ft_json_string(ft_json_member(step, "pattern", json_type_object), "Regex");
    const bool merges_spaces = pattern != NULL && strcmp(pattern, " {2,}") == 0;
    if (type == NULL || strcmp(type, "Strip") == 0 ||
        (strcmp(type, "Precompiled") == 0 && rules == NULL) ||
        (strcmp(type, "Replace") == 0 && merges_spaces)) {
        return FT_OK;
    }
    return FT_FAIL(error, FT_BAD_INPUT,
                   "its normalizer %.40s is not supported; use the tokenizer of T5, mT5 or ByT5",
                   type);
}

static ft_status read_pipeline(const json_object *pipeline, ft_vocabulary *vocabulary,
                               ft_error *error) {
    const json_object *model = ft_json_member(pipeline, "model", json_type_object);
    const json_object *pieces = ft_json_member(model, "vocab", json_type_array);
    if (pieces == NULL ||
        json_object_get_boolean(ft_json_member(model, "byte_fallback", json_type_boolean))) {
        return FT_FAIL(error, FT_BAD_INPUT,
                       "it is not a unigram model without byte fallback; use the tokenizer of T5, "
                       "mT5 or ByT5");
    }
    for (size_t i = 0; i < ft_list_length(pieces); i++) {
        const json_object *pair = json_object_array_get_idx(pieces, i);
        const bool is_pair = ft_list_length(pair) == 2;
        json_object *text = is_pair ? json_object_array_get_idx(pair, 0) : NULL;
        const json_object *score = is_pair ? json_object_array_get_idx(pair, 1) : NULL;
        if (!json_object_is_type(score, json_type_double) &&
            !json_object_is_type(score, json_type_int)) {
            return FT_FAIL(error, FT_BAD_INPUT,
                           "piece %zu is not a [text, score] pair; copy the file again", i);
        }
        FT_TRY(ft_vocabulary_add_piece(vocabulary, json_object_get_string(text),
                                       (size_t)json_object_get_string_len(text),
                                       json_object_get_double(score), error));
    }
    const json_object *normalizer = ft_json_member(pipeline, "normalizer", json_type_object);
    const json_object *steps = ft_json_member(normalizer, "normalizers", json_type_array);
    for (size_t i = 0; i < ft_list_length(steps); i++) {
        FT_TRY(read_normalizer_step(json_object_array_get_idx(steps, i), &vocabulary->charsmap,
                                    error));
    }
    return steps != NULL ? FT_OK : read_normalizer_step(normalizer, &vocabulary->charsmap, error);
}

static ft_status check_pieces(const ft_vocabulary *vocabulary, ft_error *error) {
    for (int id = 0; id <= FT_UNKNOWN_ID; id++) {
        if (ft_vocabulary_find(vocabulary, ft_fixed_token(id)) != id) {
            return FT_FAIL(error, FT_BAD_INPUT,
                           "id %d is not %s; use the tokenizer of T5, mT5 or ByT5", id,
                           ft_fixed_token(id));
        }
    }
    if (!ft_charsmap_is_valid(&vocabulary->charsmap)) {
        return FT_FAIL(error, FT_BAD_INPUT, "its charsmap is damaged; copy the file again");
    }
    return FT_OK;
}

static ft_status read_pieces(const char *folder, const ft_tokenizer_files *files,
                             ft_vocabulary *vocabulary, ft_error *error) {
    ft_path path;
    ft_buffer *file = &vocabulary->spiece_file;
    FT_TRY(ft_path_format(&path, error, "%s/spiece.model", folder));
    if (ft_is_file(path.text)) {
        FT_TRY(ft_read_file(path.text, MAX_MODEL_BYTES, &file->bytes, &file->size, error));
    } else if (files->pipeline == NULL) {
        return FT_FAIL(error, FT_BAD_INPUT,
                       "%s has no spiece.model or tokenizer.json; set tokenizer_name to a model "
                       "that has one, or put \"tokenizer_class\": \"ByT5Tokenizer\" in the model's "
                       "config to read bytes",
                       folder);
    }
    ft_status status = files->pipeline != NULL ? read_pipeline(files->pipeline, vocabulary, error)
                                               : ft_spiece_model_read(file, vocabulary, error);
    if (status == FT_OK) {
        status = check_pieces(vocabulary, error);
    }
    if (status != FT_OK) {
        ft_error_prefix(error, "%s/%s", folder,
                        files->pipeline != NULL ? "tokenizer.json" : "spiece.model");
    }
    return status;
}

static ft_status load(const char *folder, const char *tokenizer_class, ft_tokenizer_files *files,
                      ft_vocabulary *vocabulary, ft_error *error) {
    if (folder != NULL) {
        FT_TRY(read_files(folder, files, error));
    }
    const char *own_class = ft_json_string(files->config, "tokenizer_class");
    tokenizer_class = own_class != NULL ? own_class : tokenizer_class;
    if (tokenizer_class != NULL && strcmp(tokenizer_class, "ByT5Tokenizer") == 0) {
        FT_TRY(ft_vocabulary_add_bytes(vocabulary, error));
    } else if (folder == NULL) {
        return FT_FAIL(error, FT_BAD_INPUT, "no tokenizer is named; set tokenizer_name");
    } else {
        FT_TRY(read_pieces(folder, files, vocabulary, error));
    }
    const int longest = ft_count_of(json_object_object_get(files->config, "model_max_length"));
    vocabulary->model_max_length = longest > 0 ? longest : 0;
    const ft_status status = ft_add_cut_tokens(files, vocabulary, error);
    if (status != FT_OK && folder != NULL) {
        ft_error_prefix(error, "the tokenizer in %s", folder);
    }
    return status;
}

ft_status ft_vocabulary_load(ft_vocabulary *vocabulary, const char *folder,
                             const char *tokenizer_class, ft_error *error) {
    ft_tokenizer_files files = {0};
    const ft_status status = load(folder, tokenizer_class, &files, vocabulary, error);
    json_object_put(files.config);
    json_object_put(files.pipeline);
    json_object_put(files.added);
    json_object_put(files.special);
    return status;
}

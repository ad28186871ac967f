/* transformers 5 takes only the pieces and the charsmap from tokenizer.json and imposes its own
 * pipeline, while version 4 runs the pipeline in the file. Writing that of version 5 makes them
 * agree. */
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/json.h"
#include "text/tokenizer/vocabulary.h"

#define METASPACE                                                                                  \
    "{'type': 'Metaspace', 'replacement': '" FT_WORD_MARK "', 'add_prefix_space': true,"           \
    " 'prepend_scheme': 'always', 'split': true}"
#define SEQUENCE(name) "{'Sequence': {'id': '" name "', 'type_id': 0}}"
#define EOS "{'SpecialToken': {'id': '</s>', 'type_id': 0}}"

// clang-format off
static const char pipeline_template[] =
    "{'version': '1.0', 'truncation': null, 'padding': null, 'added_tokens': [],"
    " 'normalizer': null,"
    " 'pre_tokenizer': {'type': 'Sequence',"
    "                   'pretokenizers': [{'type': 'WhitespaceSplit'}, " METASPACE "]},"
    " 'post_processor': {"
    "     'type': 'TemplateProcessing',"
    "     'single': [" SEQUENCE("A") ", " EOS "],"
    "     'pair': [" SEQUENCE("A") ", " EOS ", " SEQUENCE("B") ", " EOS "],"
    "     'special_tokens': {'</s>': {'id': '</s>', 'ids': [1], 'tokens': ['</s>']}}},"
    " 'decoder': " METASPACE ","
    " 'model': {'type': 'Unigram', 'unk_id': 2, 'byte_fallback': false, 'vocab': []}}";

static const char config_template[] =
    "{'pad_token': '<pad>', 'eos_token': '</s>', 'unk_token': '<unk>',"
    " 'clean_up_tokenization_spaces': false,"
    " 'additional_special_tokens': [], 'added_tokens_decoder': {}}";
// clang-format on

static json_object *describe(const ft_token *token) {
    json_object *object = json_object_new_object();
    json_object_object_add(object, "content", json_object_new_string(token->text));
    for (size_t i = 0; i < FT_CUT_RULE_KEY_COUNT; i++) {
        const bool flag = *((const bool *)&token->rule + ft_cut_rule_keys[i].offset);
        json_object_object_add(object, ft_cut_rule_keys[i].key, json_object_new_boolean(flag));
    }
    return object;
}

/* transformers wants "extra_ids" to be 0 or the number of special tokens that look like sentinels,
 * and reading the folder adds any of that many sentinels that are missing. */
static int count_sentinels(const ft_vocabulary *vocabulary) {
    int count = 0;
    for (int id = 0; id < vocabulary->count; id++) {
        const ft_token *token = &vocabulary->tokens[id];
        count += token->rule.special && strstr(token->text, FT_SENTINEL_PREFIX) != NULL;
    }
    for (int number = 0; number < count; number++) {
        char text[32];
        snprintf(text, sizeof text, FT_SENTINEL_PREFIX "%d>", number);
        const int id = ft_vocabulary_find(vocabulary, text);
        if (id < 0 || !vocabulary->tokens[id].rule.special) {
            return 0;
        }
    }
    return count;
}

static void fill_config(const ft_vocabulary *vocabulary, json_object *config) {
    json_object *specials = json_object_object_get(config, "additional_special_tokens");
    json_object *by_id = json_object_object_get(config, "added_tokens_decoder");
    for (int id = 0; id < vocabulary->count; id++) {
        const ft_token *token = &vocabulary->tokens[id];
        if (token->cut_out) {
            char key[16];
            snprintf(key, sizeof key, "%d", id);
            json_object_object_add(by_id, key, describe(token));
        }
        if (token->rule.special && id > FT_UNKNOWN_ID) {
            json_object_array_add(specials, json_object_new_string(token->text));
        }
    }
    json_object_object_add(config, "extra_ids", json_object_new_int(count_sentinels(vocabulary)));
    json_object_object_add(
        config, "tokenizer_class",
        json_object_new_string(vocabulary->bytes ? "ByT5Tokenizer" : "T5Tokenizer"));
    if (vocabulary->model_max_length > 0) {
        json_object_object_add(config, "model_max_length",
                               json_object_new_int64(vocabulary->model_max_length));
    }
}

static ft_status set_normalizer(const ft_buffer *charsmap, json_object *pipeline, ft_error *error) {
    unsigned char *text = malloc((charsmap->size + 2) / 3 * 4 + 1);
    if (text == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    EVP_EncodeBlock(text, (const unsigned char *)charsmap->bytes, (int)charsmap->size);
    json_object *normalizer = json_object_new_object();
    json_object_object_add(normalizer, "type", json_object_new_string("Precompiled"));
    json_object_object_add(normalizer, "precompiled_charsmap",
                           json_object_new_string((char *)text));
    json_object_object_add(pipeline, "normalizer", normalizer);
    free(text);
    return FT_OK;
}

static ft_status fill_pipeline(const ft_vocabulary *vocabulary, json_object *pipeline,
                               ft_error *error) {
    json_object *added = json_object_object_get(pipeline, "added_tokens");
    for (int id = 0; id < vocabulary->count; id++) {
        if (vocabulary->tokens[id].cut_out) {
            json_object *object = describe(&vocabulary->tokens[id]);
            json_object_object_add(object, "id", json_object_new_int(id));
            json_object_array_add(added, object);
        }
    }
    return vocabulary->charsmap.size == 0 ? FT_OK
                                          : set_normalizer(&vocabulary->charsmap, pipeline, error);
}

/* One at a time: as a tree they would take 300 bytes each, outside the run's memory plan. */
static void print_pieces(const ft_vocabulary *vocabulary, FILE *stream) {
    for (int id = 0; id < vocabulary->piece_count; id++) {
        json_object *text = json_object_new_string(vocabulary->tokens[id].text);
        json_object *score = ft_json_number(vocabulary->tokens[id].score);
        fprintf(stream, "%s\n[%s,%s]", id > 0 ? "," : "",
                json_object_to_json_string_ext(text, JSON_C_TO_STRING_NOSLASHESCAPE),
                json_object_to_json_string(score));
        json_object_put(text);
        json_object_put(score);
    }
}

/* The list of pieces is the last thing in the pipeline, and still empty there. */
static ft_status write_pipeline(const ft_vocabulary *vocabulary, json_object *pipeline,
                                const char *path, ft_error *error) {
    FT_TRY(fill_pipeline(vocabulary, pipeline, error));
    const char *text = json_object_to_json_string_ext(pipeline, JSON_C_TO_STRING_NOSLASHESCAPE);
    if (text == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    const char *list_end = strrchr(text, ']');
    ft_output output;
    FT_TRY(ft_output_open(&output, path, error));
    fwrite(text, 1, (size_t)(list_end - text), output.stream);
    print_pieces(vocabulary, output.stream);
    fprintf(output.stream, "%s\n", list_end);
    return ft_output_commit(&output, error);
}

static ft_status write_config(const ft_vocabulary *vocabulary, json_object *config,
                              const char *path, ft_error *error) {
    fill_config(vocabulary, config);
    return ft_json_write(path, config, error);
}

typedef ft_status (*document_writer)(const ft_vocabulary *vocabulary, json_object *document,
                                     const char *path, ft_error *error);

static ft_status write_document(const ft_vocabulary *vocabulary, const char *folder,
                                const char *name, const char *template, document_writer write,
                                ft_error *error) {
    ft_path path;
    FT_TRY(ft_path_format(&path, error, "%s/%s", folder, name));
    json_object *document = json_tokener_parse(template); /* which accepts single quotes */
    const ft_status status =
        document == NULL ? FT_OUT_OF_MEMORY(error) : write(vocabulary, document, path.text, error);
    json_object_put(document);
    return status;
}

/* A file from an earlier save would contradict this one. */
static ft_status remove_stale(const char *folder, const char *name, ft_error *error) {
    ft_path path;
    FT_TRY(ft_path_format(&path, error, "%s/%s", folder, name));
    return ft_remove_stale(path.text, error);
}

/* For tools that read nothing else. */
static ft_status write_spiece_file(const ft_buffer *file, const char *folder, ft_error *error) {
    if (file->size == 0) {
        return remove_stale(folder, "spiece.model", error);
    }
    ft_path path;
    FT_TRY(ft_path_format(&path, error, "%s/spiece.model", folder));
    return ft_write_file(path.text, file->bytes, file->size, error);
}

ft_status ft_vocabulary_save(const ft_vocabulary *vocabulary, const char *folder, ft_error *error) {
    FT_TRY(vocabulary->bytes ? remove_stale(folder, "tokenizer.json", error)
                             : write_document(vocabulary, folder, "tokenizer.json",
                                              pipeline_template, write_pipeline, error));
    FT_TRY(write_document(vocabulary, folder, "tokenizer_config.json", config_template,
                          write_config, error));
    FT_TRY(write_spiece_file(&vocabulary->spiece_file, folder, error));
    FT_TRY(remove_stale(folder, "added_tokens.json", error));
    return remove_stale(folder, "special_tokens_map.json", error);
}

/* The tokens that a folder has cut out of the text: special tokens, sentinels and added tokens. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "text/tokenizer/tokenizer_files.h"

enum { MAX_SENTINELS = 1 << 16 };

/* A token is written as its text, or as an object with "content" and the keys of its rule. */
static const char *token_text(json_object *token) {
    return json_object_is_type(token, json_type_string) ? json_object_get_string(token)
                                                        : ft_json_string(token, "content");
}

static ft_cut_rule token_rule(const json_object *token, ft_cut_rule rule) {
    for (size_t i = 0; i < FT_CUT_RULE_KEY_COUNT; i++) {
        const json_object *flag = ft_json_member(token, ft_cut_rule_keys[i].key, json_type_boolean);
        if (flag != NULL) {
            *((bool *)&rule + ft_cut_rule_keys[i].offset) = json_object_get_boolean(flag);
        }
    }
    return rule;
}

/* An added token as one of the files declares it. */
typedef struct {
    int64_t id;
    size_t order; /* of two declarations, the later holds */
    const char *text;
    ft_cut_rule rule;
    bool has_rule;
} declaration;

typedef struct {
    declaration *items;
    size_t count, capacity;
} declarations;

static ft_status declare(declarations *list, int64_t id, const char *text, const json_object *token,
                         ft_error *error) {
    declaration *items = ft_grow(list->items, &list->capacity, list->count + 1, sizeof *items);
    if (items == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    list->items = items;
    items[list->count] =
        (declaration){id, list->count, text != NULL ? text : "",
                      token_rule(token, (ft_cut_rule){.normalized = true}), token != NULL};
    list->count++;
    return FT_OK;
}

static ft_status collect_declarations(const ft_tokenizer_files *files, declarations *list,
                                      ft_error *error) {
    json_object *numbered = ft_json_member(files->config, "added_tokens_decoder", json_type_object);
    if (numbered != NULL) { /* then transformers looks at no other file */
        json_object_object_foreach(numbered, id, token) {
            FT_TRY(declare(list, strtoll(id, NULL, 10), token_text(token), token, error));
        }
        return FT_OK;
    }
    if (files->added != NULL) {
        json_object_object_foreach(files->added, text, id) {
            FT_TRY(declare(list, ft_count_of(id), text, NULL, error));
        }
    }
    const json_object *tokens = ft_json_member(files->pipeline, "added_tokens", json_type_array);
    for (size_t i = 0; i < ft_list_length(tokens); i++) {
        json_object *token = json_object_array_get_idx(tokens, i);
        FT_TRY(declare(list, ft_count_of(json_object_object_get(token, "id")), token_text(token),
                       token, error));
    }
    return FT_OK;
}

static int by_id(const void *left, const void *right) {
    const declaration *a = left, *b = right;
    if (a->id != b->id) {
        return a->id < b->id ? -1 : 1;
    }
    return a->order < b->order ? -1 : 1;
}

static ft_status apply_declaration(const declaration *token, ft_vocabulary *vocabulary,
                                   ft_error *error) {
    const int known = ft_vocabulary_find(vocabulary, token->text);
    const int id = known >= 0 ? known : vocabulary->count;
    if (token->id < 0) {
        return FT_FAIL(error, FT_BAD_INPUT,
                       "the id of the added token \"%.60s\" is not a whole number; it must be %d",
                       token->text, id);
    }
    if (id != token->id) {
        return FT_FAIL(error, FT_BAD_INPUT,
                       "the added token \"%.60s\" claims id %lld but comes at %d; use tokenizer "
                       "files from a single save",
                       token->text, (long long)token->id, id);
    }
    const bool settled = known >= 0 && vocabulary->tokens[known].cut_out && !token->has_rule;
    return settled ? FT_OK : ft_vocabulary_cut_out(vocabulary, token->text, token->rule, error);
}

static ft_status add_declared(const ft_tokenizer_files *files, ft_vocabulary *vocabulary,
                              ft_error *error) {
    declarations list = {0};
    ft_status status = collect_declarations(files, &list, error);
    if (list.count > 0) {
        qsort(list.items, list.count, sizeof *list.items, by_id);
    }
    for (size_t i = 0; i < list.count && status == FT_OK; i++) {
        status = apply_declaration(&list.items[i], vocabulary, error);
    }
    free(list.items);
    return status;
}

/* A token that is already cut out keeps the rest of its rule. */
static ft_status make_special(ft_vocabulary *vocabulary, const char *text, ft_cut_rule rule,
                              ft_error *error) {
    const int id = ft_vocabulary_find(vocabulary, text);
    if (id >= 0 && vocabulary->tokens[id].cut_out) {
        rule = vocabulary->tokens[id].rule;
    }
    rule.special = true;
    return ft_vocabulary_cut_out(vocabulary, text, rule, error);
}

static json_object *setting(const ft_tokenizer_files *files, const char *key) {
    json_object *value = json_object_object_get(files->special, key);
    return value != NULL ? value : json_object_object_get(files->config, key);
}

static ft_status add_fixed(const ft_tokenizer_files *files, ft_vocabulary *vocabulary,
                           ft_error *error) {
    static const char *const keys[] = {
        [FT_PAD_ID] = "pad_token", [FT_EOS_ID] = "eos_token", [FT_UNKNOWN_ID] = "unk_token"};
    const ft_cut_rule usual = {.lstrip = vocabulary->bytes, .rstrip = vocabulary->bytes};
    for (int id = 0; id <= FT_UNKNOWN_ID; id++) {
        FT_TRY(make_special(vocabulary, ft_fixed_token(id),
                            token_rule(setting(files, keys[id]), usual), error));
    }
    const char *eos = token_text(setting(files, keys[FT_EOS_ID]));
    if (eos != NULL && strcmp(eos, ft_fixed_token(FT_EOS_ID)) != 0) {
        return FT_FAIL(error, FT_BAD_INPUT,
                       "\"eos_token\" is \"%.60s\", but texts can only end with </s>; set it back",
                       eos);
    }
    return FT_OK;
}

/* T5 has no use for these roles, but a token that is given one is special. */
static ft_status add_named(const ft_tokenizer_files *files, ft_vocabulary *vocabulary,
                           ft_error *error) {
    static const char *const keys[] = {"bos_token", "unk_token", "sep_token",
                                       "pad_token", "cls_token", "mask_token"};
    for (size_t i = 0; i < FT_COUNT(keys); i++) {
        json_object *token = setting(files, keys[i]);
        const char *text = token_text(token);
        if (text != NULL && text[0] != '\0') {
            FT_TRY(make_special(vocabulary, text, token_rule(token, (ft_cut_rule){0}), error));
        }
    }
    return FT_OK;
}

/* transformers 4 and 5 name the list differently. */
static ft_status add_listed(const ft_tokenizer_files *files, ft_vocabulary *vocabulary,
                            ft_error *error) {
    static const char *const keys[] = {"additional_special_tokens", "extra_special_tokens"};
    for (size_t key = 0; key < FT_COUNT(keys); key++) {
        const json_object *tokens = setting(files, keys[key]);
        for (size_t i = 0; i < ft_list_length(tokens); i++) {
            json_object *token = json_object_array_get_idx(tokens, i);
            const char *text = token_text(token);
            FT_TRY(make_special(vocabulary, text != NULL ? text : "",
                                token_rule(token, (ft_cut_rule){0}), error));
        }
    }
    return FT_OK;
}

/* spiece.model lacks the sentinels: they follow its pieces, counting down. ByT5's count up. */
static ft_status add_sentinels(const ft_tokenizer_files *files, bool descending,
                               ft_vocabulary *vocabulary, ft_error *error) {
    json_object *stated = json_object_object_get(files->config, "extra_ids");
    const int usual = vocabulary->bytes ? 125 : 100;
    const int count = stated != NULL ? ft_count_of(stated) : usual;
    if (count < 0 || count > MAX_SENTINELS) {
        return FT_FAIL(error, FT_BAD_INPUT,
                       "\"extra_ids\" is %.60s; it must be a whole number from 0 to %d",
                       json_object_to_json_string(stated), MAX_SENTINELS);
    }
    for (int i = 0; i < count; i++) {
        char text[32];
        snprintf(text, sizeof text, FT_SENTINEL_PREFIX "%d>", descending ? count - 1 - i : i);
        if (descending && ft_vocabulary_find(vocabulary, text) < 0) {
            FT_TRY(ft_vocabulary_add_piece(vocabulary, text, strlen(text), 0, error));
        }
        FT_TRY(make_special(vocabulary, text, (ft_cut_rule){0}, error));
    }
    return FT_OK;
}

ft_status ft_add_cut_tokens(const ft_tokenizer_files *files, ft_vocabulary *vocabulary,
                            ft_error *error) {
    FT_TRY(add_fixed(files, vocabulary, error));
    if (!vocabulary->bytes && files->pipeline == NULL) {
        FT_TRY(add_sentinels(files, true, vocabulary, error));
    }
    FT_TRY(add_declared(files, vocabulary, error));
    FT_TRY(add_named(files, vocabulary, error));
    FT_TRY(add_listed(files, vocabulary, error));
    return add_sentinels(files, false, vocabulary, error);
}

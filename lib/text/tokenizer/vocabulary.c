#include "text/tokenizer/vocabulary.h"

#include <json-c/linkhash.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "text/tokenizer/charsmap.h"
#include "text/utf8.h"

const ft_cut_rule_key ft_cut_rule_keys[FT_CUT_RULE_KEY_COUNT] = {
    {"single_word", offsetof(ft_cut_rule, single_word)},
    {"lstrip", offsetof(ft_cut_rule, lstrip)},
    {"rstrip", offsetof(ft_cut_rule, rstrip)},
    {"normalized", offsetof(ft_cut_rule, normalized)},
    {"special", offsetof(ft_cut_rule, special)},
};

const char *ft_fixed_token(int id) {
    static const char *const texts[] = {
        [FT_PAD_ID] = "<pad>", [FT_EOS_ID] = "</s>", [FT_UNKNOWN_ID] = "<unk>"};
    return texts[id];
}

void ft_vocabulary_free(ft_vocabulary *vocabulary) {
    if (vocabulary->ids != NULL) {
        lh_table_free(vocabulary->ids);
    }
    for (int id = 0; id < vocabulary->count; id++) {
        free(vocabulary->tokens[id].text);
    }
    free(vocabulary->tokens);
    free(vocabulary->charsmap.bytes);
    free(vocabulary->spiece_file.bytes);
}

int ft_vocabulary_find(const ft_vocabulary *vocabulary, const char *text) {
    void *id = NULL;
    const bool found = vocabulary->ids != NULL && lh_table_lookup_ex(vocabulary->ids, text, &id);
    return found ? (int)(intptr_t)id : -1;
}

static ft_status append(ft_vocabulary *vocabulary, const char *text, size_t size, double score,
                        ft_error *error) {
    if (vocabulary->ids == NULL) {
        vocabulary->ids = lh_kchar_table_new(1024, NULL);
    }
    const int id = vocabulary->count;
    ft_token *tokens =
        ft_grow(vocabulary->tokens, &vocabulary->capacity, (size_t)id + 1, sizeof *tokens);
    if (tokens == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    vocabulary->tokens = tokens;
    tokens[id] = (ft_token){.text = strndup(text, size), .score = score};
    vocabulary->count++;
    void *value = (void *)(intptr_t)id; // NOLINT(performance-no-int-to-ptr): never dereferenced
    if (vocabulary->ids == NULL || tokens[id].text == NULL ||
        lh_table_insert(vocabulary->ids, tokens[id].text, value) != 0) {
        return FT_OUT_OF_MEMORY(error);
    }
    return FT_OK;
}

static ft_status check_text(const char *text, size_t size, ft_error *error) {
    if (size == 0 || size > FT_MAX_TOKEN_BYTES || memchr(text, '\0', size) != NULL ||
        ft_utf8_valid_prefix(text, size) != size) {
        return FT_FAIL(error, FT_BAD_INPUT, "a token must be UTF-8 text of 1 to %d bytes",
                       FT_MAX_TOKEN_BYTES);
    }
    return FT_OK;
}

ft_status ft_vocabulary_add_piece(ft_vocabulary *vocabulary, const char *text, size_t size,
                                  double score, ft_error *error) {
    FT_TRY(check_text(text, size, error));
    if (!(fabs(score) < 1e30)) {
        return FT_FAIL(error, FT_BAD_INPUT, "piece %d has no usable score; copy the file again",
                       vocabulary->count);
    }
    char terminated[FT_MAX_TOKEN_BYTES + 1];
    *(char *)mempcpy(terminated, text, size) = '\0';
    if (ft_vocabulary_find(vocabulary, terminated) >= 0) {
        return FT_FAIL(error, FT_BAD_INPUT, "the piece \"%.60s\" comes twice; copy the file again",
                       terminated);
    }
    FT_TRY(append(vocabulary, text, size, score, error));
    vocabulary->piece_count = vocabulary->count;
    return FT_OK;
}

ft_status ft_vocabulary_cut_out(ft_vocabulary *vocabulary, const char *text, ft_cut_rule rule,
                                ft_error *error) {
    FT_TRY(check_text(text, strlen(text), error));
    int id = ft_vocabulary_find(vocabulary, text);
    if (id < 0) {
        id = vocabulary->count;
        FT_TRY(append(vocabulary, text, strlen(text), 0, error));
    }
    vocabulary->tokens[id].cut_out = true;
    vocabulary->tokens[id].rule = rule;
    return FT_OK;
}

ft_status ft_vocabulary_add_bytes(ft_vocabulary *vocabulary, ft_error *error) {
    vocabulary->bytes = true;
    for (int id = 0; id < FT_FIRST_BYTE_ID; id++) {
        FT_TRY(append(vocabulary, ft_fixed_token(id), strlen(ft_fixed_token(id)), 0, error));
    }
    for (int value = 0; value < 256; value++) {
        const char byte = (char)value;
        FT_TRY(append(vocabulary, &byte, 1, 0, error));
    }
    vocabulary->piece_count = vocabulary->count;
    return FT_OK;
}

/* Cutting a token out starts a new word after it, so "n<7" and "n < 7" would get the same ids. As a
 * piece it keeps them apart, in transformers too. Only text that segmenting never sees (white
 * space, or what normalisation replaces) has to be cut out. */
ft_status ft_vocabulary_add(ft_vocabulary *vocabulary, const char *text, ft_error *error) {
    const size_t size = strlen(text);
    FT_TRY(check_text(text, size, error));
    if (ft_vocabulary_find(vocabulary, text) >= 0) {
        return FT_OK;
    }
    if (vocabulary->bytes) {
        const bool one_character = ft_utf8_start(text, size - 1) == 0;
        return one_character ? FT_OK
                             : ft_vocabulary_cut_out(vocabulary, text, (ft_cut_rule){0}, error);
    }
    ft_buffer normalized = {0};
    const ft_status status =
        ft_charsmap_apply(&vocabulary->charsmap, text, size, &normalized, error);
    const bool unchanged = status == FT_OK && strcmp(normalized.bytes, text) == 0;
    free(normalized.bytes);
    FT_TRY(status);
    if (!unchanged || ft_utf8_run(text, size, false) < size) {
        return ft_vocabulary_cut_out(vocabulary, text, (ft_cut_rule){.normalized = unchanged},
                                     error);
    }
    vocabulary->spiece_file.size = 0;
    return ft_vocabulary_add_piece(vocabulary, text, size, 0, error);
}

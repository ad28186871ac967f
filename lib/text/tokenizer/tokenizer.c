#include <stdlib.h>

#include "text/tokenizer/spiece_model.h"
#include "text/tokenizer/tokenizer_state.h"

static ft_status open_segmenter(ft_tokenizer *tokenizer, const char *folder, ft_error *error) {
    ft_buffer model = {0};
    ft_status status = ft_spiece_model_build(&tokenizer->vocabulary, &model, error);
    if (status == FT_OK) {
        status = ft_segmenter_open(model.bytes, model.size, &tokenizer->segmenter, error);
    }
    if (status == FT_BAD_INPUT) {
        ft_error_prefix(error, "the tokenizer in %s is damaged; download or copy it again", folder);
    }
    free(model.bytes);
    return status;
}

static ft_status load(ft_tokenizer *tokenizer, const ft_tokenizer_options *options,
                      ft_error *error) {
    ft_vocabulary *vocabulary = &tokenizer->vocabulary;
    FT_TRY(ft_vocabulary_load(vocabulary, options->folder, options->tokenizer_class, error));
    tokenizer->stored_size = vocabulary->count;
    if (options->for_sql && !vocabulary->bytes) {
        FT_TRY(ft_vocabulary_add(vocabulary, " <=", error));
        FT_TRY(ft_vocabulary_add(vocabulary, " <", error));
    }
    for (size_t i = 0; i < options->added_token_count; i++) {
        const ft_status status = ft_vocabulary_add(vocabulary, options->added_tokens[i], error);
        if (status != FT_OK) {
            ft_error_prefix(error, "added_tokens, entry %zu", i + 1);
            return status;
        }
    }
    FT_TRY(ft_matcher_build(&tokenizer->raw_tokens, vocabulary, false, error));
    FT_TRY(ft_matcher_build(&tokenizer->normalized_tokens, vocabulary, true, error));
    return vocabulary->bytes ? FT_OK : open_segmenter(tokenizer, options->folder, error);
}

ft_status ft_tokenizer_open(const ft_tokenizer_options *options, ft_tokenizer **tokenizer,
                            ft_error *error) {
    *tokenizer = calloc(1, sizeof **tokenizer);
    const ft_status status =
        *tokenizer == NULL ? FT_OUT_OF_MEMORY(error) : load(*tokenizer, options, error);
    if (status != FT_OK) {
        ft_tokenizer_close(*tokenizer);
        *tokenizer = NULL;
    }
    return status;
}

void ft_tokenizer_close(ft_tokenizer *tokenizer) {
    if (tokenizer != NULL) {
        ft_segmenter_close(tokenizer->segmenter);
        ft_matcher_free(&tokenizer->raw_tokens);
        ft_matcher_free(&tokenizer->normalized_tokens);
        ft_vocabulary_free(&tokenizer->vocabulary);
        free(tokenizer);
    }
}

int ft_tokenizer_size(const ft_tokenizer *tokenizer) {
    return tokenizer->vocabulary.count;
}

int ft_tokenizer_stored_size(const ft_tokenizer *tokenizer) {
    return tokenizer->stored_size;
}

ft_status ft_tokenizer_save(const ft_tokenizer *tokenizer, const char *folder, ft_error *error) {
    return ft_vocabulary_save(&tokenizer->vocabulary, folder, error);
}

#include <stdlib.h>
#include <string.h>

#include "text/tokenizer/tokenizer_state.h"
#include "text/utf8.h"

/* Word marks become spaces, except for a leading one where no space can have been. */
static ft_status append_piece(ft_buffer *text, const char *piece, bool drop_leading_mark,
                              ft_error *error) {
    if (drop_leading_mark && strncmp(piece, FT_WORD_MARK, FT_WORD_MARK_SIZE) == 0) {
        piece += FT_WORD_MARK_SIZE;
    }
    for (const char *mark; (mark = strstr(piece, FT_WORD_MARK)) != NULL;) {
        FT_TRY(ft_buffer_append(text, piece, (size_t)(mark - piece), error));
        FT_TRY(ft_buffer_append(text, " ", 1, error));
        piece = mark + FT_WORD_MARK_SIZE;
    }
    return ft_buffer_append(text, piece, strlen(piece), error);
}

static ft_status join(const ft_vocabulary *vocabulary, const int32_t *ids, size_t count,
                      bool keep_special, ft_buffer *text, ft_error *error) {
    FT_TRY(ft_buffer_append(text, "", 0, error));
    bool separated = true; /* at the start, and after an added token that ends in white space */
    for (size_t i = 0; i < count; i++) {
        if (ids[i] < 0 || ids[i] >= vocabulary->count) {
            continue;
        }
        const ft_token *token = &vocabulary->tokens[ids[i]];
        if (token->rule.special && !keep_special) {
            continue;
        }
        const size_t size = strlen(token->text);
        FT_TRY(vocabulary->bytes ? ft_buffer_append(text, token->text, size, error)
                                 : append_piece(text, token->text, separated, error));
        separated = token->cut_out && ft_utf8_trimmed_size(token->text, size) < size;
    }
    return FT_OK;
}

static void drop_stray_bytes(ft_buffer *text) {
    size_t kept = 0;
    for (size_t at = 0; at < text->size;) {
        const size_t valid = ft_utf8_valid_prefix(text->bytes + at, text->size - at);
        memmove(text->bytes + kept, text->bytes + at, valid);
        kept += valid;
        at += valid + 1;
    }
    text->bytes[kept] = '\0';
}

ft_status ft_tokenizer_decode(const ft_tokenizer *tokenizer, const int32_t *ids, size_t count,
                              bool keep_special, char **text, ft_error *error) {
    ft_buffer joined = {0};
    *text = NULL;
    const ft_status status = join(&tokenizer->vocabulary, ids, count, keep_special, &joined, error);
    if (status != FT_OK) {
        free(joined.bytes);
        return status;
    }
    drop_stray_bytes(&joined);
    *text = joined.bytes;
    return FT_OK;
}

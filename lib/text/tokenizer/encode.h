/* Encoding many texts in a row. */
#ifndef FT_TEXT_TOKENIZER_ENCODE_H
#define FT_TEXT_TOKENIZER_ENCODE_H

#include "text/tokenizer/lost_characters.h"

/* What one thread carries from text to text, with one tokenizer. Start from {0}. */
typedef struct {
    ft_lost_characters lost;
    struct ft_known_word *words; /* a few MiB of words already segmented */
} ft_encoding;

void ft_encoding_free(ft_encoding *encoding);

/* ft_tokenizer_encode, but faster, and noting what it loses. `encoding` may be NULL. */
ft_status ft_encode_next(const ft_tokenizer *tokenizer, ft_encoding *encoding, const char *text,
                         size_t size, size_t limit, ft_ids *ids, bool *cut, ft_error *error);

#endif

#ifndef FT_TEXT_TOKENIZER_TOKENIZER_STATE_H
#define FT_TEXT_TOKENIZER_TOKENIZER_STATE_H

#include "text/tokenizer/matcher.h"
#include "text/tokenizer/segmenter.h"

struct ft_tokenizer {
    ft_vocabulary vocabulary;
    int stored_size; /* before the options added any token */
    ft_matcher raw_tokens, normalized_tokens;
    ft_segmenter *segmenter; /* NULL for ByT5 */
};

#endif

/* What a tokenizer knows, whichever files it came from. A token is reached in one of two ways:
 *
 *   - as a piece, one of the first `piece_count` ids, when a word is segmented (or, for ByT5, read
 *     byte by byte);
 *   - by being cut out of the text beforehand, which is what transformers calls an added token. */
#ifndef FT_TEXT_TOKENIZER_VOCABULARY_H
#define FT_TEXT_TOKENIZER_VOCABULARY_H

#include "text/buffer.h"

#define FT_WORD_MARK "\xe2\x96\x81" /* U+2581, which starts a word's first piece */
#define FT_SENTINEL_PREFIX "<extra_id_"

enum { FT_WORD_MARK_SIZE = 3, FT_FIRST_BYTE_ID = 3, FT_MAX_TOKEN_BYTES = 1024 };

/* How a token is cut out; the names are transformers'. */
typedef struct {
    bool special;        /* left out of decoded text */
    bool normalized;     /* matched after normalisation rather than before */
    bool lstrip, rstrip; /* takes the white space on that side with it */
    bool single_word;    /* does not match inside a word */
} ft_cut_rule;

typedef struct {
    char *text;
    double score; /* a piece's log probability */
    bool cut_out;
    ft_cut_rule rule;
} ft_token;

typedef struct {
    bool bytes;       /* ByT5 */
    ft_token *tokens; /* by id */
    int count, piece_count;
    size_t capacity;
    struct lh_table *ids; /* by text */
    ft_buffer charsmap;
    ft_buffer spiece_file;    /* the folder's spiece.model, while it has all of the pieces */
    int64_t model_max_length; /* only carried over to saved files; 0 if unknown */
} ft_vocabulary;

/* The keys of a rule in transformers' files. */
typedef struct {
    const char *key;
    size_t offset;
} ft_cut_rule_key;

enum { FT_CUT_RULE_KEY_COUNT = 5 };
extern const ft_cut_rule_key ft_cut_rule_keys[FT_CUT_RULE_KEY_COUNT];

/* Fills a zeroed vocabulary, which the caller frees even after a failure. */
ft_status ft_vocabulary_load(ft_vocabulary *vocabulary, const char *folder,
                             const char *tokenizer_class, ft_error *error);
ft_status ft_vocabulary_save(const ft_vocabulary *vocabulary, const char *folder, ft_error *error);
void ft_vocabulary_free(ft_vocabulary *vocabulary);

/* -1 if no token has this text. */
int ft_vocabulary_find(const ft_vocabulary *vocabulary, const char *text);

/* Gives the next id to a piece. */
ft_status ft_vocabulary_add_piece(ft_vocabulary *vocabulary, const char *text, size_t size,
                                  double score, ft_error *error);

/* Has `text` cut out by this rule, under the id that it has or else the next one. */
ft_status ft_vocabulary_cut_out(ft_vocabulary *vocabulary, const char *text, ft_cut_rule rule,
                                ft_error *error);

/* Adds a token that the user asks for, in the way that keeps the most of the text around it. */
ft_status ft_vocabulary_add(ft_vocabulary *vocabulary, const char *text, ft_error *error);

/* The whole vocabulary of ByT5, without its sentinels. */
ft_status ft_vocabulary_add_bytes(ft_vocabulary *vocabulary, ft_error *error);

/* "<pad>", "</s>" and "<unk>", by id. */
const char *ft_fixed_token(int id);

#endif

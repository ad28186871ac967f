/* The stages of transformers' fast tokenizer, each applied to what the one before leaves over:
 *
 *     cut out raw tokens -> normalise -> cut out normalised tokens -> split into words -> segment
 *
 * ByT5 takes bytes after the first. */
#include <stdlib.h>
#include <string.h>

#include "text/tokenizer/charsmap.h"
#include "text/tokenizer/encode.h"
#include "text/tokenizer/tokenizer_state.h"
#include "text/utf8.h"

/* Longer words are segmented in parts: SentencePiece is quadratic in a run of unknown characters.
 */
enum { MAX_WORD_BYTES = 16384 };

/* Most words of a dataset recur, and looking one up costs far less than segmenting it. A word has
 * one slot, which it takes over from any other. */
enum { KNOWN_WORDS = 1 << 16 };

typedef struct ft_known_word {
    uint8_t size, count;
    char text[26];
    int32_t ids[9];
} known_word;

typedef struct {
    const ft_tokenizer *tokenizer;
    ft_ids *ids;
    size_t first, limit;   /* this text's ids start at ids->ids[first] */
    ft_encoding *encoding; /* may be NULL */
    ft_buffer normalized, word;
    ft_error *error;
} encoder;

typedef ft_status (*stage)(encoder *state, const char *text, size_t size);

/* Whether the text is certain to be cut, so that the rest of it need not be read. */
static bool is_full(const encoder *state) {
    const ft_ids *ids = state->ids;
    return state->limit > 0 && ids->count - state->first >= state->limit &&
           ids->ids[ids->count - 1] != FT_EOS_ID;
}

/* Whether `longer` + `shorter` spells the same as `shorter` + `longer`, as "00" and "0" do. */
static bool commute(const char *longer, const char *shorter) {
    const size_t size = strlen(longer), step = strlen(shorter);
    return step < size && memcmp(longer, shorter, step) == 0 &&
           memcmp(longer + size - step, shorter, step) == 0 &&
           memcmp(longer, longer + step, size - step) == 0;
}

/* Pieces that commute score the same in either order. SentencePiece leaves the choice to rounding;
 * transformers sums exactly and puts the shorter first. */
static void order_ties(const ft_token *tokens, int32_t *ids, size_t count) {
    for (size_t i = 1; i < count; i++) {
        const int32_t id = ids[i];
        size_t place = i;
        for (; place > 0 && commute(tokens[ids[place - 1]].text, tokens[id].text); place--) {
            ids[place] = ids[place - 1];
        }
        ids[place] = id;
    }
}

static ft_status note_losses(encoder *state, const char *text, size_t size) {
    for (size_t at = 0, length = 1; length > 0; at += length) {
        uint32_t code_point = 0;
        char character[5] = "";
        length = ft_utf8_next(text + at, size - at, &code_point);
        memcpy(character, text + at, length);
        if (length > 0 && ft_vocabulary_find(&state->tokenizer->vocabulary, character) < 0) {
            FT_TRY(ft_lost_characters_note(&state->encoding->lost, character, state->error));
        }
    }
    return FT_OK;
}

/* NULL if the word cannot be kept. */
static known_word *slot_of(const encoder *state, const char *text, size_t size) {
    if (state->encoding == NULL || size > sizeof state->encoding->words->text) {
        return NULL;
    }
    uint32_t hash = 2166136261U; /* FNV-1a */
    for (size_t i = 0; i < size; i++) {
        hash = (hash ^ (unsigned char)text[i]) * 16777619U;
    }
    return &state->encoding->words[(hash ^ hash >> 16) % KNOWN_WORDS];
}

/* `ids` has room for `size` of them. */
static ft_status find_pieces(const encoder *state, const char *text, size_t size, int32_t *ids,
                             size_t *count) {
    known_word *slot = slot_of(state, text, size);
    if (slot != NULL && slot->size == size && memcmp(slot->text, text, size) == 0) {
        *count = slot->count;
        memcpy(ids, slot->ids, *count * sizeof *ids);
        return FT_OK;
    }
    const ft_tokenizer *tokenizer = state->tokenizer;
    FT_TRY(ft_segmenter_encode(tokenizer->segmenter, text, size, ids, size, count, state->error));
    order_ties(tokenizer->vocabulary.tokens, ids, *count);
    if (slot != NULL && *count <= FT_COUNT(slot->ids)) {
        *slot = (known_word){.size = (uint8_t)size, .count = (uint8_t)*count};
        memcpy(slot->text, text, size);
        memcpy(slot->ids, ids, *count * sizeof *ids);
    }
    return FT_OK;
}

static ft_status segment(encoder *state, const char *text, size_t size) {
    FT_TRY(ft_ids_reserve(state->ids, size, state->error));
    int32_t *found = state->ids->ids + state->ids->count;
    size_t count = 0;
    FT_TRY(find_pieces(state, text, size, found, &count));
    state->ids->count += count;
    for (size_t i = 0; i < count && state->encoding != NULL; i++) {
        if (found[i] == FT_UNKNOWN_ID) {
            return note_losses(state, text, size);
        }
    }
    return FT_OK;
}

static ft_status encode_word(encoder *state, const char *text, size_t size) {
    ft_buffer *word = &state->word;
    word->size = 0;
    if (size < FT_WORD_MARK_SIZE || memcmp(text, FT_WORD_MARK, FT_WORD_MARK_SIZE) != 0) {
        FT_TRY(ft_buffer_append(word, FT_WORD_MARK, FT_WORD_MARK_SIZE, state->error));
    }
    FT_TRY(ft_buffer_append(word, text, size, state->error));
    for (size_t at = 0, part = 0; at < word->size && !is_full(state); at += part) {
        const size_t rest = word->size - at;
        part = rest <= MAX_WORD_BYTES ? rest : ft_utf8_start(word->bytes + at, MAX_WORD_BYTES);
        FT_TRY(segment(state, word->bytes + at, part));
    }
    return FT_OK;
}

static ft_status encode_words(encoder *state, const char *text, size_t size) {
    for (size_t at = 0; !is_full(state);) {
        at += ft_utf8_run(text + at, size - at, true);
        const size_t length = ft_utf8_run(text + at, size - at, false);
        if (length == 0) {
            break;
        }
        FT_TRY(encode_word(state, text + at, length));
        at += length;
    }
    return FT_OK;
}

static ft_status encode_bytes(encoder *state, const char *text, size_t size) {
    for (size_t i = 0; i < size && !is_full(state); i++) {
        FT_TRY(ft_ids_append(state->ids, FT_FIRST_BYTE_ID + (unsigned char)text[i], state->error));
    }
    return FT_OK;
}

static ft_status cut_out_tokens(encoder *state, const ft_matcher *matcher, stage between,
                                const char *text, size_t size) {
    for (ft_match previous = {0}; previous.resume < size && !is_full(state);) {
        const ft_match match = ft_matcher_next(matcher, text, size, previous);
        FT_TRY(between(state, text + previous.end, match.begin - previous.end));
        if (match.id >= 0) {
            FT_TRY(ft_ids_append(state->ids, match.id, state->error));
        }
        previous = match;
    }
    return FT_OK;
}

static ft_status encode_normalized(encoder *state, const char *text, size_t size) {
    ft_buffer *normalized = &state->normalized;
    normalized->size = 0;
    FT_TRY(ft_charsmap_apply(&state->tokenizer->vocabulary.charsmap, text, size, normalized,
                             state->error));
    if (ft_utf8_valid_prefix(normalized->bytes, normalized->size) != normalized->size) {
        return FT_FAIL(state->error, FT_BAD_INPUT,
                       "the tokenizer's charsmap is damaged; download or copy it again");
    }
    return cut_out_tokens(state, &state->tokenizer->normalized_tokens, encode_words,
                          normalized->bytes, normalized->size);
}

static void drop_final_eos(const encoder *state) {
    while (state->ids->count > state->first &&
           state->ids->ids[state->ids->count - 1] == FT_EOS_ID) {
        state->ids->count--;
    }
}

void ft_encoding_free(ft_encoding *encoding) {
    free(encoding->lost.characters);
    free(encoding->words);
}

ft_status ft_encode_next(const ft_tokenizer *tokenizer, ft_encoding *encoding, const char *text,
                         size_t size, size_t limit, ft_ids *ids, bool *cut, ft_error *error) {
    if (encoding != NULL && encoding->words == NULL) {
        encoding->words = calloc(KNOWN_WORDS, sizeof *encoding->words);
        if (encoding->words == NULL) {
            return FT_OUT_OF_MEMORY(error);
        }
    }
    const size_t valid = ft_utf8_valid_prefix(text, size);
    if (valid != size) {
        return FT_FAIL(error, FT_BAD_INPUT,
                       "byte %zu of the text is not valid UTF-8; convert the text to UTF-8",
                       valid + 1);
    }
    encoder state = {tokenizer, ids, ids->count, limit, encoding, .error = error};
    const ft_status status =
        cut_out_tokens(&state, &tokenizer->raw_tokens,
                       tokenizer->vocabulary.bytes ? encode_bytes : encode_normalized, text, size);
    free(state.normalized.bytes);
    free(state.word.bytes);
    FT_TRY(status);
    drop_final_eos(&state);
    const bool too_long = is_full(&state);
    if (too_long) {
        ids->count = state.first + limit - 1;
        drop_final_eos(&state);
    }
    if (cut != NULL) {
        *cut = too_long;
    }
    return ft_ids_append(ids, FT_EOS_ID, error);
}

ft_status ft_tokenizer_encode(const ft_tokenizer *tokenizer, const char *text, size_t size,
                              size_t limit, ft_ids *ids, bool *cut, ft_error *error) {
    return ft_encode_next(tokenizer, NULL, text, size, limit, ids, cut, error);
}

#include "text/round_trip.h"

#include <stdlib.h>
#include <string.h>

#include "text/utf8.h"

#define END_TOKEN "</s>"

enum { CODE_POINTS = 0x110000 };
enum { UNTRIED, KEPT_OR_UNKNOWN, CHANGED };

static bool has_unknown(const int32_t *ids, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (ids[i] == FT_UNKNOWN_ID) {
            return true;
        }
    }
    return false;
}

/* Without white space at its ends, or the end token. */
static ft_cell core_of(const char *text, size_t size) {
    const size_t indent = ft_utf8_run(text, size, true), mark = strlen(END_TOKEN);
    ft_cell core = {text + indent, ft_utf8_trimmed_size(text + indent, size - indent)};
    while (core.size >= mark && memcmp(core.text + core.size - mark, END_TOKEN, mark) == 0) {
        core.size = ft_utf8_trimmed_size(core.text, core.size - mark);
    }
    return core;
}

static ft_status comes_back(const ft_tokenizer *tokenizer, ft_cell text, const int32_t *ids,
                            size_t count, bool *same, ft_error *error) {
    char *decoded = NULL;
    FT_TRY(ft_tokenizer_decode(tokenizer, ids, count, true, &decoded, error));
    const ft_cell back = core_of(decoded, strlen(decoded));
    *same = back.size == text.size && memcmp(back.text, text.text, text.size) == 0;
    free(decoded);
    return FT_OK;
}

/* Tries the character between two letters. */
static ft_status judge(const ft_tokenizer *tokenizer, const char *character, uint8_t *verdict,
                       ft_error *error) {
    char text[8];
    const size_t size = (size_t)snprintf(text, sizeof text, "a%sa", character);
    ft_ids ids = {0};
    bool same = true;
    ft_status status = ft_tokenizer_encode(tokenizer, text, size, 0, &ids, NULL, error);
    if (status == FT_OK && !has_unknown(ids.ids, ids.count)) {
        status = comes_back(tokenizer, (ft_cell){text, size}, ids.ids, ids.count, &same, error);
    }
    free(ids.ids);
    *verdict = same ? KEPT_OR_UNKNOWN : CHANGED;
    return status;
}

static ft_status note_causes(ft_round_trips *trips, const ft_tokenizer *tokenizer, ft_cell text,
                             bool *found, ft_error *error) {
    if (trips->verdicts == NULL && (trips->verdicts = calloc(CODE_POINTS, 1)) == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    for (size_t at = 0, size = 0; at < text.size; at += size) {
        uint32_t code = 0;
        size = ft_utf8_next(text.text + at, text.size - at, &code);
        if (code == ' ' && text.text[at + 1] != ' ') {
            continue;
        }
        size += code == ' ';
        char character[5] = "";
        memcpy(character, text.text + at, size);
        if (trips->verdicts[code] == UNTRIED) {
            FT_TRY(judge(tokenizer, character, &trips->verdicts[code], error));
        }
        if (trips->verdicts[code] == CHANGED) {
            *found = true;
            FT_TRY(ft_lost_characters_note(&trips->causes, character, error));
        }
    }
    return FT_OK;
}

static void count_rows(ft_round_trips *trips, size_t rows, long first_place) {
    if (rows > 0 && (trips->changed_rows == 0 || first_place < trips->first_place)) {
        trips->first_place = first_place;
    }
    trips->changed_rows += rows;
}

ft_status ft_round_trips_check(ft_round_trips *trips, const ft_tokenizer *tokenizer,
                               const ft_example_side *target, long place, ft_error *error) {
    const ft_cell text = core_of(target->text, target->size);
    const bool is_comparable = !target->cut && !has_unknown(target->ids, target->count);
    bool same = false;
    if (is_comparable) {
        FT_TRY(comes_back(tokenizer, text, target->ids, target->count, &same, error));
    }
    if (!same) {
        bool is_changed = is_comparable;
        trips->causes.place = place;
        FT_TRY(note_causes(trips, tokenizer, text, &is_changed, error));
        count_rows(trips, is_changed, place);
    }
    return FT_OK;
}

ft_status ft_round_trips_merge(ft_round_trips *trips, const ft_round_trips *more, ft_error *error) {
    count_rows(trips, more->changed_rows, more->first_place);
    return ft_lost_characters_merge(&trips->causes, &more->causes, error);
}

void ft_round_trips_free(ft_round_trips *trips) {
    free(trips->causes.characters);
    free(trips->verdicts);
}

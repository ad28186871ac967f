#include "text/lost_characters.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "text/buffer.h"

enum { MOST_NAMED = 12 };

ft_status ft_lost_characters_note(ft_lost_characters *lost, const char *character,
                                  ft_error *error) {
    size_t low = 0;
    for (size_t high = lost->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        const int order = strcmp(lost->characters[middle].text, character);
        if (order == 0) {
            lost->characters[middle].count++;
            return FT_OK;
        }
        if (order < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    ft_lost_character *all =
        ft_grow(lost->characters, &lost->capacity, lost->count + 1, sizeof *all);
    if (all == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    lost->characters = all;
    memmove(all + low + 1, all + low, (lost->count++ - low) * sizeof *all);
    all[low] = (ft_lost_character){.count = 1, .first_place = lost->place};
    snprintf(all[low].text, sizeof all[low].text, "%s", character);
    return FT_OK;
}

static int commonest_first(const void *left, const void *right) {
    const ft_lost_character *a = left, *b = right;
    if (a->count != b->count) {
        return a->count > b->count ? -1 : 1;
    }
    return strcmp(a->text, b->text);
}

/* As a JSON string, ready to be pasted into a config. */
static void quote(const char *character, char *quoted, size_t size) {
    const unsigned char first = (unsigned char)character[0];
    if (first < ' ' || first == 0x7f) {
        snprintf(quoted, size, "\"\\u%04x\"", first);
    } else {
        snprintf(quoted, size, "\"%s%s\"", first == '"' || first == '\\' ? "\\" : "", character);
    }
}

void ft_lost_characters_report(ft_lost_characters *lost, const char *path, const char *unit,
                               const ft_log *log) {
    if (lost->count == 0) {
        return;
    }
    qsort(lost->characters, lost->count, sizeof *lost->characters, commonest_first);
    char counts[1024] = "", setting[256] = "";
    for (size_t i = 0; i < lost->count && i < MOST_NAMED; i++) {
        const ft_lost_character *character = &lost->characters[i];
        char quoted[16];
        quote(character->text, quoted, sizeof quoted);
        ft_append(counts, sizeof counts, "%s%s (%zu time%s, first on %s %ld)", i > 0 ? ", " : "",
                  quoted, character->count, ft_plural((long long)character->count), unit,
                  character->first_place);
        if (character->text[0] != '\0') { /* no token can hold a NUL */
            ft_append(setting, sizeof setting, "%s%s", setting[0] != '\0' ? ", " : "", quoted);
        }
    }
    if (lost->count > MOST_NAMED) {
        ft_append(counts, sizeof counts, " and %zu more", lost->count - MOST_NAMED);
    }
    FT_WARN(log,
            "%s has characters that the tokenizer turns into <unk>, so the model can neither read "
            "nor write them: %s. To keep them, add them to \"added_tokens\": [%s]",
            path, counts, setting);
}

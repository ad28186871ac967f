/* Finding a key by its name, or by something like it. */
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "config/keys.h"

enum { MAX_NAME = 64 };

static int without_dash(char character) {
    return character == '-' ? '_' : (unsigned char)character;
}

static bool same_name(const char *given, const char *name) {
    while (*name != '\0' && without_dash(*given) == *name) {
        given++;
        name++;
    }
    return *given == '\0' && *name == '\0';
}

const ft_key *ft_key_find(const char *name) {
    for (const ft_key *key = ft_keys; key < ft_keys + ft_key_count; key++) {
        if (key->role != FT_KEY_HEADING && same_name(name, key->name)) {
            return key;
        }
    }
    return NULL;
}

const ft_key *ft_key_named(const char *name) {
    const ft_key *key = ft_key_find(name);
    FT_ASSERT(key != NULL);
    return key;
}

const ft_key *ft_key_meant(const ft_key *key) {
    return key->role == FT_KEY_SPELLING ? ft_key_named(key->setting) : key;
}

/* Levenshtein's distance, a row at a time. `given` is shorter than MAX_NAME. */
static double edit_distance(const char *given, const char *name) {
    const size_t length = strlen(given);
    double row[MAX_NAME];
    for (size_t i = 0; i <= length; i++) {
        row[i] = (double)i;
    }
    for (; *name != '\0'; name++) {
        double diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            const double replaced = diagonal + (given[i - 1] != *name);
            diagonal = row[i];
            row[i] = fmin(replaced, 1 + fmin(row[i], row[i - 1]));
        }
    }
    return row[length];
}

/* People shorten names more often than they misspell them: adam_eps, epochs. A shortening counts
 * as a little more than one edit. */
static double unlikeness(const char *given, const char *name) {
    const double edits = edit_distance(given, name);
    return strlen(given) >= 4 && strstr(name, given) != NULL ? 1 + edits / MAX_NAME : edits;
}

const char *ft_key_nearest(const char *name) {
    char given[MAX_NAME] = "";
    for (size_t i = 0; i + 1 < MAX_NAME && name[i] != '\0'; i++) {
        given[i] = (char)tolower(without_dash(name[i]));
    }
    const char *nearest = NULL;
    double least = INFINITY;
    for (const ft_key *key = ft_keys; key < ft_keys + ft_key_count; key++) {
        const double score = key->role == FT_KEY_HEADING ? INFINITY : unlikeness(given, key->name);
        if (score < least) {
            least = score;
            nearest = key->name;
        }
    }
    return nearest;
}

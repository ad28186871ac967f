/* Fingerprints that tell accidental differences apart. They resist no adversary. */
#ifndef FT_BASE_HASH_H
#define FT_BASE_HASH_H

#include <string.h>

#include "base/random.h"

/* Extends the fingerprint `hash`, which starts as 0. Where one call ends and the next begins is
 * part of the result. */
static inline uint64_t ft_hash(uint64_t hash, const void *bytes, size_t size) {
    const char *next = bytes;
    uint64_t word = 0;
    for (size_t words = size / sizeof word; words > 0; words--, next += sizeof word) {
        memcpy(&word, next, sizeof word);
        hash = (hash ^ (hash >> 32) ^ word) * 0x9e3779b97f4a7c15U;
    }
    for (size_t rest = size % sizeof word; rest > 0; rest--) {
        hash = ft_random(hash, (unsigned char)*next++);
    }
    return ft_random(hash, size);
}

static inline uint64_t ft_hash_text(uint64_t hash, const char *text) {
    return ft_hash(hash, text, strlen(text));
}

#endif

/* Counts the characters that become the unknown token. */
#ifndef FT_TEXT_LOST_CHARACTERS_H
#define FT_TEXT_LOST_CHARACTERS_H

#include "text/tokenizer.h"

typedef struct {
    char text[5];
    size_t count;
    long first_place;
} ft_lost_character;

/* Start from {0}; free `characters` at the end. */
typedef struct {
    ft_lost_character *characters; /* sorted by text */
    size_t count, capacity;
    long place; /* the line or row of the text being encoded; the caller keeps it up to date */
} ft_lost_characters;

ft_status ft_lost_characters_note(ft_lost_characters *lost, const char *character, ft_error *error);

/* One warning, if any were lost. `unit` is "line" or "row". Nothing can be noted afterwards. */
void ft_lost_characters_report(ft_lost_characters *lost, const char *path, const char *unit,
                               const ft_log *log);

#endif

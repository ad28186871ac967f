/* The JSON files of a tokenizer's folder, while it is being loaded. */
#ifndef FT_TEXT_TOKENIZER_TOKENIZER_FILES_H
#define FT_TEXT_TOKENIZER_TOKENIZER_FILES_H

#include "base/json.h"
#include "text/tokenizer/vocabulary.h"

/* Each is NULL if the folder lacks the file. */
typedef struct {
    json_object *config;   /* tokenizer_config.json */
    json_object *pipeline; /* tokenizer.json */
    json_object *added;    /* added_tokens.json */
    json_object *special;  /* special_tokens_map.json */
} ft_tokenizer_files;

static inline size_t ft_list_length(const json_object *list) {
    return json_object_is_type(list, json_type_array) ? json_object_array_length(list) : 0;
}

/* A whole number from 0 to INT32_MAX, also if it is written as 100.0; -1 for anything else. */
static inline int ft_count_of(const json_object *value) {
    const bool is_number =
        json_object_is_type(value, json_type_int) || json_object_is_type(value, json_type_double);
    const double number = is_number ? json_object_get_double(value) : -1;
    return number >= 0 && number <= INT32_MAX && number == (int)number ? (int)number : -1;
}

/* Adds the special and added tokens of the files to a vocabulary that has its pieces. */
ft_status ft_add_cut_tokens(const ft_tokenizer_files *files, ft_vocabulary *vocabulary,
                            ft_error *error);

#endif

/* Cuts a query where Spider's scorer does. That uses a tokenizer for English, not for SQL, so
 * `a=1`, `a+b` and `='x'` are single words, which no rule of the grammar accepts. */
#ifndef FT_TASKS_SQL_TOKENS_H
#define FT_TASKS_SQL_TOKENS_H

#include "tasks/letters.h"

typedef struct {
    /* In lower case, except for strings, which keep their case and start with a double quote. */
    const char **words;
    size_t count; /* 0 if a quote is left open */
    ft_buffer storage;
} ft_sql_tokens;

/* Free them even after a failure. */
ft_status ft_sql_tokenize(const char *query, locale_t unicode, ft_sql_tokens *tokens,
                          ft_error *error);
void ft_sql_tokens_free(ft_sql_tokens *tokens);

#endif

/* Comparing what the ranks take the job to be. */
#include <stdlib.h>
#include <string.h>

#include "dist/group_state.h"

static const char *fact_text(json_object *facts, const char *name) {
    json_object *value = NULL;
    return json_object_object_get_ex(facts, name, &value)
               ? json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE)
               : "the default";
}

/* The first name in `facts` that `others` has another value for, or none; otherwise NULL. */
static const char *find_difference(json_object *facts, json_object *others) {
    json_object_object_foreach(facts, name, value) {
        json_object *other = NULL;
        if (!json_object_object_get_ex(others, name, &other) || !json_object_equal(value, other)) {
            return name;
        }
    }
    return NULL;
}

static ft_status compare(const ft_group *group, const char *first_text, const char *text, int rank,
                         ft_error *error) {
    json_object *first = NULL;
    json_object *facts = NULL;
    ft_status status = ft_json_parse(first_text, strlen(first_text), "rank 0", 1, &first, error);
    if (status == FT_OK) {
        status = ft_json_parse(text, strlen(text), "another rank", 1, &facts, error);
    }
    if (status == FT_OK) {
        const char *name = find_difference(first, facts);
        name = name != NULL ? name : find_difference(facts, first);
        if (name != NULL) {
            status = FT_FAIL(error, FT_BAD_INPUT, "%s is %.400s on %s, but %.400s on %s", name,
                             fact_text(facts, name), ft_name_rank(group, rank).text,
                             fact_text(first, name), ft_name_rank(group, 0).text);
        }
    }
    json_object_put(first);
    json_object_put(facts);
    return status;
}

/* Each rank's text has `size` bytes in `texts`, and ends with a NUL. The last are our own. */
static ft_status compare_all(ft_group *group, char *texts, size_t size, ft_error *error) {
    const int ranks = group->seat.ranks;
    FT_TRY(ft_group_exchange(group, texts + (size_t)ranks * size, size, texts, error));
    for (int rank = 1; rank < ranks; rank++) {
        FT_TRY(compare(group, texts, texts + (size_t)rank * size, rank, error));
    }
    return FT_OK;
}

static ft_status compare_facts(ft_group *group, json_object *facts, ft_error *error) {
    const char *own = facts != NULL ? json_object_to_json_string(facts) : NULL;
    if (own == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    size_t size = strlen(own) + 1;
    FT_TRY(ft_group_largest(group, &size, error));
    char *texts = calloc((size_t)group->seat.ranks + 1, size);
    if (texts == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    memcpy(texts + (size_t)group->seat.ranks * size, own, strlen(own) + 1);
    const ft_status status = compare_all(group, texts, size, error);
    free(texts);
    return status;
}

ft_status ft_group_agree(ft_group *group, const char *subject, json_object *facts,
                         const char *remedy, ft_error *error) {
    ft_error difference;
    const ft_status status = group != NULL ? compare_facts(group, facts, &difference) : FT_OK;
    json_object_put(facts);
    if (status == FT_BAD_INPUT) {
        ft_error_set(error, "the ranks differ in their %s: %.1500s; %s", subject,
                     difference.message, remedy);
        return ft_fail_job(group, status, error);
    }
    if (status != FT_OK) {
        *error = difference;
    }
    return status;
}

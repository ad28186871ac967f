#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/log.h"
#include "base/text.h"
#include "text/rows.h"

static const char *const usual_sources[] = {
    "source", "source_text", "src",  "input",    "inputs",  "input_text", "question",
    "prompt", "instruction", "text", "document", "article", "dialogue",   NULL};
static const char *const usual_targets[] = {"target",  "targets",    "target_text", "tgt",
                                            "output",  "outputs",    "output_text", "query",
                                            "sql",     "answer",     "response",    "completion",
                                            "summary", "highlights", "label",       NULL};

typedef struct {
    const char *const *names;
    size_t count;
} header;

/* Returns the number of columns if there is none. A match in another case counts only if none is
 * exact. */
static size_t find(const header *columns, const char *name) {
    size_t found = columns->count;
    for (size_t i = 0; i < columns->count; i++) {
        if (strcmp(columns->names[i], name) == 0) {
            return i;
        }
        found = strcasecmp(columns->names[i], name) == 0 ? i : found;
    }
    return found;
}

static bool is_given(const char *name) {
    return name != NULL && name[0] != '\0';
}

static ft_status refuse(const header *columns, const char *cause, const char *side,
                        ft_error *error) {
    char list[512] = "";
    for (size_t i = 0; i < columns->count && strlen(list) < sizeof list - 1; i++) {
        ft_append(list, sizeof list, "%s\"%.60s\"", i > 0 ? ", " : "", columns->names[i]);
    }
    return FT_FAIL(error, FT_BAD_INPUT, "%s; set %s_column to one of its columns: %s", cause, side,
                   columns->count > 0 ? list : "it has none");
}

/* `side` is "source" or "target". A guess never takes the column named `taken`, and is made only if
 * there is a single candidate: picking one of "instruction" and "input" would drop the other. */
static ft_status choose(const header *columns, const char *side, const char *given,
                        const char *const *usual, const char *taken, size_t *chosen,
                        ft_error *error) {
    char cause[256];
    if (is_given(given)) {
        *chosen = find(columns, given);
        snprintf(cause, sizeof cause, "the row has no \"%.100s\"", given);
        return *chosen < columns->count ? FT_OK : refuse(columns, cause, side, error);
    }
    *chosen = columns->count;
    for (; *usual != NULL; usual++) {
        const size_t found = find(columns, *usual);
        if (found == columns->count || (is_given(taken) && strcasecmp(*usual, taken) == 0)) {
            continue;
        }
        if (*chosen < columns->count) {
            snprintf(cause, sizeof cause, "either \"%s\" or \"%s\" could be the %s",
                     columns->names[*chosen], columns->names[found], side);
            return refuse(columns, cause, side, error);
        }
        *chosen = found;
    }
    snprintf(cause, sizeof cause, "the row has no \"%s\", nor another usual name for it", side);
    return *chosen < columns->count ? FT_OK : refuse(columns, cause, side, error);
}

static bool could_be_target(const header *columns, const char *given, size_t source) {
    if (is_given(given)) {
        return find(columns, given) < columns->count;
    }
    for (const char *const *usual = usual_targets; *usual != NULL; usual++) {
        const size_t found = find(columns, *usual);
        if (found < columns->count && found != source) {
            return true;
        }
    }
    return false;
}

ft_status ft_choose_columns(const char *const *names, size_t count,
                            const ft_dataset_options *options, const ft_log *log,
                            ft_columns *columns, ft_error *error) {
    const header all = {names, count};
    const char *source = options->source_column, *target = options->target_column;
    if (!is_given(source) && !is_given(target) && find(&all, "source") < count &&
        find(&all, "target") < count) {
        source = "source";
        target = "target";
    }
    FT_TRY(choose(&all, "source", source, usual_sources, target, &columns->source, error));
    if (options->target_is_optional && !could_be_target(&all, target, columns->source)) {
        columns->target = count;
        return FT_OK;
    }
    FT_TRY(choose(&all, "target", target, usual_targets, source, &columns->target, error));
    if (!is_given(source) || !is_given(target)) {
        FT_INFO(log, "%s: the source is \"%s\" and the target is \"%s\"", options->path,
                names[columns->source], names[columns->target]);
    }
    return FT_OK;
}

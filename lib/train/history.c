#include "train/history.h"

#include <stdlib.h>

#include "base/files.h"

ft_status ft_history_add(ft_history *history, const ft_history_entry *entry, ft_error *error) {
    if (history->count == history->capacity) {
        const size_t capacity = 2 * history->capacity + 64;
        ft_history_entry *grown = realloc(history->entries, capacity * sizeof *grown);
        if (grown == NULL) {
            return FT_OUT_OF_MEMORY(error);
        }
        history->entries = grown;
        history->capacity = capacity;
    }
    history->entries[history->count++] = *entry;
    json_object_get(entry->metrics);
    return FT_OK;
}

void ft_history_free(ft_history *history) {
    for (size_t i = 0; i < history->count; i++) {
        json_object_put(history->entries[i].metrics);
    }
    free(history->entries);
    *history = (ft_history){0};
}

static void add_value(json_object *object, const char *prefix, const char *name,
                      json_object *value) {
    char key[64];
    snprintf(key, sizeof key, "%s%s", prefix, name);
    ft_json_child(object, key, value);
}

static void add_number(json_object *object, const char *prefix, const char *name, double value) {
    add_value(object, prefix, name, ft_json_number(value));
}

static void add_metrics(json_object *object, const char *prefix, json_object *metrics) {
    if (metrics != NULL) {
        json_object_object_foreach(metrics, name, value) {
            add_value(object, prefix, name, json_object_get(value));
        }
    }
}

void ft_history_entry_fields(const ft_history_entry *entry, json_object *object) {
    if (entry->kind == FT_LOGGED_PREDICTION) {
        add_metrics(object, "predict_", entry->metrics);
        add_number(object, "predict_", "runtime", entry->seconds);
        add_number(object, "predict_", "samples_per_second", entry->examples / entry->seconds);
        return;
    }
    add_number(object, "", "epoch", entry->epoch);
    if (entry->kind == FT_LOGGED_UPDATES) {
        add_number(object, "", "loss", entry->loss);
        add_number(object, "", "grad_norm", entry->gradient_norm);
        add_number(object, "", "learning_rate", entry->learning_rate);
        return;
    }
    const char *prefix = entry->kind == FT_LOGGED_EVALUATION ? "eval_" : "train_";
    add_number(object, prefix, "loss", entry->loss);
    add_metrics(object, prefix, entry->metrics);
    add_number(object, prefix, "runtime", entry->seconds);
    add_number(object, prefix, "samples_per_second", entry->examples / entry->seconds);
    add_number(object, prefix, "steps_per_second", entry->steps / entry->seconds);
}

static const char *one_line(json_object *value) {
    return json_object_to_json_string_ext(value, JSON_C_TO_STRING_SPACED);
}

ft_status ft_history_write(const ft_history *history, json_object *state, const char *path,
                           ft_error *error) {
    ft_output output;
    FT_TRY(ft_output_open(&output, path, error));
    fputs("{\n", output.stream);
    json_object_object_foreach(state, key, value) {
        fprintf(output.stream, "  \"%s\": %s,\n", key, one_line(value));
    }
    fputs("  \"log_history\": [", output.stream);
    for (size_t i = 0; i < history->count; i++) {
        json_object *object = json_object_new_object();
        if (object == NULL) {
            ft_output_discard(&output);
            return FT_OUT_OF_MEMORY(error);
        }
        ft_json_set_integer(object, "step", history->entries[i].step);
        ft_history_entry_fields(&history->entries[i], object);
        fprintf(output.stream, "%s\n    %s", i > 0 ? "," : "", one_line(object));
        json_object_put(object);
    }
    fputs("\n  ]\n}\n", output.stream);
    return ft_output_commit(&output, error);
}

#include "checkpoint/runs.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/folders.h"
#include "base/text.h"

enum { LISTING_SIZE = 1024 };

const program_result *run_to(int status, const char *name, const char *settings) {
    const program_result *result = run_shell(TRAIN_COMMAND, scratch_path(name).text, settings);
    EXPECT(result->status == status, "%s: status %d, not %d: %s", settings, result->status, status,
           result->err);
    return result;
}

void copy_until(const char *name, const char *whole, int step) {
    const ft_path folder = scratch_path(name);
    REQUIRE(run_shell("rm -rf '%s' && mkdir '%s' && cd '%s' && for saved in checkpoint-*; do "
                      "[ ${saved#*-} -gt %d ] || cp -r $saved '%s' || exit; done",
                      folder.text, folder.text, scratch_path(whole).text, step, folder.text)
                ->status == 0);
}

static ft_status list_entry(void *context, const char *path, const char *name, ft_error *error) {
    (void)path;
    (void)error;
    if (strstr(name, "checkpoint-") != NULL || strstr(name, ".partial") != NULL) {
        ft_append(context, LISTING_SIZE, "%s ", name);
    }
    return FT_OK;
}

void expect_checkpoints(const char *name, const char *expected) {
    char found[LISTING_SIZE] = "";
    ft_error error;
    REQUIRE_OK(ft_visit_folder(scratch_path(name).text, list_entry, found, &error), error);
    EXPECT(strcmp(found, expected) == 0, "%s holds \"%s\", not \"%s\"", name, found, expected);
}

static json_object *timeless_state(const char *name) {
    json_object *state = read_json(run_file(name, "trainer_state.json").text);
    json_object_object_del(state, "best_model_checkpoint");
    json_object *history = json_object_object_get(state, "log_history");
    for (size_t i = 0; i < json_object_array_length(history); i++) {
        json_object *entry = json_object_array_get_idx(history, i);
        json_object_object_foreach(entry, key, value) {
            (void)value;
            if (strstr(key, "runtime") != NULL || strstr(key, "per_second") != NULL) {
                json_object_object_del(entry, key);
            }
        }
    }
    return state;
}

static bool same_bytes(const char *path, const char *other_path) {
    char *bytes[2] = {NULL, NULL};
    size_t sizes[2];
    ft_error error;
    const bool same = ft_read_file(path, SIZE_MAX, &bytes[0], &sizes[0], &error) == FT_OK &&
                      ft_read_file(other_path, SIZE_MAX, &bytes[1], &sizes[1], &error) == FT_OK &&
                      sizes[0] == sizes[1] && memcmp(bytes[0], bytes[1], sizes[0]) == 0;
    free(bytes[0]);
    free(bytes[1]);
    return same;
}

void expect_same_run(const char *name, const char *reference) {
    EXPECT(same_bytes(run_file(name, "model.safetensors").text,
                      run_file(reference, "model.safetensors").text),
           "%s has other weights than %s", name, reference);
    json_object *state = timeless_state(name);
    json_object *expected = timeless_state(reference);
    EXPECT(json_object_equal(state, expected), "%s has %s, not %s", name,
           json_object_to_json_string(state), json_object_to_json_string(expected));
    json_object_put(state);
    json_object_put(expected);
}

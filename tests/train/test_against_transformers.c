/* The expected values are transformers' own: see tests/fixtures/README.md. */
#include <math.h>

#include "config/config.h"
#include "support/program.h"
#include "train/learning_rate.h"

static ft_path fixture_file(const char *model, const char *file) {
    char relative[256];
    snprintf(relative, sizeof relative, "tests/fixtures/%s/%s", model, file);
    return source_path(relative);
}

static series series_of(json_object *run, const char *key) {
    json_object *list = json_object_object_get(run, key);
    series values = {.count = json_object_array_length(list)};
    REQUIRE(values.count <= MAX_LOGGED);
    for (size_t i = 0; i < values.count; i++) {
        values.values[i] = json_object_get_double(json_object_array_get_idx(list, i));
    }
    return values;
}

static ft_path config_file_of(json_object *run) {
    return scratch_file("config.json",
                        json_object_to_json_string(json_object_object_get(run, "config")));
}

static void expect_logged(json_object *run, const char *expected_key, const char *key,
                          double relative) {
    const series actual = logged("run", key);
    const series expected = series_of(run, expected_key);
    expect_series_near(&actual, &expected, relative, key);
}

/* Losses hardly notice which tensors decay. How far each tensor moved does. */
static void expect_weight_changes(const char *model, json_object *run) {
    json_object_object_foreach(json_object_object_get(run, "weight_changes"), name, expected) {
        const double change = tensor_distance(run_file("run", "model.safetensors").text,
                                              fixture_file(model, "model.safetensors").text, name);
        EXPECT(is_near(change, json_object_get_double(expected), 1e-2), "%s moved by %g, not %g",
               name, change, json_object_get_double(expected));
    }
}

static void check_model(const char *model) {
    json_object *expected = read_json(fixture_file(model, "expected.json").text);
    json_object *runs = json_object_object_get(expected, "runs");
    REQUIRE(json_object_array_length(runs) > 0);
    for (size_t i = 0; i < json_object_array_length(runs); i++) {
        json_object *run = json_object_array_get_idx(runs, i);
        train_into("run", "",
                   "'%s' --device cpu --model-name-or-path tests/fixtures/%s "
                   "--train-file " FIXTURE_ROWS " --validation-file " FIXTURE_ROWS,
                   config_file_of(run).text, model);
        if (isnan(json_number_at(run, "config.label_smoothing_factor"))) {
            expect_same_gradients(run_file("run", "gradients.safetensors").text,
                                  fixture_file(model, "gradients.safetensors").text);
        }
        expect_logged(run, "losses", "loss", 1e-3);
        expect_logged(run, "grad_norms", "grad_norm", 1e-2);
        expect_logged(run, "learning_rates", "learning_rate", 1e-9);
        expect_weight_changes(model, run);
        CU_ASSERT(is_near(result_number("run", "eval_results.json", "eval_loss"),
                          json_number_at(run, "eval_loss"), 1e-3));
    }
    json_object_put(expected);
}

static void relu_with_a_tied_head(void) {
    check_model("relu-tied");
}

static void gated_with_a_separate_head(void) {
    check_model("gated-untied");
}

static void one_wide_head(void) {
    check_model("gated-wide-head");
}

static void odd_sizes(void) {
    check_model("odd-sizes");
}

static void check_schedule(json_object *schedule) {
    ft_config *config = NULL;
    ft_error error;
    REQUIRE_OK(ft_config_create(&config, &error), error);
    REQUIRE_OK(ft_config_load(config, config_file_of(schedule).text, NULL, &error), error);
    REQUIRE_OK(ft_config_set(config, "config_name", "unused", &error), error);
    REQUIRE_OK(ft_config_finish(config, NULL, &error), error);
    const series expected = series_of(schedule, "learning_rates");
    REQUIRE(expected.count == (size_t)config->max_steps);
    for (size_t i = 0; i < expected.count; i++) {
        const double rate = ft_learning_rate(config, (int64_t)i + 1, config->max_steps);
        EXPECT(fabs(rate - expected.values[i]) <= 1e-12 * config->learning_rate,
               "%s: update %zu has rate %g, not %g",
               json_object_to_json_string(json_object_object_get(schedule, "config")), i + 1, rate,
               expected.values[i]);
    }
    ft_config_free(config);
}

static void learning_rate_schedules(void) {
    json_object *file = read_json(source_path("tests/fixtures/schedules.json").text);
    json_object *schedules = json_object_object_get(file, "schedules");
    REQUIRE(json_object_array_length(schedules) > 0);
    for (size_t i = 0; i < json_object_array_length(schedules); i++) {
        check_schedule(json_object_array_get_idx(schedules, i));
    }
    json_object_put(file);
}

TEST_MAIN(TEST(relu_with_a_tied_head), TEST(gated_with_a_separate_head), TEST(one_wide_head),
          TEST(odd_sizes), TEST(learning_rate_schedules))

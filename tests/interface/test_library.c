/* The shared library, through its public header alone. */
#include <string.h>

#include "support/test.h"

static void every_command_refuses_an_unfinished_config(void) {
    ft_config *config = NULL;
    ft_error error;
    REQUIRE_OK(ft_config_create(&config, &error), error);
    const ft_path model = source_path("tests/fixtures/relu-tied");
    for (int round = 0; round < 2; round++) {
        ft_error errors[6];
        const ft_status statuses[] = {
            ft_train(config, NULL, stdout, NULL, &errors[0]),
            ft_evaluate(config, NULL, stdout, NULL, &errors[1]),
            ft_generate(config, stdin, stdout, NULL, &errors[2]),
            ft_show_plan(config, FT_FORMAT_JSON, stdout, NULL, &errors[3]),
            ft_show_data(config, FT_SPLIT_TRAIN, FT_FORMAT_JSON, stdout, NULL, &errors[4]),
            ft_bench_memory(config, FT_FORMAT_JSON, stdout, NULL, &errors[5]),
        };
        for (size_t i = 0; i < FT_COUNT(statuses); i++) {
            CU_ASSERT_EQUAL(statuses[i], FT_BAD_INPUT);
            EXPECT_CONTAINS(errors[i].message, "call ft_config_finish");
        }
        /* The second round has a key that came too late. */
        REQUIRE_OK(ft_config_set(config, "model_name_or_path", model.text, &error), error);
        REQUIRE_OK(ft_config_finish(config, NULL, &error), error);
        REQUIRE_OK(ft_config_set(config, "seed", "1", &error), error);
    }
    ft_config_free(config);
}

static void a_plan_goes_to_the_callers_stream(void) {
    ft_config *config = NULL;
    ft_error error;
    REQUIRE_OK(ft_config_create(&config, &error), error);
    REQUIRE_OK(ft_config_load(config, source_path("configs/scratch.json").text, NULL, &error),
               error);
    REQUIRE_OK(ft_config_set(config, "device", "cpu", &error), error);
    REQUIRE_OK(ft_config_finish(config, NULL, &error), error);
    char text[16384] = "";
    FILE *out = fmemopen(text, sizeof text - 1, "w");
    REQUIRE(out != NULL);
    CU_ASSERT_EQUAL(ft_show_plan(config, FT_FORMAT_JSON, out, NULL, &error), FT_OK);
    fclose(out);
    EXPECT_CONTAINS(text, "\"fits\": true");
    ft_config_free(config);
}

TEST_MAIN(TEST(every_command_refuses_an_unfinished_config), TEST(a_plan_goes_to_the_callers_stream))

/* Fitting never changes the answer. Dropout is on throughout. */
#include <string.h>

#include "support/program.h"

#define SETTINGS                                                                                   \
    "--device cpu --train-file " FIXTURE_ROWS " --validation-file " FIXTURE_ROWS                   \
    " --max-target-length 256 --dropout-rate 0.1 --learning-rate 1e-3 --max-steps 3 "
#define TIED SETTINGS "--model-name-or-path tests/fixtures/relu-tied "
#define GATED SETTINGS "--model-name-or-path tests/fixtures/gated-untied --optim adafactor "

static const char *const models[] = {TIED, GATED};

static void running_twice_gives_the_same_bytes(void) {
    train_into("first", "", TIED "--per-device-train-batch-size 3");
    train_into("second", "", TIED "--per-device-train-batch-size 3");
    CU_ASSERT(same_weights("first", "second"));
}

static void the_seed_and_dropout_matter(void) {
    train_into("base", "", TIED);
    train_into("other-masks", "", TIED "--seed 7 --data-seed 42");
    train_into("no-dropout", "", TIED "--dropout-rate 0");
    CU_ASSERT_FALSE(same_weights("base", "other-masks"));
    CU_ASSERT_FALSE(same_weights("base", "no-dropout"));
}

static void each_update_draws_new_masks(void) {
    train_into("still", "", TIED "--learning-rate 0 --max-train-samples 1");
    const series losses = logged("still", "loss");
    REQUIRE(losses.count == 3);
    CU_ASSERT(losses.values[0] != losses.values[1] && losses.values[1] != losses.values[2]);
}

static void recomputation_gives_the_same_bytes(void) {
    static const char *const choices[] = {"", "--checkpoint-segment-layers 1",
                                          "--checkpoint-segment-layers 2"};
    for (size_t model = 0; model < FT_COUNT(models); model++) {
        train_into("off", "", "%s --gradient-checkpointing off", models[model]);
        for (size_t i = 0; i < FT_COUNT(choices); i++) {
            const program_result *on = train_into("on", "", "%s --gradient-checkpointing on %s",
                                                  models[model], choices[i]);
            EXPECT_CONTAINS(on->err, "sublayers recomputed");
            EXPECT(same_weights("on", "off"), "%s %s", models[model], choices[i]);
        }
    }
}

static void the_checking_arena_gives_the_same_bytes(void) {
    for (size_t model = 0; model < FT_COUNT(models); model++) {
        train_into("one-block", "", "%s", models[model]);
        train_into("checked", "FT_CHECK_ARENA=1", "%s --gradient-checkpointing on", models[model]);
        CU_ASSERT(same_weights("checked", "one-block"));
    }
}

static void micro_batches_give_the_same_gradients(void) {
    static const char *const splits[] = {
        "--per-device-train-batch-size 2 --gradient-accumulation-steps 4",
        "--per-device-train-batch-size 1 --global-batch-size 8",
        "--micro-batch-tokens 400",
        "--micro-batch-tokens 1",
    };
    for (size_t model = 0; model < FT_COUNT(models); model++) {
        const program_result *whole = train_into("whole", "", "%s", models[model]);
        EXPECT_CONTAINS(whole->err, "micro-batches of up to 316 + 307 tokens");
        for (size_t i = 0; i < FT_COUNT(splits); i++) {
            const program_result *split =
                train_into("split", "", "%s %s", models[model], splits[i]);
            CU_ASSERT_PTR_NULL(strstr(split->err, "316 + 307"));
            expect_same_training("split", "whole", 1e-5);
        }
    }
}

static void a_tight_budget_gives_the_same_gradients(void) {
    train_into("roomy", "", TIED);
    const double roomy = result_number("roomy", "train_results.json", "planned_bytes");
    /* Under a sanitizer the runtime's size varies too much to aim between two schedules. */
    if (SANITIZED) {
        skip_test("resident memory is not steady under a sanitizer");
        return;
    }
    const double budget = roomy - 3e6;
    const program_result *tight = train_into("tight", "", TIED "--device-memory %.0f", budget);
    EXPECT_CONTAINS(tight->err, "to fit");
    CU_ASSERT(result_number("tight", "train_results.json", "planned_bytes") <= budget);
    expect_same_training("tight", "roomy", 1e-5);
}

static void evaluation_does_not_depend_on_its_batches(void) {
    train_into("eight", "", TIED);
    train_into("one", "",
               TIED "--per-device-eval-batch-size 1 --eval-strategy steps --eval-steps 1");
    CU_ASSERT(is_near(result_number("one", "eval_results.json", "eval_loss"),
                      result_number("eight", "eval_results.json", "eval_loss"), 1e-6));
    CU_ASSERT(same_weights("one", "eight"));
}

/* The norm is summed bucket by bucket, so it shows a bucket that left early, late or twice. */
static void the_logged_norm_is_that_of_the_whole_gradient(void) {
    const ft_path config = scratch_file(
        "wide/config.json", "{\"model_type\": \"t5\", \"tokenizer_class\": \"ByT5Tokenizer\", "
                            "\"vocab_size\": 384, \"d_model\": 256, \"d_ff\": 8192, \"d_kv\": 16, "
                            "\"num_heads\": 2, \"num_layers\": 2, \"decoder_start_token_id\": 0}");
    train_into("buckets", "",
               SETTINGS "--config-name '%s' --max-steps 1 --max-source-length 12 "
                        "--max-target-length 12 --optim adafactor --do-eval off "
                        "--per-device-train-batch-size 2 --gradient-accumulation-steps 2",
               config.text);
    CU_ASSERT(is_near(logged("buckets", "grad_norm").values[0],
                      tensor_file_norm(run_file("buckets", "gradients.safetensors").text), 1e-6));
}

TEST_MAIN(TEST(running_twice_gives_the_same_bytes), TEST(the_seed_and_dropout_matter),
          TEST(each_update_draws_new_masks), TEST(recomputation_gives_the_same_bytes),
          TEST(the_checking_arena_gives_the_same_bytes),
          TEST(micro_batches_give_the_same_gradients),
          TEST(a_tight_budget_gives_the_same_gradients),
          TEST(evaluation_does_not_depend_on_its_batches),
          TEST(the_logged_norm_is_that_of_the_whole_gradient))

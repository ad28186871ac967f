/* `bench speed`: what it counts, and the stopwatch. No test here judges a time. */
#include <string.h>

#include "device/stopwatch.h"
#include "support/program.h"

#define BENCH PROGRAM " bench speed --device cpu --model-name-or-path tests/fixtures/relu-tied "
#define RANDOM_ROWS "--max-source-length 20 --max-target-length 6 --per-device-train-batch-size 3 "

static json_object *bench(const char *options) {
    const program_result *result = run_shell(BENCH "--json %s", options);
    REQUIRE(EXPECT(result->status == 0, "%s", result->err));
    return parse_json(result->out);
}

/* The fixture has 2 + 2 blocks, d_model 16, 2 heads of 64, d_ff 48 and 384 ids. */
static void expect_useful_flops(json_object *report, double examples) {
    enum { ATTENTION = 4 * 16 * 128, FEED_FORWARD = 2 * 16 * 48, HEAD = 384 * 16 };
    const double per_source_token = 2 * (ATTENTION + FEED_FORWARD) + 2 * (ATTENTION / 2.0);
    const double per_target_token = 2 * (ATTENTION + ATTENTION / 2.0 + FEED_FORWARD) + HEAD;
    const double products = examples * 6 * (20 * per_source_token + 6 * per_target_token);
    const double scores = examples * 2 * (20 * 20 + 21 + 6 * 20);
    CU_ASSERT(json_number_at(report, "operations.matmul.useful_flops") == products);
    CU_ASSERT(json_number_at(report, "operations.attention.useful_flops") == scores * 4 * 128);
    CU_ASSERT(json_number_at(report, "useful_flops") == products + scores * 12 * 128);
}

static void recomputation_adds_calls_but_no_useful_flops(void) {
    json_object *plain = bench(RANDOM_ROWS "--max-steps 2 --gradient-checkpointing off");
    json_object *recomputed = bench(RANDOM_ROWS "--max-steps 2 --gradient-checkpointing on");
    /* A machine that stalls may run out of time after one update. */
    const double updates = json_number_at(plain, "updates");
    CU_ASSERT(updates == 2 || json_number_at(plain, "seconds") >= 10);
    CU_ASSERT(json_number_at(plain, "tokens") == updates * 3 * 26);
    expect_useful_flops(plain, updates * 3);
    expect_useful_flops(recomputed, json_number_at(recomputed, "examples"));
    CU_ASSERT(json_number_at(plain, "operations.attention.calls") == updates * 6);
    CU_ASSERT(json_number_at(recomputed, "operations.attention.calls") >
              json_number_at(recomputed, "operations.attention_backward.calls"));
    json_object_put(plain);
    json_object_put(recomputed);
}

/* q is adapted in the encoder's two attentions and the decoder's four. */
static void frozen_weights_have_no_gradient_to_count(void) {
    json_object *whole = bench(RANDOM_ROWS "--max-steps 1");
    json_object *adapted = bench(RANDOM_ROWS "--max-steps 1 --lora-r 2 --lora-target-modules q");
    const double adapters = 3 * (2 * 20 + 4 * 6) * 6 * 2 * (16 + 128);
    CU_ASSERT(json_number_at(adapted, "operations.matmul.useful_flops") ==
              json_number_at(whole, "operations.matmul.useful_flops") / 6 * 4 + adapters);
    json_object_put(whole);
    json_object_put(adapted);
}

static void the_figures_agree_with_each_other(void) {
    json_object *report = bench("--train-file " FIXTURE_ROWS " --max-steps 1");
    const double seconds = json_number_at(report, "seconds");
    CU_ASSERT(json_number_at(report, "examples") == 8);
    CU_ASSERT(is_near(json_number_at(report, "tokens_per_second") * seconds,
                      json_number_at(report, "tokens"), 1e-9));
    CU_ASSERT(is_near(json_number_at(report, "useful_share") *
                          json_number_at(report, "peak_flops_per_second") * seconds,
                      json_number_at(report, "useful_flops"), 1e-9));
    CU_ASSERT(json_number_at(report, "allocation_seconds") > 0);
    CU_ASSERT(json_number_at(report, "start_seconds") >
              json_number_at(report, "allocation_seconds"));
    double shares = 0;
    json_object_object_foreach(json_object_object_get(report, "operations"), name, entry) {
        EXPECT(json_number_at(entry, "share") > 0, "%s", name);
        shares += json_number_at(entry, "share");
    }
    CU_ASSERT(is_near(shares, 1, 1e-9));
    json_object_put(report);
}

static void the_table_is_printed_and_nothing_is_written(void) {
    const ft_path folder = scratch_path("unwritten");
    const program_result *result =
        run_shell(BENCH RANDOM_ROWS "--max-steps 1 --output-dir '%s'", folder.text);
    CU_ASSERT_EQUAL(result->status, 0);
    EXPECT_CONTAINS(result->out, "random rows of 20 + 6 tokens");
    EXPECT_CONTAINS(result->out, "measured on multiply-adds in registers");
    EXPECT_CONTAINS(result->out, "\nattention_backward ");
    CU_ASSERT_FALSE(ft_is_directory(folder.text));
}

static void what_cannot_run_is_refused(void) {
    CU_ASSERT_EQUAL(run_shell(BENCH RANDOM_ROWS "--device-memory 1MiB")->status, 3);
    CU_ASSERT_EQUAL(run_shell(BENCH "--train-file no-such.jsonl")->status, 2);
    const program_result *result = run_shell(BENCH RANDOM_ROWS "--nproc-per-node 2");
    CU_ASSERT_EQUAL(result->status, 2);
    EXPECT_CONTAINS(result->err, "one device");
}

static void the_stopwatch_covers_the_whole_table(void) {
    typedef void (*entry)(void);
    ft_backend full;
    memset(&full, 0xff, sizeof full);
    ft_runtime runtime = {.backend = &full};
    ft_stopwatch stopwatch;
    ft_stopwatch_start(&stopwatch, &runtime);
    for (size_t at = offsetof(ft_backend, failure); at < sizeof full; at += sizeof(entry)) {
        entry wrapper = NULL;
        memcpy(&wrapper, (const char *)runtime.backend + at, sizeof wrapper);
        EXPECT(wrapper != NULL, "add the entry at byte %zu of ft_backend to stopwatch.c", at);
    }
    ft_stopwatch_stop(&stopwatch);
    CU_ASSERT_PTR_EQUAL(runtime.backend, &full);
}

TEST_MAIN(TEST(recomputation_adds_calls_but_no_useful_flops),
          TEST(frozen_weights_have_no_gradient_to_count), TEST(the_figures_agree_with_each_other),
          TEST(the_table_is_printed_and_nothing_is_written), TEST(what_cannot_run_is_refused),
          TEST(the_stopwatch_covers_the_whole_table))

/* Where parameters live never changes the answer. Dropout is on, the ranks have unequal numbers of
 * micro-batches, and in the second update all but one have none. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "dist/jobs.h"

#define UNTIED "--model-name-or-path tests/fixtures/gated-untied --optim adafactor "
#define ONE_AT_A_TIME "--micro-batch-tokens 1 --per-device-eval-batch-size 1 "
#define SHORT CPU_JOB "--max-source-length 24 --max-target-length 20 --weight-decay 0.1 "
#define LORA "--lora-r 3 --lora-dropout 0.2 --lora-target-modules all-linear --learning-rate 1e-2 "

static void expect_same_weights(const char *name, const char *reference, const char *file) {
    const tensor_errors errors =
        compare_tensor_files(run_file(name, file).text, run_file(reference, file).text);
    EXPECT(errors.median < 1e-5 && errors.worst < 1e-3, "%s/%s: median %g, and %g in %s", name,
           file, errors.median, errors.worst, errors.worst_name);
}

static void expect_same_run(const char *name, const char *reference) {
    expect_same_training(name, reference, 1e-5);
    const series norms = logged(name, "grad_norm");
    const series expected = logged(reference, "grad_norm");
    expect_series_near(&norms, &expected, 1e-4, name);
    CU_ASSERT(is_near(result_number(name, "eval_results.json", "eval_loss"),
                      result_number(reference, "eval_results.json", "eval_loss"), 1e-5));
    expect_same_weights(name, reference, "model.safetensors");
    expect_same_weights(name, reference, "ema/model.safetensors");
}

static const struct {
    const char *prefix, *flags, *said;
} shardings[] = {
    {"", "--nproc-per-node 3 --shard gradients " ONE_AT_A_TIME, "state sharded over 3 ranks"},
    {"FT_CHECK_ARENA=1",
     "--nproc-per-node 3 --shard full --gradient-checkpointing on " ONE_AT_A_TIME,
     "fully sharded over 3 ranks"},
    {"FT_CHECK_ARENA=1", "--offload on " ONE_AT_A_TIME, "offloaded to"},
    {"", "--nproc-per-node 2 --offload on " ONE_AT_A_TIME, "over 2 ranks and offloaded"},
};

static void check_shardings(const char *settings, size_t first) {
    train_into("whole", "", SHORT "--ema-decay 0.6 %s", settings);
    for (size_t i = first; i < FT_COUNT(shardings); i++) {
        const program_result *run = train_into("sharding", shardings[i].prefix,
                                               SHORT "--ema-decay 0.6 --save-strategy no %s %s",
                                               settings, shardings[i].flags);
        EXPECT_CONTAINS(run->err, shardings[i].said);
        expect_same_run("sharding", "whole");
    }
}

static void every_sharding_trains_as_one_rank_does_with_adamw(void) {
    check_shardings("", 0);
}

static void every_sharding_trains_as_one_rank_does_with_adafactor(void) {
    check_shardings(UNTIED, 0);
}

/* A new adapter's A has no gradient, so these start from trained ones. */
static void every_sharding_trains_adapters_as_one_rank_does(void) {
    train_into("first", "", SHORT UNTIED LORA);
    char settings[2 * PATH_MAX];
    snprintf(settings, sizeof settings, "--model-name-or-path '%s'",
             run_file("first", "adapter").text);
    check_shardings(settings, 1);
    expect_same_weights("sharding", "whole", "adapter/adapter_model.safetensors");
    const program_result *run = train_into(
        "sharding", "", SHORT "--ema-decay 0.6 --nproc-per-node 3 --shard gradients %s", settings);
    EXPECT_CONTAINS(run->err, "replicated over 3 ranks");
    expect_same_run("sharding", "whole");
}

/* Outputs end at different steps, and the last round leaves a rank without a row. */
static void sharded_ranks_generate_what_one_does(void) {
    static const char *const variations[] = {"", "--nproc-per-node 3 --shard full"};
    for (size_t i = 0; i < FT_COUNT(variations); i++) {
        const program_result *run = run_shell(
            PROGRAM
            " eval --model-name-or-path tests/fixtures/babbler --device cpu "
            "--validation-file " FIXTURE_ROWS " --predict-with-generate --num-beams 2 "
            "--generation-max-length 24 --per-device-eval-batch-size 2 --output-dir '%s' %s",
            scratch_path(i == 0 ? "alone" : "sharded").text, variations[i]);
        EXPECT(run->status == 0, "%s", run->err);
    }
    CU_ASSERT_EQUAL(run_shell("cmp '%s' '%s'", run_file("alone", "predictions_eval.jsonl").text,
                              run_file("sharded", "predictions_eval.jsonl").text)
                        ->status,
                    0);
}

static const char *const modes[] = {
    "--nproc-per-node 3 --shard full", "--offload on", "--nproc-per-node 2 --shard gradients",
    "--nproc-per-node 2 --offload on", "--shard none", "--nproc-per-node 2 --shard none",
};

#define RELAY SHORT "--ema-decay 0.6 --lr-scheduler-type constant --save-steps 1 "

/* Takes update `step` in the run `name`, after resuming unless it is the first. */
static void run_leg(const char *name, const char *settings, const char *mode, size_t step) {
    const program_result *run = run_shell(
        PROGRAM " train " RELAY "%s %s --logging-steps 1 --max-steps %zu --output-dir '%s'",
        settings, mode, step, scratch_path(name).text);
    EXPECT(run->status == 0 && (step == 1 || strstr(run->err, "Resuming from") != NULL), "%s: %s",
           mode, run->err);
}

static void expect_relay_ends_as_whole(const char *settings) {
    const series losses = logged("relay", "loss");
    const series expected = logged("whole", "loss");
    expect_series_near(&losses, &expected, 1e-5, settings);
    expect_same_weights("relay", "whole", "model.safetensors");
    expect_same_weights("relay", "whole", "ema/model.safetensors");
    REQUIRE(run_shell("rm -r '%s'", scratch_path("relay").text)->status == 0);
}

static void each_update_resumes_what_another_sharding_has_saved(void) {
    train_into("whole", "", RELAY UNTIED "--max-steps %zu", FT_COUNT(modes));
    for (size_t i = 0; i < FT_COUNT(modes); i++) {
        run_leg("relay", UNTIED, modes[i], i + 1);
    }
    expect_relay_ends_as_whole(UNTIED);
}

static void check_every_pair(const char *settings) {
    train_into("whole", "", RELAY "%s --max-steps 2", settings);
    const ft_path saved = scratch_path("saved");
    for (size_t from = 0; from < FT_COUNT(modes); from++) {
        run_leg("saved", settings, modes[from], 1);
        for (size_t to = 0; to < FT_COUNT(modes); to++) {
            REQUIRE(run_shell("cp -r '%s' '%s'", saved.text, scratch_path("relay").text)->status ==
                    0);
            run_leg("relay", settings, modes[to], 2);
            expect_relay_ends_as_whole(settings);
        }
        REQUIRE(run_shell("rm -r '%s'", saved.text)->status == 0);
    }
}

static void a_checkpoint_from_any_sharding_resumes_in_any_other(void) {
    if (getenv("FT_TEST_SLOW") == NULL) {
        skip_test("FT_TEST_SLOW is not set");
        return;
    }
    check_every_pair(UNTIED);
    check_every_pair("");
    check_every_pair(LORA);
}

static void sharded_ranks_stop_together_and_save(void) {
    job launcher = start_training(
        "stopped", "", SHORT ONE_AT_A_TIME "--nproc-per-node 2 --shard full --max-steps 100000000");
    await_text(&launcher, "  loss ");
    kill(worker_of(&launcher, 1), SIGTERM);
    finish_job(&launcher);
    EXPECT(launcher.status == 128 + SIGTERM, "%s", launcher.text);
    CU_ASSERT_EQUAL(
        run_shell("ls '%s'/checkpoint-*/optimizer.safetensors", scratch_path("stopped").text)
            ->status,
        0);
}

static void a_dead_owner_ends_the_job(void) {
    job launcher =
        start_training("killed", "", SHORT "--nproc-per-node 3 --shard full --max-steps 100000000");
    await_text(&launcher, "  loss ");
    kill(worker_of(&launcher, 2), SIGKILL);
    expect_failure(&launcher, 1, "rank 2");
}

/* Through loading, training, evaluating, saving and resuming. */
static void four_ranks_together_hold_one_model(void) {
    if (SANITIZED || getenv("FT_TEST_SLOW") == NULL) {
        skip_test("it needs FT_TEST_SLOW, and no sanitizer");
        return;
    }
    train_into("alone", "",
               SHORT "--model-name-or-path null --config-name '%s' --tokenizer-name "
                     "tests/fixtures/relu-tied --max-steps 1",
               t5_small_config().text);
    const program_result *run =
        run_shell(PROGRAM " train " SHORT "--model-name-or-path '%s' --resume-from-checkpoint '%s' "
                          "--max-steps 2 --nproc-per-node 4 --shard full --output-dir '%s'",
                  scratch_path("alone").text, run_file("alone", "checkpoint-1").text,
                  scratch_path("four").text);
    REQUIRE(EXPECT(run->status == 0, "%s", run->err));
    const double peak = result_number("four", "train_results.json", "peak_bytes");
    const double planned = result_number("four", "train_results.json", "planned_bytes");
    CU_ASSERT(peak <= planned && peak > 0.95 * planned);
    CU_ASSERT(peak < 0.5 * result_number("alone", "train_results.json", "peak_bytes"));
}

static void offloading_on_several_ranks_needs_full_sharding(void) {
    const program_result *run =
        run_shell(PROGRAM " plan " CPU_JOB "--nproc-per-node 2 --offload on --shard none");
    CU_ASSERT_EQUAL(run->status, 2);
    EXPECT_CONTAINS(run->err, "needs shard to be full or auto");
}

TEST_MAIN(TEST(every_sharding_trains_as_one_rank_does_with_adamw),
          TEST(every_sharding_trains_as_one_rank_does_with_adafactor),
          TEST(every_sharding_trains_adapters_as_one_rank_does),
          TEST(sharded_ranks_generate_what_one_does),
          TEST(each_update_resumes_what_another_sharding_has_saved),
          TEST(a_checkpoint_from_any_sharding_resumes_in_any_other),
          TEST(sharded_ranks_stop_together_and_save), TEST(a_dead_owner_ends_the_job),
          TEST(four_ranks_together_hold_one_model),
          TEST(offloading_on_several_ranks_needs_full_sharding))

/* Several GPUs, on the simulator. Jobs that have to sit out a deadline run side by side. */
#include <string.h>

#include "base/text.h"
#include "dist/jobs.h"
#include "dist/trace.h"

#define SIMULATOR GPUSIM " --arch " FT_SIMULATED_ARCH " "
/* Three rows and then one: uneven on two GPUs, and too few for two or three. */
#define SMALL_JOB                                                                                  \
    JOB "--bf16 off --max-source-length 12 --max-target-length 6 --max-train-samples 4 "           \
        "--max-eval-samples 2 --global-batch-size 3 --per-device-train-batch-size 1 "              \
        "--max-steps 2 --ddp-bucket-cap-mb 0.04 "

static job start_on_gpus(const char *name, const char *options, const char *settings) {
    char prefix[2 * PATH_MAX] = "";
    ft_append(prefix, sizeof prefix, SIMULATOR "--trace '%s.trace' %s --", scratch_path(name).text,
              options);
    return start_training(name, prefix, SMALL_JOB "%s", settings);
}

static traced_job trace_of(const char *name) {
    char path[PATH_MAX + 8] = "";
    ft_append(path, sizeof path, "%s.trace", scratch_path(name).text);
    return read_job_trace(path);
}

static void expect_one_context_on_each_gpu(const traced_job *trace, int gpus) {
    unsigned used = 0;
    CU_ASSERT_EQUAL(trace->count, gpus);
    for (int i = 0; i < trace->count; i++) {
        CU_ASSERT_EQUAL(trace->ranks[i].contexts, 1);
        used |= 1U << trace->ranks[i].gpu;
    }
    CU_ASSERT_EQUAL(used, (1U << gpus) - 1);
}

static void expect_training_as_on_the_cpu(job *self, const char *name, int gpus) {
    expect_success(self);
    expect_same_training(name, "cpu", 1e-5);
    CU_ASSERT(is_near(result_number(name, "eval_results.json", "eval_loss"),
                      result_number("cpu", "eval_results.json", "eval_loss"), 1e-5));
    CU_ASSERT(result_number(name, "train_results.json", "peak_bytes") <=
              result_number(name, "train_results.json", "planned_bytes"));

    const traced_job trace = trace_of(name);
    expect_one_context_on_each_gpu(&trace, gpus);
    for (int i = 0; i < trace.count; i++) {
        const traced_rank *rank = &trace.ranks[i];
        CU_ASSERT(rank->buckets > 4);
        CU_ASSERT_EQUAL(rank->last_bucket_bytes, sizeof(float) * 384 * 16); /* the embedding */
        CU_ASSERT_EQUAL(rank->early_bytes, rank->bytes - rank->last_bucket_bytes);
        CU_ASSERT_EQUAL(rank->waiting_kernels, 0);
    }
}

static void two_and_three_gpus_train_as_one_cpu_does(void) {
    job two = start_on_gpus("two", "--gpus 2", "");
    job three =
        start_on_gpus("three", "--gpus 3 --inject occupy=1GiB@2", "--gradient-checkpointing on");
    train_into("cpu", "", SMALL_JOB "--device cpu");
    expect_training_as_on_the_cpu(&two, "two", 2);
    expect_training_as_on_the_cpu(&three, "three", 3);
    EXPECT_CONTAINS(three.text, "planned, of 7.00 GiB");
}

static void most_of_t5_base_leaves_during_the_backward_pass(void) {
    job update =
        start_job("FT_CUDA_MODULE_PATH='" FT_BINARY_DIR "/libft_seq2seq_cuda.so' " SIMULATOR
                  "--gpus 2 --dry --trace '%s.trace' -- '" FT_BINARY_DIR "/tests/bin/dry_update'",
                  scratch_path("base").text);
    expect_success(&update);
    const traced_job trace = trace_of("base");
    expect_one_context_on_each_gpu(&trace, 2);
    for (int i = 0; i < trace.count; i++) {
        const traced_rank *rank = &trace.ranks[i];
        printf("[%.1f%%] ", 100 * rank->early_bytes / rank->bytes);
        CU_ASSERT(is_near(rank->bytes, 222.9e6 * sizeof(float), 1e-3));
        CU_ASSERT(rank->early_bytes >= 0.85 * rank->bytes);
        CU_ASSERT_EQUAL(rank->waiting_kernels, 0);
    }
}

/* With one bucket and the embedding's, the first wait is for gradients and the third for sums. */
static void without_either_event_wait_the_streams_race(void) {
    static const char settings[] = "--ddp-bucket-cap-mb 25 --global-batch-size 2";
    job jobs[] = {start_on_gpus("unready", "--gpus 2 --inject drop-wait=1", settings),
                  start_on_gpus("unsummed", "--gpus 2 --inject drop-wait=3", settings)};
    for (size_t i = 0; i < FT_COUNT(jobs); i++) {
        expect_failure(&jobs[i], 70, "stream race");
        EXPECT_CONTAINS(jobs[i].text, "ncclAllReduce writes it");
    }
}

/* The trial at the start is three collectives, so the fifth is in the first update. */
static void a_link_or_a_rank_that_fails_ends_the_job(void) {
    job killed = start_on_gpus("killed", "--gpus 2 --inject kill=1:5", "");
    job corrupt = start_on_gpus("corrupt", "--gpus 2 --inject wrong-sum", "");
    expect_failure(&killed, 1, "error: rank 1 (pid ");
    expect_failure(&corrupt, 1, "a trial all-reduce gave 0 instead of 1");

    /* Now that the cores are free, since a simulated micro-batch must end within ddp_timeout. */
    job hanging = start_on_gpus("hanging", "--gpus 2 --inject hang", "--rank-timeout 6");
    job stalled =
        start_on_gpus("stalled", "--gpus 2 --inject stall=1:5", UNHURRIED_START "--ddp-timeout 6");
    expect_failure(&hanging, 1, "the first all-reduce has not completed in 6 s");
    EXPECT_CONTAINS(hanging.text, "NCCL_P2P_DISABLE=1");
    expect_failure(&stalled, 1, "all 2 ranks have waited 6 s for an all-reduce");
}

static void each_rank_needs_a_gpu_of_its_own_with_room(void) {
    job sharing = start_on_gpus("sharing", "--gpus 1", "--nproc-per-node 2");
    job too_many = start_on_gpus("too-many", "--gpus 2", "--nproc-per-node 3");
    char large[PATH_MAX + 128] = "";
    ft_append(
        large, sizeof large,
        "--model-name-or-path null --config-name '%s' --tokenizer-name tests/fixtures/relu-tied "
        "--offload off",
        t5_small_config().text);
    job crowded =
        start_on_gpus("crowded", "--gpus 2 --memory 4GiB --inject occupy=2700MiB@1", large);
    expect_failure(&sharing, 2, "would share one GPU");
    expect_failure(&too_many, 1, "there is no GPU 2 among the 2 visible");
    expect_failure(&crowded, 3, "the least free memory, which is rank 1's");
    EXPECT_CONTAINS(crowded.text, "gpusim (pid ");
}

/* As under `srun --gpus-per-task 1`: local rank 1 sees one GPU, and it has the ordinal 0. */
static void a_rank_may_see_only_its_own_gpu(void) {
    job ranks = start_job("WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=%d " SIMULATOR
                          "--gpus 2 -- sh -c 'for i in 0 1; do RANK=$i LOCAL_RANK=$i "
                          "CUDA_VISIBLE_DEVICES=$i \"$0\" doctor & done; wait' " PROGRAM,
                          free_port());
    expect_success(&ranks);
    EXPECT_CONTAINS(ranks.text, "Launcher   rank 1 of 2 under torchrun, local rank 1");
    EXPECT_CONTAINS(ranks.text, "Ranks      2 on 1 machine; an all-reduce of");
}

static void doctor_lists_each_gpu_and_its_occupants(void) {
    const program_result *run =
        run_shell(SIMULATOR "--gpus 2 --inject occupy=3GiB@1 -- " PROGRAM " doctor");
    CU_ASSERT_EQUAL(run->status, 0);
    EXPECT_CONTAINS(run->out, ", NCCL 2.");
    EXPECT_CONTAINS(run->out, "8.00 GiB free\nGPU 1 ");
    EXPECT_CONTAINS(run->out, "5.00 GiB free, in use by gpusim (pid ");
    EXPECT_CONTAINS(run->out, "Ranks      2 on 1 machine; an all-reduce of");
}

TEST_MAIN(TEST(two_and_three_gpus_train_as_one_cpu_does),
          TEST(most_of_t5_base_leaves_during_the_backward_pass),
          TEST(without_either_event_wait_the_streams_race),
          TEST(a_link_or_a_rank_that_fails_ends_the_job),
          TEST(each_rank_needs_a_gpu_of_its_own_with_room), TEST(a_rank_may_see_only_its_own_gpu),
          TEST(doctor_lists_each_gpu_and_its_occupants))

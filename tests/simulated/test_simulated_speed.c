/* That `bench speed` runs on the CUDA backend. The simulator's times mean nothing. */
#include "simulated/runs.h"

static void bench_speed_runs_on_a_gpu(void) {
    const program_result *result = run_shell(
        "%s " PROGRAM " bench speed --json --model-name-or-path tests/fixtures/gated-untied "
        "--max-source-length 9 --max-target-length 5 --per-device-train-batch-size 2 --max-steps 1",
        on_gpu("--memory 1GiB").text);
    REQUIRE(EXPECT(result->status == 0, "%s", result->err));
    EXPECT_CONTAINS(result->out, "Simulated");
    EXPECT_CONTAINS(result->out, "a square product of side");
    json_object *report = parse_json(result->out);
    CU_ASSERT(json_number_at(report, "tokens") == 2 * (9 + 5)); /* without the filler rows */
    CU_ASSERT(json_number_at(report, "operations.attention.calls") == 3 + 2 * 2);
    CU_ASSERT(json_number_at(report, "peak_flops_per_second") > 0);
    json_object_put(report);
}

TEST_MAIN(TEST(bench_speed_runs_on_a_gpu))

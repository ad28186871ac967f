/* Jobs that lose a rank, and jobs that only seem to. Those that have to sit out a deadline run side
 * by side. */
#include <poll.h>
#include <signal.h>
#include <string.h>

#include "dist/jobs.h"
#include "weights/mock_hub.h"

#define ENDLESS "--max-steps 100000000 --logging-steps 1000000 --logging-first-step "
#define UNDER_WAY "step 1/100000000  loss"
#define SCRIPTED "'" FT_BINARY_DIR "/tests/bin/scripted_rank' "
#define QUICK_TO_STALL "--nproc-per-node 2 --ddp-timeout 2 " UNHURRIED_START

static job start_endless(const char *name, const char *settings) {
    job self = start_training(name, "", CPU_JOB ENDLESS "%s", settings);
    await_text(&self, UNDER_WAY);
    return self;
}

static void expect_blame(job *self, int rank, pid_t pid, const char *text) {
    char name[64];
    snprintf(name, sizeof name, "error: rank %d (pid %d on ", rank, pid);
    expect_failure(self, 1, name);
    EXPECT_CONTAINS(self->text, text);
}

static void a_killed_rank_is_named(void) {
    for (int rank = 0; rank < 3; rank += 2) {
        job launcher = start_endless("endless", "--nproc-per-node 3");
        const pid_t victim = worker_of(&launcher, rank);
        kill(victim, SIGKILL);
        expect_blame(&launcher, rank, victim, "has died of signal 9");
        CU_ASSERT_FALSE(ft_is_file(run_file("endless", "model.safetensors").text));
    }
}

static void a_killed_launcher_takes_its_workers_and_ends_the_other_node(void) {
    for (int node = 0; node < 2; node++) {
        const int port = free_port();
        job nodes[] = {start_node("endless", 0, port, ENDLESS),
                       start_node("endless", 1, port, ENDLESS)};
        await_text(&nodes[0], UNDER_WAY);
        const pid_t victim = worker_of(&nodes[node], node);
        kill(nodes[node].pid, SIGKILL);
        finish_job(&nodes[node]);
        expect_blame(&nodes[1 - node], node, victim, "has died while");
    }
}

static void a_signal_to_the_launcher_ends_the_job_quietly(void) {
    job launcher = start_endless("endless", "--nproc-per-node 2");
    kill(worker_of(&launcher, 1), SIGSTOP);
    kill(launcher.pid, SIGTERM);
    finish_job(&launcher);
    CU_ASSERT_EQUAL(launcher.status, 128 + SIGTERM);
    CU_ASSERT_PTR_NULL(strstr(launcher.text, "error"));
}

static void a_failing_rank_releases_those_in_an_all_reduce(void) {
    job launcher = start_job(SCRIPTED "fail --nproc-per-node 3");
    expect_failure(&launcher, 3, "error: rank 2 (pid ");
    EXPECT_CONTAINS(launcher.text, "): as scripted");
    CU_ASSERT_EQUAL(count_occurrences(launcher.text, " returned 3"), 3);
}

static void expect_stall(job *self, const char *text) {
    expect_failure(self, 1, "error: rank 1 (pid ");
    EXPECT_CONTAINS(self->text, text);
    EXPECT_CONTAINS(self->text, "rank 0 returned 1");
    CU_ASSERT_EQUAL(count_occurrences(self->text, "the last resort"), 1);
}

static void a_missing_stopped_or_stuck_rank_ends_the_job(void) {
    job withheld = start_node("withheld", 0, free_port(), "--nproc-per-node 2 --rank-timeout 7");
    job orphan = start_node("withheld", 1, free_port(), "--ddp-timeout 1");
    job stopped[2];
    pid_t victims[2];
    for (int rank = 0; rank < 2; rank++) {
        stopped[rank] = start_endless(rank == 0 ? "stopped-0" : "stopped-1",
                                      "--nproc-per-node 2 --rank-timeout 4");
        victims[rank] = worker_of(&stopped[rank], rank);
        kill(victims[rank], SIGSTOP);
    }
    const int port = free_port();
    job nodes[] = {start_node("endless", 0, port, ENDLESS "--rank-timeout 4"),
                   start_node("endless", 1, port, ENDLESS "--rank-timeout 4")};
    await_text(&nodes[0], UNDER_WAY);
    const pid_t only_worker = worker_of(&nodes[1], 1);
    kill(only_worker, SIGSTOP);
    job spinning = start_job(SCRIPTED "hang-in-training " QUICK_TO_STALL);
    job blocked = start_job(SCRIPTED "hang-in-saving " QUICK_TO_STALL);

    expect_failure(&withheld, 1, "waiting for ranks 2-3 of 4 to join rank 0 on ");
    CU_ASSERT_EQUAL(count_occurrences(withheld.text, ", for up to 7 s\n"), 1);
    expect_failure(&orphan, 1, "gave up after 1 s of waiting for rank 0 at 127.0.0.1:");
    for (int rank = 0; rank < 2; rank++) {
        expect_blame(&stopped[rank], rank, victims[rank], "has not answered for 4 s");
    }
    expect_blame(&nodes[0], 1, only_worker, "has not answered for 4 s");
    expect_blame(&nodes[1], 1, only_worker, "has been stopped for too long");
    expect_stall(&spinning, "has made no progress in training for 2 s");
    expect_stall(&blocked, "has made no progress in saving for 2 s");
}

/* The etags are from git hash-object and sha256sum. */
static const mock_file hub_files[] = {
    {"config.json",
     "{\"model_type\":\"t5\",\"vocab_size\":384,\"d_model\":16,\"num_heads\":2,\"d_kv\":8,\"d_ff\":"
     "16,\"num_layers\":1}",
     "e74703bc1662b43a2de88b9b72aa5b553ea63c04"},
    {"model.safetensors", "the bytes of the weights",
     "ffb5894c538cb17a29b5f81f3270c7a05eca6ea99f4e057525d4cb7ab0e0e5e2"},
    {0},
};

static job start_from_hub(mock_hub *hub, const char *settings) {
    hub->files = hub_files;
    hub->commit = "1111111111111111111111111111111111111111";
    mock_hub_start(hub);
    char variables[PATH_MAX + 256];
    snprintf(variables, sizeof variables,
             "-u HF_TOKEN -u HF_HUB_CACHE -u HF_HUB_OFFLINE -u TRANSFORMERS_OFFLINE "
             "no_proxy=127.0.0.1 HF_ENDPOINT=%s HF_HOME='%s-%d'",
             hub->endpoint, scratch_path("home").text, hub->ports[0]);
    return start_training("from-hub", variables,
                          CPU_JOB "--tokenizer-name tests/fixtures/relu-tied %s", settings);
}

static void slow_work_and_a_suspended_job_are_not_stalls(void) {
    job suspended = start_endless("endless", "--nproc-per-node 2 --ddp-timeout 2");
    kill(-suspended.pid, SIGSTOP);
    static mock_hub hub = {.canned = "HTTP/1.1 429 Busy\r\nConnection: close\r\n"
                                     "Retry-After: 3\r\nContent-Length: 0\r\n\r\n",
                           .canned_count = 1};
    job downloading =
        start_from_hub(&hub, "--model-name-or-path null --config-name org/model " QUICK_TO_STALL);
    job saving = start_job(SCRIPTED "save-slowly " QUICK_TO_STALL);
    job evaluating = start_job(SCRIPTED "evaluate-slowly " QUICK_TO_STALL);

    expect_success(&downloading);
    CU_ASSERT(hub.canned_count <= 0);
    mock_hub_stop(&hub);
    expect_success(&saving);
    expect_success(&evaluating);
    EXPECT_CONTAINS(saving.text, "rank 0 returned 0, with the sum 3");
    EXPECT_CONTAINS(evaluating.text, "rank 0 returned 0, with the sum 3");

    /* Had it taken the pause for silence, it would fail at once, and not of this signal. */
    kill(-suspended.pid, SIGCONT);
    poll(NULL, 0, 700);
    kill(suspended.pid, SIGTERM);
    finish_job(&suspended);
    EXPECT(suspended.status == 128 + SIGTERM, "%s", suspended.text);
}

static void a_host_downloads_the_weights_once(void) {
    static mock_hub hub;
    job launcher = start_from_hub(&hub, "--model-name-or-path org/model --nproc-per-node 3");
    expect_failure(&launcher, 2, "model.safetensors"); /* which the mock has only in name */
    CU_ASSERT_EQUAL(hub.downloads, 1);
    mock_hub_stop(&hub);
}

TEST_MAIN(TEST(a_killed_rank_is_named),
          TEST(a_killed_launcher_takes_its_workers_and_ends_the_other_node),
          TEST(a_signal_to_the_launcher_ends_the_job_quietly),
          TEST(a_failing_rank_releases_those_in_an_all_reduce),
          TEST(a_missing_stopped_or_stuck_rank_ends_the_job),
          TEST(slow_work_and_a_suspended_job_are_not_stalls),
          TEST(a_host_downloads_the_weights_once))

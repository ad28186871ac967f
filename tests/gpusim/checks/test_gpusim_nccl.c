/* NCCL between real processes: each rank is forked before CUDA starts. */
#include <cuda_runtime_api.h>
#include <math.h>
#include <nccl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/units.h"
#include "support/simulator.h"

enum { RANKS = 3, COUNT = 300001 /* over one chunk, and uneven */ };

/* In a rank's process, where CUnit's tally would be lost. */
#define MUST(condition) ((condition) ? (void)0 : fail_rank(__LINE__, #condition))

static _Noreturn void fail_rank(int line, const char *condition) {
    fprintf(stderr, "line %d: %s\n", line, condition);
    _exit(1);
}

typedef struct {
    int rank;
    ncclUniqueId id;
    ncclComm_t comm;
    cudaStream_t stream;
    float *send, *receive; /* RANKS * COUNT each; send[i] starts as value(rank, i) */
} member;

static float value(int rank, size_t i) {
    return (float)((i % 1000 + 1) << rank);
}

static float total(size_t i) {
    return value(RANKS, i) - value(0, i);
}

static ncclResult_t settle(const member *self, ncclResult_t status) {
    while (status == ncclInProgress) {
        MUST(ncclCommGetAsyncError(self->comm, &status) == ncclSuccess);
        usleep(100);
    }
    return status;
}

static ncclResult_t start_joining(member *self, int device, int blocking) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = blocking;
    MUST(cudaSetDevice(device) == cudaSuccess);
    return ncclCommInitRankConfig(&self->comm, RANKS, self->id, self->rank, &config);
}

static float host[RANKS * COUNT];

static void join(member *self, int blocking) {
    MUST(settle(self, start_joining(self, self->rank, blocking)) == ncclSuccess);
    for (size_t i = 0; i < FT_COUNT(host); i++) {
        host[i] = value(self->rank, i);
    }
    MUST(cudaStreamCreateWithFlags(&self->stream, cudaStreamNonBlocking) == cudaSuccess);
    MUST(cudaMalloc((void **)&self->send, sizeof host) == cudaSuccess);
    MUST(cudaMalloc((void **)&self->receive, sizeof host) == cudaSuccess);
    MUST(cudaMemcpyAsync(self->send, host, sizeof host, cudaMemcpyDefault, self->stream) == 0);
}

static const float *fetch(const member *self, const float *buffer) {
    MUST(cudaMemcpyAsync(host, buffer, sizeof host, cudaMemcpyDefault, self->stream) == 0);
    return host;
}

static ncclResult_t all_reduce(const member *self, size_t count) {
    return ncclAllReduce(self->send, self->send, count, ncclFloat, ncclSum, self->comm,
                         self->stream);
}

static size_t free_bytes(void) {
    size_t available, all;
    MUST(cudaMemGetInfo(&available, &all) == cudaSuccess);
    return available;
}

/* Expects every rank to succeed, except `killed`. A fault in one ends the others. */
static void run_ranks(void (*body)(member *), int killed) {
    member self = {0};
    REQUIRE(ncclGetUniqueId(&self.id) == ncclSuccess);
    pid_t ranks[RANKS] = {0};
    for (; self.rank < RANKS; self.rank++) {
        ranks[self.rank] = fork();
        if (ranks[self.rank] == 0) {
            alarm(60);
            body(&self);
            _exit(0);
        }
    }
    for (int ended = 0; ended < RANKS; ended++) {
        int status;
        pid_t pid = wait(&status);
        bool as_expected =
            killed >= 0 && pid == ranks[killed] ? WTERMSIG(status) == SIGKILL : status == 0;
        EXPECT(as_expected, "a rank ended with status 0x%x", status);
        for (int rank = 0; rank < RANKS; rank++) {
            ranks[rank] = ranks[rank] == pid ? 0 : ranks[rank];
            if (!as_expected && ranks[rank] > 0) {
                kill(ranks[rank], SIGKILL);
            }
        }
    }
}

/* A test that runs `name`_rank in each process, if `condition` says that this is the copy. */
#define RANK_TEST(name, condition, killed)                                                         \
    static void name##_rank(member *self);                                                         \
    static void name(void) {                                                                       \
        if (condition) {                                                                           \
            run_ranks(name##_rank, killed);                                                        \
        }                                                                                          \
    }                                                                                              \
    static void name##_rank(member *self)

RANK_TEST(each_collective_gives_its_result, SIMULATED("--gpus 3"), -1) {
    join(self, 1);
    const size_t own = (size_t)self->rank * COUNT;
    float *send = self->send, *receive = self->receive;

    MUST(ncclReduce(send, receive, COUNT, ncclFloat, ncclMax, 1, self->comm, self->stream) == 0);
    const float *got = fetch(self, receive);
    for (size_t i = 0; i < COUNT; i++) {
        MUST(self->rank == 1 ? got[i] == value(RANKS - 1, i) : isnan(got[i]));
    }
    MUST(ncclBroadcast(send, receive, COUNT, ncclFloat, 2, self->comm, self->stream) == 0);
    got = fetch(self, receive);
    for (size_t i = 0; i < COUNT; i++) {
        MUST(got[i] == value(2, i));
    }
    MUST(ncclAllReduce(send, receive, COUNT, ncclFloat, ncclAvg, self->comm, self->stream) == 0);
    got = fetch(self, receive);
    for (size_t i = 0; i < COUNT; i++) {
        MUST(got[i] == total(i) / RANKS);
    }
    MUST(isnan(got[COUNT]));

    MUST(ncclReduceScatter(send, send + own, COUNT, ncclFloat, ncclSum, self->comm, self->stream) ==
         0);
    MUST(ncclAllGather(send + own, send, COUNT, ncclFloat, self->comm, self->stream) == 0);
    got = fetch(self, send);
    for (size_t i = 0; i < FT_COUNT(host); i++) {
        MUST(got[i] == total(i));
    }
    MUST(ncclCommDestroy(self->comm) == ncclSuccess);
}

RANK_TEST(non_blocking_calls_must_be_polled, SIMULATED("--gpus 3"), -1) {
    join(self, 0);
    MUST(ncclGroupStart() == ncclSuccess && ncclGroupStart() == ncclSuccess);
    MUST(all_reduce(self, 10) == ncclSuccess && ncclGroupEnd() == ncclSuccess);
    MUST(fetch(self, self->send)[0] == value(self->rank, 0));
    MUST(all_reduce(self, 5) == ncclSuccess && ncclGroupEnd() == ncclInProgress);
    MUST(all_reduce(self, 5) == ncclInvalidArgument);
    MUST(settle(self, ncclInProgress) == ncclSuccess);
    const float *got = fetch(self, self->send);
    MUST(got[4] == RANKS * total(4) && got[9] == total(9) && got[10] == value(self->rank, 10));
    MUST(ncclCommFinalize(self->comm) == ncclInProgress && settle(self, ncclInProgress) == 0);
    MUST(ncclCommDestroy(self->comm) == ncclSuccess);
}

RANK_TEST(a_stream_used_before_the_poll_is_a_fault, FAULTS("--gpus 3", "still ncclInProgress"),
          -1) {
    join(self, 0);
    all_reduce(self, 1);
    fetch(self, self->send);
}

RANK_TEST(different_counts_are_a_fault, FAULTS("--gpus 3", "mismatched collectives"), -1) {
    join(self, 1);
    all_reduce(self, self->rank == 2 ? 9 : 8);
    fetch(self, self->send);
}

RANK_TEST(a_wrong_overlap_is_a_fault, FAULTS("--gpus 3", "not in its in-place form"), -1) {
    join(self, 1);
    ncclAllGather(self->send, self->send, COUNT, ncclFloat, self->comm, self->stream);
}

RANK_TEST(a_missing_event_is_a_fault, FAULTS("--gpus 3", "stream race"), -1) {
    join(self, 1);
    all_reduce(self, COUNT);
    cudaMemsetAsync(self->send, 0, 4, NULL);
    cudaDeviceSynchronize();
}

RANK_TEST(two_ranks_cannot_share_a_gpu, SIMULATED("--gpus 2"), -1) {
    MUST(start_joining(self, self->rank % 2, 1) == ncclInvalidUsage);
}

RANK_TEST(connections_take_memory_at_first_use, SIMULATED("--gpus 3"), -1) {
    join(self, 1);
    size_t before = free_bytes();
    MUST(all_reduce(self, COUNT) == ncclSuccess);
    size_t after = free_bytes();
    MUST(after < before && all_reduce(self, COUNT) == ncclSuccess && free_bytes() == after);
    MUST(ncclCommDestroy(self->comm) == ncclSuccess && free_bytes() == before + 512 * FT_MIB);
}

RANK_TEST(connections_can_be_made_at_the_start, SIMULATED("--gpus 3"), -1) {
    setenv("NCCL_RUNTIME_CONNECT", "0", 1);
    join(self, 1);
    size_t before = free_bytes();
    MUST(all_reduce(self, COUNT) == ncclSuccess && free_bytes() == before);
}

/* The next collective raises no error and never ends, until it is aborted. */
static void expect_hang(member *self) {
    MUST(settle(self, all_reduce(self, 1)) == ncclSuccess);
    for (int poll = 0; poll < 100; poll++) {
        MUST(cudaStreamQuery(self->stream) == cudaErrorNotReady);
        MUST(settle(self, ncclInProgress) == ncclSuccess);
    }
    MUST(ncclCommAbort(self->comm) == ncclSuccess);
    MUST(isnan(fetch(self, self->send)[0]));
}

static void outlive_second_collective(member *self) {
    join(self, 0);
    MUST(settle(self, all_reduce(self, 1)) == ncclSuccess);
    MUST(fetch(self, self->send)[0] == total(0));
    expect_hang(self);
}

RANK_TEST(collectives_can_be_hung, SIMULATED("--gpus 3 --inject hang"), -1) {
    join(self, 0);
    expect_hang(self);
}

RANK_TEST(a_dead_rank_hangs_the_rest, SIMULATED("--gpus 3 --inject kill=1:2"), 1) {
    outlive_second_collective(self);
}

RANK_TEST(a_stalled_rank_hangs_all, SIMULATED("--gpus 3 --inject stall=2:2"), -1) {
    outlive_second_collective(self);
}

RANK_TEST(a_rank_can_be_kept_from_joining, SIMULATED("--gpus 3 --inject stall=0:0"), -1) {
    ncclResult_t status = start_joining(self, self->rank, 0);
    for (int poll = 0; poll < 100; poll++) {
        MUST(ncclCommGetAsyncError(self->comm, &status) == 0 && status == ncclInProgress);
        usleep(1000);
    }
    MUST(ncclCommAbort(self->comm) == ncclSuccess);
}

RANK_TEST(sums_can_be_spoiled, SIMULATED("--gpus 3 --inject wrong-sum"), -1) {
    join(self, 1);
    MUST(all_reduce(self, 1) == ncclSuccess);
    MUST(fetch(self, self->send)[0] == total(0) - value(RANKS - 1, 0));
}

static int channel[2];

/* Rank 0 waits on a pipe for rank 1, which waits for the collective. */
static void wait_elsewhere(member *self) {
    join(self, 1);
    MUST(all_reduce(self, COUNT) == ncclSuccess);
    char byte = 0;
    MUST(self->rank != 0 || read(channel[0], &byte, 1) == 1);
    MUST(fetch(self, self->send)[COUNT - 1] == total(COUNT - 1));
    MUST(self->rank != 1 || write(channel[1], &byte, 1) == 1);
}

static void a_collective_runs_while_its_host_waits_elsewhere(void) {
    if (SIMULATED("--gpus 3")) {
        REQUIRE(pipe(channel) == 0);
        run_ranks(wait_elsewhere, -1);
    }
}

static void an_id_dies_with_its_maker(void) {
    if (SIMULATED("")) {
        member self = {0};
        REQUIRE(pipe(channel) == 0);
        if (fork() == 0) {
            _exit(ncclGetUniqueId(&self.id) || write(channel[1], &self.id, sizeof self.id) < 0);
        }
        REQUIRE(wait(NULL) > 0 && read(channel[0], &self.id, sizeof self.id) == sizeof self.id);
        CU_ASSERT_EQUAL(start_joining(&self, 0, 1), ncclRemoteError);
    }
}

TEST_MAIN(TEST(each_collective_gives_its_result), TEST(non_blocking_calls_must_be_polled),
          TEST(a_stream_used_before_the_poll_is_a_fault), TEST(different_counts_are_a_fault),
          TEST(a_wrong_overlap_is_a_fault), TEST(a_missing_event_is_a_fault),
          TEST(two_ranks_cannot_share_a_gpu), TEST(connections_take_memory_at_first_use),
          TEST(connections_can_be_made_at_the_start), TEST(collectives_can_be_hung),
          TEST(a_dead_rank_hangs_the_rest), TEST(a_stalled_rank_hangs_all),
          TEST(a_rank_can_be_kept_from_joining), TEST(sums_can_be_spoiled),
          TEST(a_collective_runs_while_its_host_waits_elsewhere), TEST(an_id_dies_with_its_maker))

/* A block takes a row, and reads it once: for its softmax, and for each thread to offer the best of
 * its own columns. The block picks one offer a round, and only the thread that made it looks for
 * another. */
#include <limits.h>

#include "cuda/logits.cuh"

namespace {

struct LowestId {
    FT_DEVICE int operator()(int a, int b) const {
        return min(a, b);
    }
    static constexpr int kIdentity = INT_MAX;
};

struct Offer {
    float logit;
    int id;

    /* Without short circuits, which would be a branch for every logit. */
    FT_DEVICE bool precedes(const Offer &other) const {
        return (logit > other.logit) | ((logit == other.logit) & (id < other.id));
    }
};

/* The best of the logits seen so far that come after `taken`. */
struct Search {
    Offer taken;
    Offer best = {-INFINITY, INT_MAX};

    FT_DEVICE void add(const Floats<4> &logits, int count, int first_id) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const Offer offer = {logits[i], first_id + i};
            if ((i < count) & taken.precedes(offer) & offer.precedes(best)) {
                best = offer;
            }
        }
    }
};

/* Calls visit(logits, count, first_id) for this thread's share of the block's row. */
template <class Access, class Visit>
FT_DEVICE void for_own_logits(const ft_matrix &logits, Visit visit) {
    constexpr int kAtOnce = Access::kIsVectors ? 4 : 1;
    const int columns = logits.columns;
    const int step = 4 * blockDim.x;
    int id = 4 * threadIdx.x;
#pragma unroll 1
    for (; id + (kAtOnce - 1) * step + 4 <= columns; id += kAtOnce * step) {
        Floats<4> loaded[kAtOnce];
#pragma unroll
        for (int i = 0; i < kAtOnce; i++) {
            loaded[i] = Access::load(logits, blockIdx.x, id + i * step);
        }
#pragma unroll
        for (int i = 0; i < kAtOnce; i++) {
            visit(loaded[i], 4, id + i * step);
        }
    }
#pragma unroll 1
    for (; id < columns; id += step) {
        visit(load_ragged<Access>(logits, id), columns - id, id);
    }
}

/* Moves the banned logits out of the row and into the sum. An id is always the same lane's, so one
 * that repeats is -inf by then, and adds nothing. */
FT_DEVICE void ban(const ft_top_tokens &op, ExpSum &sum) {
    if (threadIdx.x < kWarpSize) {
        const int end = op.ban_starts[blockIdx.x + 1];
        for (int i = op.ban_starts[blockIdx.x]; i < end; i++) {
            const unsigned id = op.banned[i];
            if (id % kWarpSize == threadIdx.x) {
                float &logit = *address_of<float>(op.logits, blockIdx.x, id);
                sum.add({logit}, 1);
                logit = -INFINITY;
            }
        }
    }
    __syncthreads();
}

template <class Access>
__global__ __launch_bounds__(kMostThreads, 1) void top_tokens(ft_top_tokens op) {
    const int64_t row = blockIdx.x;
    ExpSum sum;
    ban(op, sum);
    Offer chosen = {INFINITY, -1};
    Search own = {chosen};
    for_own_logits<Access>(op.logits, [&](const Floats<4> &logits, int count, int first_id) {
        sum.add(logits, count);
        own.add(logits, count, first_id);
    });
    sum.rebase(reduce_block<Maximum>(sum.largest));
    const float log_sum = sum.largest + logf(reduce_block<Sum>(sum.weights));

    for (int rank = 0; rank < op.count; rank++) {
        if (own.best.id == chosen.id) {
            own = {chosen};
            for_own_logits<Access>(op.logits,
                                   [&](const Floats<4> &logits, int count, int first_id) {
                                       own.add(logits, count, first_id);
                                   });
        }
        chosen.logit = reduce_block<Maximum>(own.best.logit);
        chosen.id = reduce_block<LowestId>(own.best.logit == chosen.logit ? own.best.id : INT_MAX);
        if (threadIdx.x == 0) {
            op.ids[row * op.count + rank] = chosen.id;
            op.log_probabilities[row * op.count + rank] = chosen.logit - log_sum;
        }
    }
}

void (*const kTopTokens[])(ft_top_tokens) = {top_tokens<Elements>, top_tokens<Fp32x4>};

} // namespace

cudaError_t ft_cuda_load_top_tokens(void) {
    return load_all(kTopTokens);
}

void ft_cuda_top_tokens(ft_device *device, const ft_top_tokens *op) {
    launch(device, "top_tokens", kTopTokens[rows_are_aligned(op->logits, 4)],
           {dim3(op->logits.rows), threads_for_row(op->logits.columns)}, *op);
}

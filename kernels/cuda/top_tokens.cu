/* A block takes a row, and each thread offers the best of its own columns. The block picks one
 * offer a round, and only the thread that made it looks for another. */
#include <float.h>
#include <limits.h>

#include "cuda/reduce.cuh"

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

    FT_DEVICE bool precedes(const Offer &other) const {
        return logit > other.logit || (logit == other.logit && id < other.id);
    }
};

FT_DEVICE float log_sum_of(const float *logits, int columns) {
    float largest = -FLT_MAX; /* finite, so that a logit of -inf weighs nothing */
    for (int id = threadIdx.x; id < columns; id += blockDim.x) {
        largest = fmaxf(largest, logits[id]);
    }
    largest = reduce_block<Maximum>(largest);
    float total = 0.0F;
    for (int id = threadIdx.x; id < columns; id += blockDim.x) {
        total += __expf(logits[id] - largest);
    }
    return largest + logf(reduce_block<Sum>(total));
}

FT_DEVICE Offer best_after(const Offer &taken, const float *logits, int columns) {
    Offer best = {-INFINITY, INT_MAX};
    for (int id = threadIdx.x; id < columns; id += blockDim.x) {
        const Offer offer = {logits[id], id};
        if (taken.precedes(offer) && offer.precedes(best)) {
            best = offer;
        }
    }
    return best;
}

__global__ __launch_bounds__(kMostThreads, 1) void top_tokens(ft_top_tokens op) {
    const int64_t row = blockIdx.x;
    const int columns = op.logits.columns;
    float *logits = address_of<float>(op.logits, row, 0);
    const float log_sum = log_sum_of(logits, columns);
    /* A thread bans only its own columns, so that no other thread touches them. */
    for (int i = op.ban_starts[row]; i < op.ban_starts[row + 1]; i++) {
        if (op.banned[i] % blockDim.x == threadIdx.x) {
            logits[op.banned[i]] = -INFINITY;
        }
    }

    Offer own = {INFINITY, -1};
    Offer chosen = own;
    for (int rank = 0; rank < op.count; rank++) {
        if (own.id == chosen.id) {
            own = best_after(chosen, logits, columns);
        }
        chosen.logit = reduce_block<Maximum>(own.logit);
        chosen.id = reduce_block<LowestId>(own.logit == chosen.logit ? own.id : INT_MAX);
        if (threadIdx.x == 0) {
            op.ids[row * op.count + rank] = chosen.id;
            op.log_probabilities[row * op.count + rank] = chosen.logit - log_sum;
        }
    }
}

} // namespace

cudaError_t ft_cuda_load_top_tokens(void) {
    return load_all(top_tokens);
}

void ft_cuda_top_tokens(ft_device *device, const ft_top_tokens *op) {
    launch(device, "top_tokens", top_tokens,
           {dim3(op->logits.rows), threads_for_row(op->logits.columns)}, *op);
}

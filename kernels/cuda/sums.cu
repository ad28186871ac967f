/* Sums over a whole tensor: the loss, the gradient norm, and the gradients that blocks compute in
 * parts. Blocks leave their parts in scratch, and a second kernel adds those in a fixed order. */
#include <float.h>

#include "cuda/reduce.cuh"

namespace {

/* ---- Adding parts -------------------------------------------------------------------------- */

constexpr int kThreads = 256;

__global__ void add_terms(const double *terms, int64_t count, double *sum) {
    double total = 0.0;
    for (int64_t i = threadIdx.x; i < count; i += blockDim.x) {
        total += terms[i];
    }
    total = reduce_block<Sum>(total);
    if (threadIdx.x == 0) {
        *sum += total;
    }
}

/* A block takes one 32-byte sector of every part, so that even a narrow sum fills many
 * multiprocessors and no thread has a long chain of loads. */
constexpr int kPartialColumns = 8;
constexpr int kPartialLanes = 64;

__global__ void add_partials(const float *partials, int64_t parts, int64_t width, float *sums) {
    __shared__ float of_lane[kPartialLanes][kPartialColumns];
    const int64_t column = int64_t{blockIdx.x} * kPartialColumns + threadIdx.x;
    float total = 0.0F;
    if (column < width) {
#pragma unroll 4
        for (int64_t part = threadIdx.y; part < parts; part += kPartialLanes) {
            total += partials[part * width + column];
        }
    }
    of_lane[threadIdx.y][threadIdx.x] = total;
    __syncthreads();
    if (threadIdx.y == 0 && column < width) {
        for (int lane = 1; lane < kPartialLanes; lane++) {
            total += of_lane[lane][threadIdx.x];
        }
        sums[column] += total;
    }
}

/* ---- The gradient norm --------------------------------------------------------------------- */

/* Doubles are slow on most cards, so there is one addition of them to four values. */
template <class Access> __global__ void sum_squares(ft_matrix values, double *terms) {
    const int64_t stride = int64_t{4} * kThreads * gridDim.x;
    int64_t i = 4 * (int64_t{blockIdx.x} * kThreads + threadIdx.x);
    double total = 0.0;
#pragma unroll 4
    for (; i + 4 <= values.columns; i += stride) {
        const Floats<4> four = Access::load(values, 0, i);
        total += add_dot(0.0F, four, four);
    }
    const Floats<4> rest = Elements::load(values, 0, i);
    total = reduce_block<Sum>(total + add_dot(0.0F, rest, rest));
    if (threadIdx.x == 0) {
        terms[blockIdx.x] = total;
    }
}

/* ---- The loss ------------------------------------------------------------------------------ */

/* A block takes a row, and holds up to 32768 logits in registers: all of T5's vocabulary is read
 * once and exponentiated once. What a larger one has beyond that is read twice. */
constexpr int kHeldVectors = 8;

/* A sum of exponentials, relative to the largest exponent so far. */
struct RunningSum {
    float largest = -FLT_MAX; /* finite, so that a logit of -inf weighs nothing */
    float sum = 0.0F;

    FT_DEVICE void rebase(float exponent) {
        sum *= __expf(largest - exponent);
        largest = exponent;
    }

    FT_DEVICE void add(float exponent) {
        rebase(fmaxf(largest, exponent));
        sum += __expf(exponent - largest);
    }
};

/* One row's logits and gradient. A vocabulary need not be whole vectors. */
template <class Access> struct LossRow {
    const ft_cross_entropy &op;
    int64_t row;

    FT_DEVICE bool is_whole(int64_t column) const {
        return column + 4 <= op.logits.columns;
    }

    FT_DEVICE Floats<4> load(int64_t column) const {
        return is_whole(column) ? Access::Fp32::load(op.logits, row, column)
                                : Elements::load(op.logits, row, column);
    }

    FT_DEVICE void store(int64_t column, const Floats<4> &gradient) const {
        if (is_whole(column)) {
            Access::store(op.gradient, row, column, gradient);
        } else {
            Elements::store(op.gradient, row, column, gradient);
        }
    }
};

/* gradient = per_weight * exp(logit - largest) - everywhere, less at_label there. */
struct LossGradient {
    float per_weight, everywhere, at_label;

    FT_DEVICE Floats<4> operator()(Floats<4> weights, int label_offset) const {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            weights[i] = fmaf(weights[i], per_weight, -everywhere);
            weights[i] -= i == label_offset ? at_label : 0.0F;
        }
        return weights;
    }
};

FT_DEVICE Floats<4> exponentiate(Floats<4> logits, float largest) {
#pragma unroll
    for (int i = 0; i < 4; i++) {
        logits[i] = __expf(logits[i] - largest);
    }
    return logits;
}

template <class Access, int kHeld>
__global__ __launch_bounds__(kMostThreads) void cross_entropy(ft_cross_entropy op, double *losses) {
    const LossRow<Access> row = {op, blockIdx.x};
    const int columns = op.logits.columns;
    const int label = op.labels[row.row];
    const bool wants_gradient = op.gradient.data != nullptr;
    if (label < 0) {
        if (threadIdx.x == 0) {
            losses[row.row] = 0.0;
        }
        for_columns_beyond(0, wants_gradient ? columns : 0,
                           [&](int64_t column) { row.store(column, {}); });
        return;
    }
    const float label_logit = threadIdx.x == 0 ? *address_of<float>(op.logits, row.row, label) : 0;

    Floats<4> held[kHeld];
    const int held_columns = min(columns / 4, kHeld * static_cast<int>(blockDim.x)) * 4;
    auto for_held = [&](auto visit) {
#pragma unroll
        for (int i = 0; i < kHeld; i++) {
            const int column = 4 * (i * blockDim.x + threadIdx.x);
            if (column < held_columns) {
                visit(held[i], column);
            }
        }
    };
    for_held([&](Floats<4> &logits, int column) {
        logits = Access::Fp32::load(op.logits, row.row, column);
    });

    RunningSum beyond;
    float logit_sum = 0.0F;
    for_columns_beyond(held_columns, columns, [&](int64_t column) {
        const Floats<4> logits = row.load(column);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            beyond.add(column + i < columns ? logits[i] : -INFINITY);
            logit_sum += logits[i];
        }
    });
    float largest = beyond.largest;
    for_held([&](const Floats<4> &logits, int) {
        largest = fmaxf(largest, fmaxf(fmaxf(logits[0], logits[1]), fmaxf(logits[2], logits[3])));
        logit_sum += (logits[0] + logits[1]) + (logits[2] + logits[3]);
    });
    largest = reduce_block<Maximum>(largest);

    beyond.rebase(largest);
    float sums[] = {beyond.sum, logit_sum};
    for_held([&](Floats<4> &values, int) {
        values = exponentiate(values, largest);
        sums[0] += (values[0] + values[1]) + (values[2] + values[3]);
    });
    reduce_block<Sum>(sums);

    if (threadIdx.x == 0) {
        /* Without smoothing, a logit of -inf elsewhere in the row is harmless. */
        const float below_mean = op.smoothing == 0.0F ? 0.0F : largest - sums[1] / columns;
        losses[row.row] = logf(sums[0]) + (1.0F - op.smoothing) * (largest - label_logit) +
                          op.smoothing * below_mean;
    }
    if (wants_gradient) {
        const LossGradient gradient = {op.gradient_scale / sums[0],
                                       op.gradient_scale * op.smoothing / columns,
                                       op.gradient_scale * (1.0F - op.smoothing)};
        for_held([&](const Floats<4> &weights, int column) {
            Access::store(op.gradient, row.row, column, gradient(weights, label - column));
        });
        for_columns_beyond(held_columns, columns, [&](int64_t column) {
            row.store(column, gradient(exponentiate(row.load(column), largest), label - column));
        });
    }
}

/* Unaligned rows need their registers for addresses. */
void (*const kCrossEntropy[])(ft_cross_entropy, double *) = {cross_entropy<Fp32x4, kHeldVectors>,
                                                             cross_entropy<Bf16x4, kHeldVectors>,
                                                             cross_entropy<Elements, 1>};
void (*const kSumSquares[])(ft_matrix, double *) = {sum_squares<Elements>, sum_squares<Fp32x4>};

double *scratch_terms(ft_device *device, int64_t count, const char *operation) {
    return static_cast<double *>(ft_cuda_scratch(device, ft_terms_scratch(count), operation));
}

} // namespace

cudaError_t ft_cuda_load_sums(void) {
    return load_all(add_terms, add_partials, kSumSquares, kCrossEntropy);
}

void ft_cuda_add_partials(ft_device *device, const float *partials, int64_t parts, int64_t width,
                          float *sums) {
    const LaunchShape shape = {dim3(ft_divide_up(width, kPartialColumns)),
                               dim3(kPartialColumns, kPartialLanes)};
    launch(device, "add_partials", add_partials, shape, partials, parts, width, sums);
}

void ft_cuda_sum_squares(ft_device *device, const float *values, int64_t count, double *sum) {
    const int64_t blocks = ft_at_most(ft_divide_up(count, 16 * kThreads), FT_SUM_SQUARES_BLOCKS);
    double *terms = scratch_terms(device, blocks, "sum_squares");
    const bool is_aligned = reinterpret_cast<uintptr_t>(values) % sizeof(float4) == 0;
    launch(device, "sum_squares", kSumSquares[is_aligned], {dim3(blocks), kThreads},
           as_row(values, count), terms);
    launch(device, "sum_squares", add_terms, {1, kThreads}, terms, blocks, sum);
}

void ft_cuda_cross_entropy(ft_device *device, const ft_cross_entropy *op) {
    const int64_t rows = op->logits.rows;
    double *losses = scratch_terms(device, rows, "cross_entropy");
    const ft_dtype type = op->gradient.data != nullptr ? op->gradient.type : FT_F32;
    const bool vectors = rows_are_aligned(op->logits, 4) && rows_are_aligned(op->gradient, 4);
    const unsigned threads = threads_for_row(ft_divide_up(op->logits.columns, kHeldVectors));
    launch(device, "cross_entropy", kCrossEntropy[choose_variant(type, vectors)],
           {dim3(rows), threads}, *op, losses);
    launch(device, "cross_entropy", add_terms, {1, kThreads}, losses, rows, op->loss_sum);
}

/* Residual add, dropout and RMS norm in one pass. A team of threads takes one row at a time, and
 * each thread keeps the same four columns throughout, with their weights and weight gradients in
 * registers. Where blocks are too few to keep a GPU's memory busy, each has several teams, along y.
 *
 * Rows that are unaligned, or wider than any team, take a plain kernel that reads them twice. */
#include "cuda/reduce.cuh"
#include "cuda/row_dropout.cuh"

namespace {

/* The place in shared memory of one team's thread for these four columns. */
FT_DEVICE float4 &slot_of(unsigned team) {
    extern __shared__ float4 slots[];
    return slots[team * blockDim.x + threadIdx.x];
}

/* One team reads the weight for all. */
FT_DEVICE Floats<4> own_weight(const float *weight, int64_t width) {
    const int own = 4 * threadIdx.x;
    if (threadIdx.y == 0) {
        slot_of(0) =
            as_float4(own < width ? Fp32x4::load(as_row(weight, width), 0, own) : Floats<4>{});
    }
    __syncthreads();
    return as_floats(slot_of(0));
}

/* The first team gets the sum. */
FT_DEVICE Floats<4> sum_over_teams(Floats<4> values) {
    slot_of(threadIdx.y) = as_float4(values);
    __syncthreads();
#pragma unroll 1
    for (unsigned team = 1; team < blockDim.y && threadIdx.y == 0; team++) {
        values += as_floats(slot_of(team));
    }
    return values;
}

/* Calls visit(row, is_busy). Every thread takes every turn, for the sake of the barriers, and is
 * busy if the matrix has its four columns of that row. */
template <class Visit>
FT_DEVICE void for_own_rows(const ft_matrix &shape, RowDropout &dropout, Visit visit) {
    const int rows = shape.rows;
    for (int first = blockIdx.x * blockDim.y; first < rows; first += gridDim.x * blockDim.y) {
        const int row = first + threadIdx.y;
        dropout.start_row(min(row, rows - 1));
        visit(row, row < rows && 4 * threadIdx.x < shape.columns);
    }
}

/* Both passes take their means this way, and so agree to the bit. */
struct RowMean {
    float per_column;

    FT_DEVICE explicit RowMean(int64_t width) : per_column(1.0F / static_cast<float>(width)) {
    }

    FT_DEVICE float inverse_rms(float squares, float epsilon) const {
        return rsqrtf(fmaf(squares, per_column, epsilon));
    }
};

FT_DEVICE Floats<4> normalize(Floats<4> sum, const Floats<4> &weight, float scale) {
#pragma unroll
    for (int i = 0; i < 4; i++) {
        sum[i] = sum[i] * scale * weight[i];
    }
    return sum;
}

/* residual + dropout(branch), which is also stored if there is a branch. */
template <class Access>
FT_DEVICE Floats<4> close_sublayer(const ft_norm &op, const RowDropout &dropout, int64_t row,
                                   int64_t column) {
    Floats<4> sum = {};
    if (op.residual.data != nullptr) {
        sum = Access::Fp32::load(op.residual, row, column);
    }
    if (op.branch.data != nullptr) {
        const Floats<4> branch = Access::load(op.branch, row, column);
        const Floats<4> factors = dropout.factors<4>(column);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            sum[i] = fmaf(branch[i], factors[i], sum[i]);
        }
        Access::Fp32::store(op.sum, row, column, sum);
    }
    return sum;
}

FT_DEVICE RowDropout dropout_of(const ft_norm &op) {
    return RowDropout(op.branch.data != nullptr ? op.dropout : ft_dropout{});
}

template <class Access> __global__ __launch_bounds__(kMostThreads, 1) void norm(ft_norm op) {
    const int own = 4 * threadIdx.x;
    const Floats<4> weight = own_weight(op.weight, op.normed.columns);
    const RowMean mean(op.normed.columns);
    RowDropout dropout = dropout_of(op);

    for_own_rows(op.normed, dropout, [&](int row, bool is_busy) {
        const Floats<4> sum = is_busy ? close_sublayer<Access>(op, dropout, row, own) : Floats<4>{};
        const float squares = reduce_block<Sum>(add_dot(0.0F, sum, sum), threadIdx.y);
        if (is_busy) {
            Access::store(op.normed, row, own,
                          normalize(sum, weight, mean.inverse_rms(squares, op.epsilon)));
        }
    });
}

__global__ __launch_bounds__(kMostThreads, 1) void plain_norm(ft_norm op) {
    const int64_t width = op.normed.columns;
    const ft_matrix weights = as_row(op.weight, width);
    const ft_matrix sums = op.branch.data != nullptr ? op.sum : op.residual;
    RowDropout dropout = dropout_of(op);

    for_own_rows(op.normed, dropout, [&](int row, bool) {
        float squares = 0.0F;
        for_own_columns(0, width, [&](int64_t column) {
            const Floats<4> sum = close_sublayer<Elements>(op, dropout, row, column);
            squares = add_dot(squares, sum, sum);
        });
        const float scale = RowMean(width).inverse_rms(reduce_block<Sum>(squares), op.epsilon);
        for_own_columns(0, width, [&](int64_t column) {
            Elements::store(op.normed, row, column,
                            normalize(Elements::load(sums, row, column),
                                      Elements::load(weights, 0, column), scale));
        });
    });
}

/* What all columns of a row share in the backward pass, given its sums of x^2 and of w g x. */
struct BackwardRow {
    float scale;      /* s */
    float projection; /* s^2 * mean(w g x) */

    FT_DEVICE BackwardRow(const float (&moments)[2], const RowMean &mean, float epsilon)
        : scale(mean.inverse_rms(moments[0], epsilon)),
          projection(moments[1] * scale * scale * mean.per_column) {
    }
};

/* Four columns of a row in the backward pass. With x the sum, w the weight, g the gradient of the
 * output and s = 1 / rms(x):
 *     dx = s * (w g - x * s^2 * mean(w g x))        dw = g x s */
template <class Access> struct BackwardColumns {
    using Fp32 = typename Access::Fp32;
    Floats<4> sum, gradient, sum_gradient;

    FT_DEVICE void load(const ft_norm_backward &op, int64_t row, int64_t column) {
        sum = Fp32::load(op.sum, row, column);
        gradient = Access::load(op.normed, row, column);
        sum_gradient = op.accumulate ? Fp32::load(op.sum_gradient, row, column) : Floats<4>{};
    }

    /* Adds to the row's sums of x^2 and of w g x. */
    FT_DEVICE void add_moments(const Floats<4> &weight, float (&moments)[2]) const {
        moments[0] = add_dot(moments[0], sum, sum);
        moments[1] = add_dot(moments[1], normalize(gradient, weight, 1.0F), sum);
    }

    FT_DEVICE void finish(const ft_norm_backward &op, const BackwardRow &whole,
                          const RowDropout &dropout, int64_t row, int64_t column,
                          const Floats<4> &weight, Floats<4> &weight_gradient) {
        const auto [scale, projection] = whole;
        Floats<4> branch_gradient = dropout.factors<4>(column);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            sum_gradient[i] += scale * (weight[i] * gradient[i] - sum[i] * projection);
            branch_gradient[i] *= sum_gradient[i];
            weight_gradient[i] += gradient[i] * (sum[i] * scale);
        }
        Access::store(op.normed, row, column, normalize(sum, weight, scale));
        Fp32::store(op.sum_gradient, row, column, sum_gradient);
        if (op.branch_gradient.data != nullptr) {
            Access::store(op.branch_gradient, row, column, branch_gradient);
        }
    }
};

/* Row b of `partials`, absent for a frozen weight, gets block b's share of the weight gradient. */
template <class Access>
__global__ __launch_bounds__(kMostThreads, 1) void norm_backward(ft_norm_backward op,
                                                                 ft_matrix partials) {
    const int64_t width = op.sum.columns;
    const int own = 4 * threadIdx.x;
    const Floats<4> weight = own_weight(op.weight, width);
    Floats<4> weight_gradient = {};
    const RowMean mean(width);
    RowDropout dropout(op.dropout);

    for_own_rows(op.sum, dropout, [&](int row, bool is_busy) {
        BackwardColumns<Access> columns;
        float moments[2] = {};
        if (is_busy) {
            columns.load(op, row, own);
            columns.add_moments(weight, moments);
        }
        reduce_block<Sum>(moments, threadIdx.y);
        if (is_busy) {
            columns.finish(op, {moments, mean, op.epsilon}, dropout, row, own, weight,
                           weight_gradient);
        }
    });
    weight_gradient = sum_over_teams(weight_gradient);
    if (partials.data != nullptr && threadIdx.y == 0 && own < width) {
        Fp32x4::store(partials, blockIdx.x, own, weight_gradient);
    }
}

__global__ __launch_bounds__(kMostThreads, 1) void plain_norm_backward(ft_norm_backward op,
                                                                       ft_matrix partials) {
    const int64_t width = op.sum.columns;
    const ft_matrix weights = as_row(op.weight, width);
    const bool is_trained = partials.data != nullptr;
    RowDropout dropout(op.dropout);

    for_own_rows(op.sum, dropout, [&](int row, bool) {
        BackwardColumns<Elements> columns;
        float moments[2] = {};
        for_own_columns(0, width, [&](int64_t column) {
            columns.load(op, row, column);
            columns.add_moments(Elements::load(weights, 0, column), moments);
        });
        reduce_block<Sum>(moments);
        const BackwardRow whole(moments, RowMean(width), op.epsilon);
        const bool resumes = is_trained && row != static_cast<int>(blockIdx.x);
        for_own_columns(0, width, [&](int64_t column) {
            Floats<4> partial =
                resumes ? Elements::load(partials, blockIdx.x, column) : Floats<4>{};
            columns.load(op, row, column);
            columns.finish(op, whole, dropout, row, column, Elements::load(weights, 0, column),
                           partial);
            if (is_trained) {
                Elements::store(partials, blockIdx.x, column, partial);
            }
        });
    });
}

void (*const kNorm[])(ft_norm) = {norm<Fp32x4>, norm<Bf16x4>, plain_norm};
void (*const kNormBackward[])(ft_norm_backward, ft_matrix) = {
    norm_backward<Fp32x4>, norm_backward<Bf16x4>, plain_norm_backward};

template <class... Matrices>
Variant variant_for(const ft_matrix &normed, const float *weight, const Matrices &...others) {
    return choose_variant(normed.type,
                          normed.columns <= 4 * kMostThreads &&
                              are_vectors(4, normed, as_row(weight, normed.columns), others...));
}

/* Teams make up for the blocks that a short matrix lacks, as far as a block has room and rows. */
LaunchShape shape_for(const ft_matrix &normed, Variant variant) {
    const unsigned blocks = ft_norm_blocks(normed.rows);
    const unsigned threads = threads_for_row(normed.columns);
    unsigned teams = variant == kAnyElements ? 1 : FT_NORM_BLOCK_ROWS;
    while (teams * threads > kMostThreads || teams * blocks > FT_NORM_MOST_BLOCKS) {
        teams /= 2;
    }
    return {blocks, dim3(threads, teams), teams * threads * sizeof(float4)};
}

} // namespace

cudaError_t ft_cuda_load_norm(void) {
    return load_all(kNorm, kNormBackward);
}

void ft_cuda_norm(ft_device *device, const ft_norm *op) {
    const Variant variant = variant_for(op->normed, op->weight, op->residual, op->branch, op->sum);
    launch(device, "norm", kNorm[variant], shape_for(op->normed, variant), *op);
}

void ft_cuda_norm_backward(ft_device *device, const ft_norm_backward *op) {
    const int64_t rows = op->sum.rows;
    const int64_t width = op->sum.columns;
    ft_matrix partials = {nullptr, FT_F32, ft_norm_blocks(rows), width, width};
    if (op->weight_gradient != nullptr) {
        partials.data = ft_cuda_scratch(device, ft_norm_scratch(rows, width), "norm_backward");
    }
    const Variant variant =
        variant_for(op->normed, op->weight, op->sum, op->sum_gradient, op->branch_gradient);
    launch(device, "norm_backward", kNormBackward[variant], shape_for(op->normed, variant), *op,
           partials);
    if (op->weight_gradient != nullptr) {
        ft_cuda_add_partials(device, static_cast<float *>(partials.data), partials.rows, width,
                             op->weight_gradient);
    }
}

/* Residual add, dropout and RMS norm in one pass. A block takes one row at a time, and each thread
 * keeps the same four columns throughout, with their weights and weight gradients in registers. */
#include "cuda/reduce.cuh"
#include "cuda/row_dropout.cuh"

namespace {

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

template <class Access> __global__ __launch_bounds__(kMostThreads, 1) void norm(ft_norm op) {
    using Fp32 = typename Access::Fp32;
    const int64_t width = op.normed.columns;
    const ft_matrix weights = as_row(op.weight, width);
    const int own = 4 * threadIdx.x;
    const Floats<4> weight = own < width ? Fp32::load(weights, 0, own) : Floats<4>{};
    const RowMean mean(width);
    RowDropout dropout(op.branch.data != nullptr ? op.dropout : ft_dropout{});

    for (int64_t row = blockIdx.x; row < op.normed.rows; row += gridDim.x) {
        dropout.start_row(row);
        const Floats<4> sum =
            own < width ? close_sublayer<Access>(op, dropout, row, own) : Floats<4>{};
        float squares = add_dot(0.0F, sum, sum);
        for_own_columns(4 * blockDim.x, width, [&](int64_t column) {
            const Floats<4> more = close_sublayer<Access>(op, dropout, row, column);
            squares = add_dot(squares, more, more);
        });
        const float scale = mean.inverse_rms(reduce_block<Sum>(squares), op.epsilon);

        if (own < width) {
            Access::store(op.normed, row, own, normalize(sum, weight, scale));
        }
        for_own_columns(4 * blockDim.x, width, [&](int64_t column) {
            const ft_matrix sums = op.branch.data != nullptr ? op.sum : op.residual;
            Access::store(
                op.normed, row, column,
                normalize(Fp32::load(sums, row, column), Fp32::load(weights, 0, column), scale));
        });
    }
}

/* What all columns of a row share in the backward pass, once its sums are known. */
struct BackwardRow {
    int64_t index;
    float scale;      /* s */
    float projection; /* s^2 * mean(w g x) */
    const RowDropout &dropout;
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

    FT_DEVICE void finish(const ft_norm_backward &op, const BackwardRow &whole, int64_t column,
                          const Floats<4> &weight, Floats<4> &weight_gradient) {
        const auto [row, scale, projection, dropout] = whole;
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
    using Fp32 = typename Access::Fp32;
    const int64_t width = op.sum.columns;
    const ft_matrix weights = as_row(op.weight, width);
    const bool is_trained = partials.data != nullptr;
    const int own = 4 * threadIdx.x;
    const Floats<4> weight = own < width ? Fp32::load(weights, 0, own) : Floats<4>{};
    Floats<4> weight_gradient = {};
    const RowMean mean(width);
    RowDropout dropout(op.dropout);

    for (int64_t row = blockIdx.x; row < op.sum.rows; row += gridDim.x) {
        dropout.start_row(row);
        BackwardColumns<Access> columns;
        float moments[2] = {};
        if (own < width) {
            columns.load(op, row, own);
            columns.add_moments(weight, moments);
        }
        for_own_columns(4 * blockDim.x, width, [&](int64_t column) {
            BackwardColumns<Access> more;
            more.load(op, row, column);
            more.add_moments(Fp32::load(weights, 0, column), moments);
        });
        reduce_block<Sum>(moments);
        const float scale = mean.inverse_rms(moments[0], op.epsilon);
        const BackwardRow whole = {row, scale, moments[1] * scale * scale * mean.per_column,
                                   dropout};

        if (own < width) {
            columns.finish(op, whole, own, weight, weight_gradient);
        }
        for_own_columns(4 * blockDim.x, width, [&](int64_t column) {
            const bool resumes = is_trained && row != blockIdx.x;
            Floats<4> partial = resumes ? Fp32::load(partials, blockIdx.x, column) : Floats<4>{};
            columns.load(op, row, column);
            columns.finish(op, whole, column, Fp32::load(weights, 0, column), partial);
            if (is_trained) {
                Fp32::store(partials, blockIdx.x, column, partial);
            }
        });
    }
    if (is_trained && own < width) {
        Fp32::store(partials, blockIdx.x, own, weight_gradient);
    }
}

void (*const kNorm[])(ft_norm) = {norm<Fp32x4>, norm<Bf16x4>, norm<Elements>};
void (*const kNormBackward[])(ft_norm_backward, ft_matrix) = {
    norm_backward<Fp32x4>, norm_backward<Bf16x4>, norm_backward<Elements>};

LaunchShape shape_for(const ft_matrix &normed) {
    return {dim3(ft_norm_blocks(normed.rows)), threads_for_row(normed.columns)};
}

} // namespace

cudaError_t ft_cuda_load_norm(void) {
    return load_all(kNorm, kNormBackward);
}

void ft_cuda_norm(ft_device *device, const ft_norm *op) {
    const bool vectors = are_vectors(4, op->residual, op->branch, op->sum, op->normed,
                                     as_row(op->weight, op->normed.columns));
    launch(device, "norm", kNorm[choose_variant(op->normed.type, vectors)], shape_for(op->normed),
           *op);
}

void ft_cuda_norm_backward(ft_device *device, const ft_norm_backward *op) {
    const int64_t rows = op->sum.rows;
    const int64_t width = op->sum.columns;
    ft_matrix partials = {nullptr, FT_F32, ft_norm_blocks(rows), width, width};
    if (op->weight_gradient != nullptr) {
        partials.data = ft_cuda_scratch(device, ft_norm_scratch(rows, width), "norm_backward");
    }
    const bool vectors = are_vectors(4, op->sum, op->normed, op->sum_gradient, op->branch_gradient,
                                     as_row(op->weight, width));
    launch(device, "norm_backward", kNormBackward[choose_variant(op->normed.type, vectors)],
           shape_for(op->normed), *op, partials);
    if (op->weight_gradient != nullptr) {
        ft_cuda_add_partials(device, static_cast<float *>(partials.data), partials.rows, width,
                             op->weight_gradient);
    }
}

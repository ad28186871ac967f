/* Adafactor, in the notation of backend.h.
 *
 * The step is divided by the root mean square of u, which needs the new R and C, and so seems to
 * need a pass over the gradient of its own. But
 *     sum of u^2 = mean(R) * sum over j of W[j] / C[j],   where W[j] = sum over i of g^2 / R[i]
 * and a block that holds a whole row knows R[i] at once. So the gradient is read only twice:
 *     adafactor_rows      R, and each band's part of W and of the column sums
 *     adafactor_columns   C, and each span's part of the sum of W / C
 *     adafactor_scales    mean(R) and the step size
 *     adafactor_step      the weights
 * A vector is a single row with R = 1. */
#include "cuda/tensor_batch.cuh"

namespace {

constexpr int kThreads = 256;
constexpr float kAdafactorEpsilon = 1e-30F;
constexpr int kRowsAtOnce = 2;

struct AdafactorSettings {
    float gradient_scale;
    Decay decay;
    float learning_rate;
};

struct AdafactorScales {
    float root_row_mean, step_size;
};

/* A tensor's part of the scratch block. */
struct AdafactorScratch {
    int64_t bands, spans;
    ft_matrix squares, weighted; /* [bands, columns]: sums of g^2 and of g^2 / R */
    AdafactorScales *scales;
    double *span_terms;

    FT_DEVICE explicit AdafactorScratch(const Tensor &tensor)
        : bands(ft_adafactor_bands(tensor.rows)),
          spans(ft_divide_up(tensor.columns, FT_ADAFACTOR_SPAN)) {
        squares = tensor.view(tensor.scratch);
        weighted = tensor.view(address_of<float>(squares, bands, 0));
        char *rest = tensor.scratch + ft_adafactor_band_scratch(tensor.rows, tensor.columns);
        scales = reinterpret_cast<AdafactorScales *>(rest);
        span_terms = reinterpret_cast<double *>(scales + 1);
    }
};

/* One thread's four columns of a band. */
struct ColumnSums {
    Floats<4> squares, weighted;

    FT_DEVICE void add(const Floats<4> &gradients, float row_mean) {
        const float inverse = __frcp_rn(row_mean);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const float square = gradients[i] * gradients[i];
            squares[i] += square;
            weighted[i] = fmaf(square, inverse, weighted[i]);
        }
    }

    template <class Access> FT_DEVICE void store(const Tensor &tensor, int band, int column) const {
        const AdafactorScratch scratch(tensor);
        Access::store(scratch.squares, band, column, squares);
        Access::store(scratch.weighted, band, column, weighted);
    }
};

template <class Access>
FT_DEVICE Floats<4> scaled_gradients(const Tensor &tensor, float scale, int row, int column) {
    Floats<4> gradients = Access::load(tensor.view(tensor.gradient), row, column);
#pragma unroll
    for (int i = 0; i < 4; i++) {
        gradients[i] *= scale;
    }
    return gradients;
}

template <class Access, int kRows>
FT_DEVICE void measure_rows(const Tensor &tensor, const AdafactorSettings &settings, int first,
                            ColumnSums &sums) {
    const int own = 4 * threadIdx.x;
    const float scale = settings.gradient_scale;
    Floats<4> held[kRows] = {};
    float old_means[kRows], row_squares[kRows];
#pragma unroll
    for (int i = 0; i < kRows; i++) {
        if (own < tensor.columns) {
            held[i] = scaled_gradients<Access>(tensor, scale, first + i, own);
        }
        old_means[i] = tensor.state[0][first + i];
    }
#pragma unroll
    for (int i = 0; i < kRows; i++) {
        row_squares[i] = add_dot(0.0F, held[i], held[i]);
    }
    for_own_columns(4 * blockDim.x, tensor.columns, [&](int64_t column) {
#pragma unroll
        for (int i = 0; i < kRows; i++) {
            const Floats<4> more = scaled_gradients<Access>(tensor, scale, first + i, column);
            row_squares[i] = add_dot(row_squares[i], more, more);
        }
    });
    reduce_block<Sum>(row_squares);
    const float per_column = __frcp_rn(static_cast<float>(tensor.columns));
#pragma unroll
    for (int i = 0; i < kRows; i++) {
        const float mean =
            settings.decay(old_means[i], fmaf(row_squares[i], per_column, kAdafactorEpsilon));
        sums.add(held[i], mean);
        if (threadIdx.x == 0) {
            tensor.state[0][first + i] = mean;
        }
    }
}

template <class Access>
FT_DEVICE void measure_band(const Tensor &tensor, const AdafactorSettings &settings, int band) {
    const int rows = tensor.rows;
    const int bands = ft_adafactor_bands(rows);
    const int band_rows = (rows + bands - 1) / bands;
    const int first = band * band_rows;
    const int end = min(first + band_rows, rows);
    ColumnSums sums = {};
    int row = first;
    if constexpr (Access::kIsVectors) {
        for (; row + kRowsAtOnce <= end; row += kRowsAtOnce) {
            measure_rows<Access, kRowsAtOnce>(tensor, settings, row, sums);
        }
    }
    for (; row < end; row++) {
        measure_rows<Access, 1>(tensor, settings, row, sums);
    }
    if (4 * threadIdx.x < tensor.columns) {
        sums.store<Access>(tensor, band, 4 * threadIdx.x);
    }
    __syncthreads(); /* for the new R */
    for_own_columns(4 * blockDim.x, tensor.columns, [&](int64_t column) {
        ColumnSums more = {};
#pragma unroll 2
        for (int again = first; again < end; again++) {
            more.add(scaled_gradients<Access>(tensor, settings.gradient_scale, again, column),
                     tensor.state[0][again]);
        }
        more.store<Access>(tensor, band, column);
    });
}

__global__ __launch_bounds__(kMostThreads,
                             1) void adafactor_rows(const __grid_constant__ Batch batch,
                                                    AdafactorSettings settings) {
    unsigned band;
    const Tensor &tensor = batch.find(band);
    if (tensor.is_aligned) {
        measure_band<Fp32x4>(tensor, settings, band);
    } else {
        measure_band<Elements>(tensor, settings, band);
    }
}

__global__ void adafactor_columns(const __grid_constant__ Batch batch, AdafactorSettings settings) {
    unsigned span;
    const Tensor &tensor = batch.find(span);
    const AdafactorScratch scratch(tensor);
    const int64_t column = int64_t{span} * FT_ADAFACTOR_SPAN + threadIdx.x;
    double term = 0.0;
    if (column < tensor.columns) {
        float squares = 0.0F;
        float weighted = 0.0F;
        if (tensor.rows == 0) {
            const float gradient = settings.gradient_scale * tensor.gradient[column];
            squares = weighted = gradient * gradient;
        }
#pragma unroll 4
        for (int band = 0; band < scratch.bands; band++) {
            squares += *address_of<float>(scratch.squares, band, column);
            weighted += *address_of<float>(scratch.weighted, band, column);
        }
        float &mean = tensor.state[1][column];
        mean = settings.decay(mean, squares / tensor.stored_rows() + kAdafactorEpsilon);
        term = static_cast<double>(weighted) / mean;
    }
    term = reduce_block<Sum>(term);
    if (threadIdx.x == 0) {
        scratch.span_terms[span] = term;
    }
}

__global__ void adafactor_scales(const __grid_constant__ Batch batch, AdafactorSettings settings) {
    const Tensor &tensor = batch.tensors[blockIdx.x];
    const AdafactorScratch scratch(tensor);
    double sums[2] = {};
#pragma unroll 4
    for (int64_t row = threadIdx.x; row < tensor.rows; row += blockDim.x) {
        sums[0] += tensor.state[0][row];
    }
#pragma unroll 1
    for (int64_t span = threadIdx.x; span < scratch.spans; span += blockDim.x) {
        sums[1] += scratch.span_terms[span];
    }
    reduce_block<Sum>(sums);
    if (threadIdx.x == 0) {
        const double row_mean = tensor.rows == 0 ? 1.0 : sums[0] / tensor.rows;
        const double rms = sqrt(row_mean * sums[1] / (tensor.stored_rows() * tensor.columns));
        *scratch.scales = {static_cast<float>(sqrt(row_mean)),
                           static_cast<float>(settings.learning_rate / (rms < 1.0 ? 1.0 : rms))};
    }
}

/* A block of the last kernel takes a patch, and each thread four columns of it. */
constexpr int kPatchRows = 32;
constexpr int kPatchThreads = 128;
constexpr int kPatchColumns = 4 * kPatchThreads;

template <class Fp32, class Bf16>
FT_DEVICE void step_patch(const Tensor &tensor, float gradient_scale, int first, int64_t column) {
    const AdafactorScales scales = *AdafactorScratch(tensor).scales;
    Floats<4> column_factors = Elements::load(tensor.view(tensor.state[1]), 0, column);
#pragma unroll
    for (int i = 0; i < 4; i++) {
        column_factors[i] = rsqrtf(column_factors[i]);
    }
    const int end = ft_at_most(first + kPatchRows, tensor.stored_rows());
#pragma unroll 1
    for (int row = first; row < end; row++) {
        const Floats<4> weights = Fp32::load(tensor.view(tensor.weights), row, column);
        Floats<4> steps = scaled_gradients<Fp32>(tensor, gradient_scale, row, column);
        const float row_factor =
            tensor.rows == 0 ? 1.0F : scales.root_row_mean * rsqrtf(tensor.state[0][row]);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            /* In this order, since the product of the two factors may overflow. */
            steps[i] = steps[i] * row_factor * column_factors[i] * scales.step_size;
        }
        take_step<Fp32, Bf16>(tensor, row, column, weights, steps);
    }
}

__global__ void adafactor_step(const __grid_constant__ Batch batch, AdafactorSettings settings) {
    unsigned patch;
    const Tensor tensor = batch.find(patch);
    const unsigned across = ft_divide_up(tensor.columns, kPatchColumns);
    const int first = patch / across * kPatchRows;
    const int64_t column = int64_t{patch % across} * kPatchColumns + 4 * threadIdx.x;
    if (column >= tensor.columns) {
        return;
    }
    if (tensor.is_aligned) {
        step_patch<Fp32x4, Bf16x4>(tensor, settings.gradient_scale, first, column);
    } else {
        step_patch<Elements, Elements>(tensor, settings.gradient_scale, first, column);
    }
}

/* The tensors of a batch all take `row_threads` for a row. */
void run_adafactor(ft_device *device, Batch &batch, const AdafactorSettings &settings,
                   unsigned row_threads) {
    const char *name = "adafactor";
    launch_batch(device, name, adafactor_rows, batch, settings, row_threads,
                 [](const Tensor &tensor) { return ft_adafactor_bands(tensor.rows); });
    launch_batch(
        device, name, adafactor_columns, batch, settings, FT_ADAFACTOR_SPAN,
        [](const Tensor &tensor) { return ft_divide_up(tensor.columns, FT_ADAFACTOR_SPAN); });
    launch(device, name, adafactor_scales, {dim3(batch.count), kThreads}, batch, settings);
    launch_batch(device, name, adafactor_step, batch, settings, kPatchThreads,
                 [](const Tensor &tensor) {
                     return ft_divide_up(tensor.stored_rows(), kPatchRows) *
                            ft_divide_up(tensor.columns, kPatchColumns);
                 });
}

/* Batches the tensors whose rows take `row_threads`. How many share a batch depends on the size
 * of the scratch block, but no tensor's arithmetic depends on its company. */
void adafactor_of_width(ft_device *device, const ft_update &update, unsigned row_threads) {
    const AdafactorSettings settings = {update.gradient_scale,
                                        Decay(1.0 - pow(static_cast<double>(update.step), -0.8)),
                                        static_cast<float>(update.learning_rate)};
    Batch batch = {};
    size_t used = 0;
    for (int32_t i = 0; i < update.count; i++) {
        if (threads_for_row(update.tensors[i].columns) != row_threads) {
            continue;
        }
        Tensor tensor = describe(update.tensors[i], update);
        const size_t bytes = ft_adafactor_scratch(tensor.rows, tensor.columns);
        char *scratch = static_cast<char *>(ft_cuda_scratch(device, bytes, "adafactor"));
        if (scratch == nullptr) {
            return;
        }
        if (batch.count == Batch::kCapacity || used + bytes > device->scratch_bytes) {
            run_adafactor(device, batch, settings, row_threads);
            batch.count = 0;
            used = 0;
        }
        tensor.scratch = scratch + used;
        used += bytes;
        batch.tensors[batch.count++] = tensor;
    }
    run_adafactor(device, batch, settings, row_threads);
}

} // namespace

cudaError_t ft_cuda_load_adafactor(void) {
    return load_all(adafactor_rows, adafactor_columns, adafactor_scales, adafactor_step);
}

void ft_cuda_adafactor(ft_device *device, const ft_update *op) {
    for (unsigned threads = kWarpSize; threads <= kMostThreads; threads += kWarpSize) {
        adafactor_of_width(device, *op, threads);
    }
}

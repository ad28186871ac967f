/* Each example has one mistake when it is run as `planted NAME broken`, and none as `NAME fixed`.
 * A comment "at NAME" marks the line that the report has to give. */
#include <cuda_pipeline_primitives.h>

#include <cassert>
#include <cstring>

#include "support.cuh"

constexpr int THREADS = 64;

static __global__ void global_overrun(float *data, bool broken) {
    data[threadIdx.x + broken] = 1; /* at global_overrun */
}

static __global__ void global_underrun(float *data, bool broken) {
    float value = data[int(threadIdx.x) - broken]; /* at global_underrun */
    __syncthreads();
    data[threadIdx.x] = value + 1;
}

static __global__ void shared_overrun(float *data, bool broken) {
    __shared__ float first[THREADS], second[THREADS];
    first[threadIdx.x + broken] = 1; /* at shared_overrun */
    second[threadIdx.x] = 2;
    __syncthreads();
    data[threadIdx.x] = first[threadIdx.x ^ 1] + second[threadIdx.x ^ 1];
}

static __global__ void dynamic_overrun(float *, bool broken) {
    extern __shared__ float tile[];
    tile[threadIdx.x + broken] = 1; /* at dynamic_overrun */
}

static __global__ void local_overrun(float *data, bool broken) {
    volatile float own[THREADS];
    own[threadIdx.x + broken] = 1; /* at local_overrun */
    data[threadIdx.x] = own[threadIdx.x];
}

static __global__ void misaligned(float *data, bool broken) {
    if (threadIdx.x == 5) {
        *reinterpret_cast<float4 *>(data + 2 * broken) = float4{1, 2, 3, 4}; /* at misaligned */
    }
}

static __global__ void read_after_write(float *data, bool broken) {
    __shared__ float tile[THREADS];
    tile[threadIdx.x] = 1; /* at read_after_write */
    broken ? __syncwarp() : __syncthreads();
    data[threadIdx.x] = tile[threadIdx.x ^ 32];
}

static __global__ void write_after_read(float *data, bool broken) {
    __shared__ volatile float flag;
    data[threadIdx.x] = flag; /* at write_after_read */
    broken ? __syncwarp() : __syncthreads();
    if (threadIdx.x == 40) {
        flag = 1;
    }
}

/* Neighbouring halves of one word belong to different threads, which is no race. */
static __global__ void write_after_write(float *, bool broken) {
    __shared__ volatile short tile[THREADS];
    tile[threadIdx.x >> broken] = 1; /* at write_after_write */
    tile[threadIdx.x >> broken] += 1;
}

static __global__ void missing_syncwarp(float *data, bool broken) {
    __shared__ volatile float tile[THREADS];
    tile[threadIdx.x] = 1;
    float value = __shfl_xor_sync(~0U, threadIdx.x, 1);
    if (!broken) {
        __syncwarp();
    }
    data[threadIdx.x] = tile[threadIdx.x ^ 1] + value; /* at missing_syncwarp */
}

static __global__ void narrow_syncwarp(float *data, bool broken) {
    __shared__ float tile[THREADS];
    tile[threadIdx.x] = 1;
    __syncwarp(0xffffU << (threadIdx.x & 16));
    data[threadIdx.x] = tile[threadIdx.x ^ (broken ? 16 : 8)]; /* at narrow_syncwarp */
}

/* Waiting until one group is left in flight covers the first copy, and not the second. */
static __global__ void early_async_read(float *data, bool broken) {
    __shared__ float stages[2][THREADS];
    for (auto &stage : stages) {
        __pipeline_memcpy_async(&stage[threadIdx.x], &data[threadIdx.x], sizeof(float));
        __pipeline_commit();
    }
    __pipeline_wait_prior(1);
    __syncthreads();
    data[threadIdx.x] = stages[broken][threadIdx.x]; /* at early_async_read */
}

static __global__ void async_without_barrier(float *data, bool broken) {
    __shared__ float tile[THREADS];
    __pipeline_memcpy_async(&tile[threadIdx.x], &data[threadIdx.x], sizeof(float));
    __pipeline_commit();
    __syncthreads();
    __pipeline_wait_prior(0);
    if (!broken) {
        __syncthreads();
    }
    data[threadIdx.x] = tile[threadIdx.x ^ 1]; /* at async_without_barrier */
}

static __global__ void barrier_in_a_warp(float *data, bool broken) {
    if (threadIdx.x < (broken ? 40 : THREADS)) {
        __syncthreads(); /* at barrier_in_a_warp */
    }
    data[threadIdx.x] = 1;
}

static __global__ void barrier_after_exit(float *, bool broken) {
    if (broken && threadIdx.x >= 32) {
        return;
    }
    __syncthreads(); /* at barrier_after_exit */
}

static __global__ void divergent_shuffle(float *data, bool broken) {
    if (threadIdx.x % 32 < 16) {
        data[threadIdx.x] = __shfl_xor_sync(broken ? ~0U : 0xffffU, 1.0F, 1);
    }
    __syncthreads();
}

static __global__ void failed_assertion(float *, bool broken) {
    assert(!broken || threadIdx.x != 7); /* at failed_assertion */
}

static __global__ void unknown_instruction(float *data, bool) {
    asm("sad.u32 %0, 1, 2, 3;" : "=r"(*reinterpret_cast<unsigned *>(data)));
}

static __global__ void fill(float *data, float value) {
    data[threadIdx.x] = value;
}

static void host_access(float *data, bool broken) {
    float *pinned;
    require_success(cudaMallocHost(&pinned, sizeof(float)));
    *static_cast<volatile float *>(broken ? data : pinned) = 1;
}

static void use_after_free(float *data, bool broken) {
    float *freed = device_array<float>(THREADS).data;
    device_array<float> successor(THREADS);
    fill<<<1, THREADS>>>(broken ? freed : data, 1);
}

static void pageable_in_kernel(float *data, bool broken) {
    static float pageable[THREADS];
    fill<<<1, THREADS>>>(broken ? pageable : data, 1);
}

static cudaStream_t new_stream() {
    cudaStream_t stream;
    require_success(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

static void missing_event(float *data, bool broken) {
    cudaStream_t first = new_stream(), second = new_stream();
    cudaEvent_t event;
    require_success(cudaEventCreate(&event));
    fill<<<1, THREADS, 0, first>>>(data, 1);
    require_success(cudaEventRecord(event, first));
    if (!broken) {
        require_success(cudaStreamWaitEvent(second, event));
    }
    float last;
    require_success(cudaMemcpyAsync(&last, data + THREADS - 1, 4, cudaMemcpyDefault, second));
}

static void overlapping_halves(float *data, bool broken) {
    fill<<<1, THREADS / 2 + broken, 0, new_stream()>>>(data, 1);
    fill<<<1, THREADS / 2, 0, new_stream()>>>(data + THREADS / 2, 2);
}

/* Without a wait, the buffer's later contents are what arrives. */
static void pinned_reused_early(float *data, bool broken) {
    float *pinned, arrived;
    require_success(cudaMallocHost(&pinned, sizeof(float)));
    *pinned = 1;
    require_success(cudaMemcpyAsync(data, pinned, sizeof(float), cudaMemcpyDefault));
    if (!broken) {
        require_success(cudaDeviceSynchronize());
    }
    *pinned = 2;
    require_success(cudaMemcpy(&arrived, data, sizeof(float), cudaMemcpyDefault));
    REQUIRE(arrived == 1, "%g arrived", arrived);
}

static __global__ void sum_shared(float *data, bool broken) {
    __shared__ volatile float sums[THREADS];
    if (!broken || blockIdx.x == 0) {
        sums[threadIdx.x] = 0;
    }
    data[blockIdx.x] = sums[threadIdx.x] + 1;
}

static void uninitialised_shared(float *, bool broken) {
    device_array<float> sums(THREADS);
    sum_shared<<<THREADS, 1>>>(sums.data, broken);
    for (float sum : sums.read()) {
        REQUIRE(sum == 1, "the sum is %g", sum);
    }
}

static __global__ void chain(float *data, unsigned first) {
    unsigned link = first + blockIdx.x;
    data[link] = link == 0 ? 1 : data[link - 1];
}

/* Right only if the blocks happen to run in order. */
static void blocks_in_order(float *data, bool broken) {
    for (unsigned first = 0; first < (broken ? 1 : THREADS); first++) {
        chain<<<broken ? THREADS : 1, 1>>>(data, first);
    }
    float last;
    require_success(cudaMemcpy(&last, data + THREADS - 1, sizeof(float), cudaMemcpyDefault));
    REQUIRE(last == 1, "the chain ends in %g", last);
}

using example = void(float *, bool);

template <example KERNEL> static void launch(float *data, bool broken) {
    KERNEL<<<1, THREADS, THREADS * sizeof(float)>>>(data, broken);
}

#define KERNEL(name)                                                                               \
    { #name, launch < name> }
#define HOST(name)                                                                                 \
    { #name, name }

static const struct {
    const char *name;
    example *run;
} examples[] = {
    KERNEL(global_overrun),
    KERNEL(global_underrun),
    KERNEL(shared_overrun),
    KERNEL(dynamic_overrun),
    KERNEL(local_overrun),
    KERNEL(misaligned),
    KERNEL(read_after_write),
    KERNEL(write_after_read),
    KERNEL(write_after_write),
    KERNEL(missing_syncwarp),
    KERNEL(narrow_syncwarp),
    KERNEL(early_async_read),
    KERNEL(async_without_barrier),
    KERNEL(barrier_in_a_warp),
    KERNEL(barrier_after_exit),
    KERNEL(divergent_shuffle),
    KERNEL(failed_assertion),
    KERNEL(unknown_instruction),
    HOST(host_access),
    HOST(use_after_free),
    HOST(pageable_in_kernel),
    HOST(missing_event),
    HOST(overlapping_halves),
    HOST(pinned_reused_early),
    HOST(uninitialised_shared),
    HOST(blocks_in_order),
};

int main(int argc, char **argv) {
    for (const auto &chosen : examples) {
        if (argc == 3 && strcmp(argv[1], chosen.name) == 0) {
            device_array<float> data(THREADS);
            chosen.run(data.data, strcmp(argv[2], "broken") == 0);
            require_success(cudaGetLastError());
            require_success(cudaDeviceSynchronize());
            return 0;
        }
    }
    fputs("Usage: planted NAME broken|fixed\n", stderr);
    return 2;
}

/* Launching and loading kernels. */
#pragma once

#include "cuda/operations.h"
#include "cuda/scratch.h"

constexpr int kWarpSize = 32;
constexpr unsigned kAllLanes = 0xffffffffU;

/* nvcc's own heuristics may leave a helper out of line, which would put its arrays in memory. */
#define FT_DEVICE __device__ __forceinline__

FT_DEVICE int lane_index() {
    return threadIdx.x % kWarpSize;
}

FT_DEVICE int warp_index() {
    return threadIdx.x / kWarpSize;
}

struct LaunchShape {
    dim3 blocks;
    dim3 threads;
    size_t shared_bytes = 0;
};

/* Queues a kernel on the compute stream, unless it has nothing to do or the device has failed. */
template <class... Parameters, class... Arguments>
void launch(ft_device *device, const char *name, void (*kernel)(Parameters...), LaunchShape shape,
            const Arguments &...arguments) {
    if (shape.blocks.x == 0 || shape.blocks.y == 0 || !ft_cuda_enter(device)) {
        return;
    }
    cudaStream_t stream = device->streams[FT_STREAM_COMPUTE];
    kernel<<<shape.blocks, shape.threads, shape.shared_bytes, stream>>>(arguments...);
    ft_cuda_check(device, cudaGetLastError(), name);
}

/* Asking about a kernel loads it. */
template <class... Parameters> cudaError_t load_kernels(void (*kernel)(Parameters...)) {
    cudaFuncAttributes attributes;
    return cudaFuncGetAttributes(&attributes, kernel);
}

template <class Variant, size_t kCount> cudaError_t load_kernels(const Variant (&table)[kCount]) {
    cudaError_t status = cudaSuccess;
    for (size_t i = 0; i < kCount && status == cudaSuccess; i++) {
        status = load_kernels(table[i]);
    }
    return status;
}

/* Each argument is a kernel or a table of them. */
template <class... Kernels> cudaError_t load_all(const Kernels &...kernels) {
    cudaError_t status = cudaSuccess;
    ((status = status == cudaSuccess ? load_kernels(kernels) : status), ...);
    return status;
}

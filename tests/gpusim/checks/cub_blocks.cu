/* CUB's block scans and reductions, which are known to be right on hardware, must be exact here.
 * Between them they use shuffles, partial warps, __syncwarp, volatile shared memory and redux. */
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

#include "support.cuh"

constexpr int BLOCKS = 3, ITEMS = 3;

template <typename T, int THREADS, cub::BlockScanAlgorithm ALGORITHM>
__global__ void scan(const T *input, T *output) {
    using scanner = cub::BlockScan<T, THREADS, ALGORITHM>;
    __shared__ typename scanner::TempStorage storage;
    int first = (blockIdx.x * THREADS + threadIdx.x) * ITEMS;
    T items[ITEMS];
    for (int i = 0; i < ITEMS; i++) {
        items[i] = input[first + i];
    }
    scanner(storage).ExclusiveSum(items, items);
    for (int i = 0; i < ITEMS; i++) {
        output[first + i] = items[i];
    }
}

template <typename T, int THREADS, cub::BlockScanAlgorithm ALGORITHM> static void check_scan() {
    std::vector<T> input = small_integers<T>(BLOCKS * THREADS * ITEMS, THREADS);
    device_array<T> source(input), target(input.size());
    scan<T, THREADS, ALGORITHM><<<BLOCKS, THREADS>>>(source.data, target.data);
    std::vector<T> output = target.read();
    T sum = 0;
    for (size_t i = 0; i < input.size(); i++) {
        sum = i % (THREADS * ITEMS) == 0 ? 0 : sum;
        REQUIRE(output[i] == sum, "scan %d of %d threads, at %zu", ALGORITHM, THREADS, i);
        sum += input[i];
    }
}

template <typename T, int THREADS, cub::BlockReduceAlgorithm ALGORITHM>
__global__ void reduce(const T *input, T *output, int valid) {
    using reducer = cub::BlockReduce<T, THREADS, ALGORITHM>;
    __shared__ typename reducer::TempStorage storage;
    T item = input[blockIdx.x * THREADS + threadIdx.x];
    T all = reducer(storage).Sum(item);
    __syncthreads();
    T some = reducer(storage).Sum(item, valid);
    if (threadIdx.x == 0) {
        output[2 * blockIdx.x] = all;
        output[2 * blockIdx.x + 1] = some;
    }
}

template <typename T, int THREADS, cub::BlockReduceAlgorithm ALGORITHM> static void check_reduce() {
    const int valid = THREADS / 2 + 5;
    std::vector<T> input = small_integers<T>(BLOCKS * THREADS, THREADS);
    device_array<T> source(input), target(2 * BLOCKS);
    reduce<T, THREADS, ALGORITHM><<<BLOCKS, THREADS>>>(source.data, target.data, valid);
    std::vector<T> output = target.read();
    for (int i = 0; i < 2 * BLOCKS; i++) {
        T sum = 0;
        for (int thread = 0; thread < (i % 2 ? valid : THREADS); thread++) {
            sum += input[i / 2 * THREADS + thread];
        }
        REQUIRE(output[i] == sum, "reduction %d of %d threads, at %d", ALGORITHM, THREADS, i);
    }
}

int main() {
    check_scan<int, 128, cub::BLOCK_SCAN_RAKING>();
    check_scan<float, 100, cub::BLOCK_SCAN_RAKING_MEMOIZE>();
    check_scan<long long, 96, cub::BLOCK_SCAN_WARP_SCANS>();
    check_scan<short, 20, cub::BLOCK_SCAN_RAKING>();
    check_reduce<int, 256, cub::BLOCK_REDUCE_WARP_REDUCTIONS>();
    check_reduce<double, 100, cub::BLOCK_REDUCE_WARP_REDUCTIONS>();
#if CUB_VERSION >= 200800 /* earlier ones lack a __syncwarp here, which the simulator reports */
    check_reduce<float, 200, cub::BLOCK_REDUCE_RAKING>();
#endif
    check_reduce<float, 128, cub::BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY>();
    puts("scans and reductions: exact");
}

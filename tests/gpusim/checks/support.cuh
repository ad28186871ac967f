/* What the CUDA programs here share. Each ends with status 1 at its first wrong answer. */
#ifndef GPUSIM_CHECKS_SUPPORT_CUH
#define GPUSIM_CHECKS_SUPPORT_CUH

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "base/random.h"

#define REQUIRE(condition, ...)                                                                    \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "wrong answer at line %d: ", __LINE__);                                \
            fprintf(stderr, __VA_ARGS__);                                                          \
            fputc('\n', stderr);                                                                   \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

inline void require_success(cudaError_t status) {
    REQUIRE(status == cudaSuccess, "%s", cudaGetErrorName(status));
}

template <typename T> struct device_array {
    T *data = nullptr;
    size_t count;

    explicit device_array(size_t length) : count(length) {
        require_success(cudaMalloc(&data, count * sizeof(T)));
    }
    explicit device_array(const std::vector<T> &values) : device_array(values.size()) {
        require_success(cudaMemcpy(data, values.data(), count * sizeof(T), cudaMemcpyDefault));
    }
    device_array(const device_array &) = delete;
    ~device_array() {
        cudaFree(data);
    }

    /* Also checks the launches so far. */
    std::vector<T> read() const {
        std::vector<T> values(count);
        require_success(cudaGetLastError());
        require_success(cudaMemcpy(values.data(), data, count * sizeof(T), cudaMemcpyDefault));
        return values;
    }
};

/* Whole numbers from -8 to 8. Sums of their products are exact in fp32 in any order. */
template <typename T> std::vector<T> small_integers(size_t count, uint64_t seed) {
    std::vector<T> values(count);
    for (size_t i = 0; i < count; i++) {
        values[i] = T(static_cast<float>(ft_random(seed, i) % 17) - 8);
    }
    return values;
}

#endif

#include "cuda/simulated.h"

#include <dlfcn.h>
#include <errno.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define INSIDE_VARIABLE "FT_TEST_SIMULATED"

enum { MAX_ARGUMENTS = 32 };

const ft_backend *backend;
ft_device *device;

static void load_backend(void) {
    void *module = dlopen(FT_MODULE_DIR "/" FT_CUDA_MODULE, RTLD_NOW);
    EXPECT(module != NULL, "%s", dlerror());
    void *symbol = module != NULL ? dlsym(module, "ft_cuda_backend") : NULL;
    REQUIRE(symbol != NULL);
    backend = ((const ft_backend *(*)(void))symbol)();
}

bool simulate(const char *test, const char *const *options) {
    if (getenv(INSIDE_VARIABLE) != NULL) {
        load_backend();
        return true;
    }
    /* A test's own --arch comes later, and wins. */
    const char *arguments[MAX_ARGUMENTS] = {FT_MODULE_DIR "/gpusim", "--arch", FT_SIMULATED_ARCH};
    int count = 3;
    for (; *options != NULL; options++) {
        arguments[count++] = *options;
    }
    arguments[count++] = "--";
    arguments[count++] = program_invocation_name;
    arguments[count] = test;

    fflush(stdout);
    setenv(INSIDE_VARIABLE, "1", 1);
    unsetenv("CUDA_VISIBLE_DEVICES");
    pid_t child = 0;
    int status = posix_spawn(&child, arguments[0], NULL, NULL, (char *const *)arguments, environ);
    unsetenv(INSIDE_VARIABLE);
    REQUIRE(status == 0 && waitpid(child, &status, 0) == child);
    EXPECT(WIFEXITED(status) && WEXITSTATUS(status) == 0, "%s failed under gpusim", test);
    return false;
}

ft_open_result try_device(int ordinal, char message[MESSAGE_SIZE]) {
    ft_device_info info;
    return backend->open(&(ft_device_options){.ordinal = ordinal}, &device, &info, message,
                         MESSAGE_SIZE);
}

void open_device(void) {
    char message[MESSAGE_SIZE];
    REQUIRE(EXPECT(try_device(0, message) == FT_DEVICE_OPEN, "%s", message));
}

void *filled_block(size_t bytes, uint8_t byte) {
    void *block = backend->allocate(device, bytes);
    REQUIRE(block != NULL);
    backend->fill(device, block, byte, bytes);
    return block;
}

static void *pinned_block(size_t bytes) {
    void *block = backend->allocate_pinned(device, bytes);
    REQUIRE(block != NULL);
    return block;
}

void *uploaded(const void *values, size_t bytes) {
    void *block = filled_block(bytes, 0);
    backend->copy(device, FT_STREAM_COMPUTE, FT_HOST_TO_DEVICE, block,
                  memcpy(pinned_block(bytes), values, bytes), bytes);
    return block;
}

const void *downloaded(const void *block, size_t bytes) {
    void *values = pinned_block(bytes);
    backend->copy(device, FT_STREAM_COMPUTE, FT_DEVICE_TO_HOST, values, block, bytes);
    finish_work();
    return values;
}

void give_scratch(size_t bytes) {
    void *scratch = backend->allocate(device, bytes);
    REQUIRE(scratch != NULL);
    backend->set_scratch(device, scratch, bytes);
}

void finish_work(void) {
    backend->synchronize(device, FT_STREAM_COMPUTE);
    const char *failure = backend->failure(device);
    REQUIRE(EXPECT(failure == NULL, "%s", failure));
}

ft_matrix new_matrix(ft_dtype type, int64_t rows, int64_t columns) {
    void *data = filled_block((size_t)(rows * columns) * ft_dtype_bytes(type), 0);
    return (ft_matrix){data, type, rows, columns, columns};
}

ft_device_memory memory_now(void) {
    ft_device_memory memory;
    backend->query_memory(device, &memory);
    return memory;
}

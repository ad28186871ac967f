#include "device/context.h"

#include <ctype.h>
#include <pthread.h>
#include <unistd.h>

#include "device/trace.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool started, forked;
static int visible[MAX_GPUS], visible_count;
static bool has_context[MAX_GPUS];
static LIST(uint64_t) charged[MAX_GPUS];

static _Thread_local int current;
static _Thread_local cudaError_t latest_error;

int lock_simulator(void) {
    return pthread_mutex_lock(&lock);
}

void unlock_simulator(const int *held) {
    (void)held;
    pthread_mutex_unlock(&lock);
}

void pause_unlocked(void) {
    pthread_mutex_unlock(&lock);
    usleep(200);
    pthread_mutex_lock(&lock);
}

cudaError_t fail(cudaError_t status) {
    latest_error = status == cudaSuccess ? latest_error : status;
    return status;
}

cudaError_t last_error(bool clear) {
    cudaError_t status = latest_error;
    latest_error = clear ? cudaSuccess : status;
    return status;
}

static void after_fork_in_child(void) {
    forked = true;
    pthread_mutex_init(&lock, NULL);
}

bool is_forked_child(void) {
    return forked;
}

/* An index, or a prefix of exactly one UUID; -1 for anything else. */
static int find_gpu(const char *entry, size_t length) {
    if (isdigit((unsigned char)*entry)) {
        long index = strtol(entry, NULL, 10);
        return index < options()->gpus ? (int)index : -1;
    }
    int found = -1, matches = 0;
    for (int gpu = 0; gpu < options()->gpus && length >= strlen("GPU-"); gpu++) {
        char uuid[64];
        snprintf(uuid, sizeof uuid, GPU_UUID_FORMAT, gpu_identity(gpu));
        if (strncmp(uuid, entry, length) == 0) {
            found = gpu;
            matches++;
        }
    }
    return matches == 1 ? found : -1;
}

/* A bad entry ends the list, and a repeated one hides everything. */
static void read_visible_devices(const char *list) {
    for (uint32_t seen = 0; *list;) {
        size_t length = strcspn(list, ",");
        int gpu = find_gpu(list, length);
        if (gpu < 0) {
            return;
        }
        if (seen >> gpu & 1) {
            visible_count = 0;
            return;
        }
        seen |= 1U << gpu;
        visible[visible_count++] = gpu;
        list += length + (list[length] == ',');
    }
}

cudaError_t start_cuda(void) {
    if (forked) {
        return REFUSE(cudaErrorInitializationError, "CUDA was started before this process forked");
    }
    if (options()->inject.driver_version / 1000 < CUDART_VERSION / 1000) {
        return cudaErrorInsufficientDriver;
    }
    if (!started) {
        started = true;
        pthread_atfork(NULL, NULL, after_fork_in_child);
        const char *list = getenv("CUDA_VISIBLE_DEVICES");
        if (list) {
            read_visible_devices(list);
        }
        for (; !list && visible_count < options()->gpus; visible_count++) {
            visible[visible_count] = visible_count;
        }
    }
    return visible_count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

int device_count(void) {
    return visible_count;
}

cudaError_t check_device(int device) {
    TRY(start_cuda());
    return device >= 0 && device < visible_count ? cudaSuccess : cudaErrorInvalidDevice;
}

int gpu_of(int device) {
    return visible[device];
}

const architecture *simulated_architecture(void) {
    return find_architecture(options()->architecture);
}

cudaError_t select_device(int device) {
    TRY(check_device(device));
    current = device;
    if (has_context[device]) {
        return cudaSuccess;
    }
    if (options()->inject.busy) {
        return cudaErrorDevicesUnavailable;
    }
    if (!charge_memory(gpu_of(device), CONTEXT_BYTES)) {
        return cudaErrorMemoryAllocation;
    }
    has_context[device] = true;
    trace(&(trace_entry){.event = "context", .gpu = gpu_of(device), .bytes = CONTEXT_BYTES});
    return cudaSuccess;
}

cudaError_t need_context(void) {
    return select_device(current);
}

int current_device(void) {
    return current;
}

bool charge_device(int device, const char *purpose, size_t bytes) {
    if (!charge_memory(gpu_of(device), bytes)) {
        return false;
    }
    trace(
        &(trace_entry){.event = "charge", .name = purpose, .gpu = gpu_of(device), .bytes = bytes});
    return true;
}

bool charge_once(uint64_t key, const char *purpose, size_t bytes) {
    for (size_t i = 0; i < charged[current].count; i++) {
        if (charged[current].items[i] == key) {
            return true;
        }
    }
    if (!charge_device(current, purpose, bytes)) {
        return false;
    }
    APPEND(charged[current], key);
    return true;
}

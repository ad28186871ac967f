#include "train/hardware.h"

#include <stdio.h>

#include "base/log.h"
#include "base/numbers.h"
#include "base/text.h"
#include "base/units.h"

enum { ASSUMED_CUDA_ARCH = 80 };

/* Leaves the runtime closed, with FT_OK and the reason in `error`, on a machine without a GPU. */
static ft_status open_gpu_if_present(ft_hardware *hardware, const ft_config *config,
                                     ft_error *error) {
    const ft_device_options options = {.tf32 = config->tf32 == FT_SWITCH_ON};
    bool absent = false;
    const ft_status status = ft_runtime_open_cuda(&hardware->runtime, &options, &absent, error);
    if (status != FT_OK && !absent) {
        ft_append(error->message, sizeof error->message, " (or train without it: --device cpu)");
        return status;
    }
    return FT_OK;
}

static bool is_open(const ft_hardware *hardware) {
    return hardware->runtime.backend != NULL;
}

/* What the process holds there already counts as its own. */
static size_t measure_available(ft_hardware *hardware, const ft_config *config) {
    const ft_device_memory memory = ft_runtime_memory(&hardware->runtime);
    const size_t available = memory.free_bytes + memory.used_bytes;
    hardware->info = hardware->runtime.info;
    snprintf(hardware->occupants, sizeof hardware->occupants, "%s", memory.occupants);
    return hardware->info.traits.is_host ? available / (size_t)ft_max(1, config->nproc_per_node)
                                         : available;
}

/* 0 if the config sets no limit. */
static size_t stated_budget(const ft_hardware *hardware, const ft_config *config) {
    if (!hardware->info.traits.is_host || config->host_memory == 0) {
        return config->device_memory;
    }
    const size_t share = config->host_memory / (size_t)ft_max(1, config->nproc_per_node);
    return config->device_memory > 0 ? ft_min_size(config->device_memory, share) : share;
}

static void choose_precision(ft_hardware *hardware, const ft_config *config, const ft_log *log) {
    const bool wanted = config->bf16 != FT_SWITCH_OFF;
    hardware->bf16 = wanted && hardware->info.traits.has_bf16;
    if (config->fp16) {
        FT_WARN(log, "T5 overflows in fp16, so this runs in %s", hardware->bf16 ? "bf16" : "fp32");
    } else if (config->bf16 == FT_SWITCH_ON && !hardware->bf16) {
        FT_WARN(log, "bf16 needs a GPU of sm_80 or later, so this runs in fp32");
    }
}

ft_status ft_hardware_open(ft_hardware *hardware, const ft_config *config, const ft_log *log,
                           ft_error *error) {
    *hardware = (ft_hardware){0};
    if (config->device != FT_USE_CPU) {
        FT_TRY(open_gpu_if_present(hardware, config, error));
    }
    if (!is_open(hardware)) {
        if (config->device == FT_USE_CUDA) {
            ft_error_prefix(error, "device is cuda, but there is no GPU to use (--device cpu runs "
                                   "without one)");
            return FT_FAILED;
        }
        FT_TRY(ft_runtime_open_cpu(&hardware->runtime, error));
    }

    const size_t available = measure_available(hardware, config);
    const size_t stated = stated_budget(hardware, config);
    if (stated > available) {
        FT_WARN(log, "the config allows %s of memory, but only %s is free; planning for that",
                ft_bytes_label(stated).text, ft_bytes_label(available).text);
    }
    if (config->cuda_arch != 0 && config->cuda_arch != hardware->info.traits.arch) {
        FT_WARN(log, "cuda_arch is for `plan` only; this runs on %s", hardware->info.name);
    }
    hardware->budget = stated > 0 ? ft_min_size(stated, available) : available;
    choose_precision(hardware, config, log);
    return FT_OK;
}

ft_status ft_hardware_describe(ft_hardware *hardware, const ft_config *config, const ft_log *log,
                               ft_error *error) {
    *hardware = (ft_hardware){0};
    const bool gpu_named =
        config->device == FT_USE_CUDA || (config->device != FT_USE_CPU && config->cuda_arch != 0);
    const bool gpu_described = gpu_named && config->cuda_arch != 0 && config->device_memory != 0;
    if (config->device != FT_USE_CPU && !gpu_described) {
        const ft_status status = open_gpu_if_present(hardware, config, error);
        if (status != FT_OK && !(gpu_named && config->device_memory != 0)) {
            return status;
        }
    }
    if (!is_open(hardware) && !gpu_named) {
        FT_TRY(ft_runtime_open_cpu(&hardware->runtime, error));
    }
    if (!is_open(hardware) && config->device_memory == 0) {
        return FT_FAIL(error, FT_BAD_INPUT,
                       "there is no GPU here to measure; say how much memory to plan for, as in "
                       "--device-memory 24GiB");
    }

    const size_t available = is_open(hardware) ? measure_available(hardware, config) : 0;
    if (gpu_named && (config->cuda_arch != 0 || !is_open(hardware))) {
        const int arch = config->cuda_arch != 0 ? config->cuda_arch : ASSUMED_CUDA_ARCH;
        hardware->info.traits = ft_cuda_traits(arch);
        snprintf(hardware->info.name, sizeof hardware->info.name, "CUDA GPU (sm_%d)", arch);
    }
    const size_t stated = stated_budget(hardware, config);
    hardware->budget = stated > 0 ? stated : available;
    choose_precision(hardware, config, log);
    return FT_OK;
}

void ft_hardware_close(ft_hardware *hardware) {
    ft_runtime_close(&hardware->runtime);
}

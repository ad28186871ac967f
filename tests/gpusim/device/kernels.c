#include "device/kernels.h"

#include "device/fatbin.h"
#include "ptx/module.h"

char *__cxa_demangle(const char *name, char *buffer, size_t *length, int *status);

struct registered_module {
    const void *fatbin;
    device_code code;
    ptx_module *loaded[MAX_GPUS];
};

typedef struct {
    const void *host;
    const char *name;
    registered_module *module;
    loaded_kernel *loaded[MAX_GPUS];
} registered_symbol;

static LIST(registered_symbol) symbols;

registered_module *register_module(const void *fatbin) {
    return copy_of(&(registered_module){.fatbin = fatbin}, sizeof(registered_module));
}

void register_symbol(registered_module *module, const void *host, const char *name) {
    APPEND(symbols, (registered_symbol){.host = host, .name = name, .module = module});
}

void unregister_module(const registered_module *module) {
    for (size_t i = 0; i < symbols.count; i++) {
        if (symbols.items[i].module == module) {
            symbols.items[i].host = NULL;
        }
    }
}

static registered_symbol *find_registered(const void *host) {
    for (size_t i = 0; i < symbols.count && host; i++) {
        if (symbols.items[i].host == host) {
            return &symbols.items[i];
        }
    }
    return NULL;
}

static cudaError_t need_module(registered_module *module, const ptx_module **loaded) {
    TRY(need_context());
    int device = current_device();
    if (!module->loaded[device]) {
        if (!pick_code(module->fatbin, options()->architecture, &module->code)) {
            return cudaErrorNoKernelImageForDevice;
        }
        module->loaded[device] = load_module(module->code.ptx, module->code.ptx_size, device);
    }
    *loaded = module->loaded[device];
    return cudaSuccess;
}

static void erase_all(char *text, const char *part) {
    size_t length = strlen(part);
    for (char *found; (found = strstr(text, part));) {
        memmove(found, found + length, strlen(found + length) + 1);
    }
}

/* "scale<float>" for "void (anonymous namespace)::scale<float>(float*, int)". */
static char *readable_name(const char *mangled) {
    char *name = __cxa_demangle(mangled, NULL, NULL, NULL);
    if (!name) {
        return must_have(strdup(mangled));
    }
    erase_all(name, "(anonymous namespace)::");
    erase_all(name, "void ");
    char *end = name + strlen(name) - 1;
    for (int depth = 0; end > name && (depth += (*end == ')') - (*end == '(')) > 0;) {
        end--;
    }
    if (*end == '(') {
        *end = '\0';
    }
    return name;
}

cudaError_t load_kernel(const void *host_function, loaded_kernel **kernel) {
    registered_symbol *known = find_registered(host_function);
    if (!known) {
        return REFUSE(cudaErrorInvalidDeviceFunction, "%p is not a kernel", host_function);
    }
    const ptx_module *module = NULL;
    TRY(need_module(known->module, &module));
    loaded_kernel **loaded = &known->loaded[current_device()];
    if (!*loaded) {
        if (!charge_device(current_device(), "kernel", KERNEL_BYTES)) {
            return cudaErrorMemoryAllocation;
        }
        program *code = decode_kernel(module, known->name);
        code->name = readable_name(known->name);
        *loaded = zeroed(sizeof **loaded);
        **loaded = (loaded_kernel){code, known->module->code.architecture,
                                   count_registers(&known->module->code, known->name),
                                   DEFAULT_SHARED_BYTES - code->static_shared_bytes};
    }
    *kernel = *loaded;
    return cudaSuccess;
}

cudaError_t load_variable(const void *host_variable, uint64_t *address) {
    const registered_symbol *known = find_registered(host_variable);
    const ptx_module *module = NULL;
    if (known) {
        TRY(need_module(known->module, &module));
    }
    const ptx_variable *variable = known ? find_variable(module, token_of(known->name)) : NULL;
    if (!variable) {
        return REFUSE(cudaErrorInvalidSymbol, "%p is not a device variable", host_variable);
    }
    *address = variable->address;
    return cudaSuccess;
}

/* Registers are handed out eight a thread at a time, to warps on four partitions. */
uint32_t max_block_threads(const loaded_kernel *kernel) {
    size_t per_warp = round_up((size_t)MAX(kernel->registers, 1), 8) * LANES;
    uint32_t limit =
        MIN((uint32_t)(MAX_BLOCK_REGISTERS / 4 / per_warp) * 4 * LANES, MAX_BLOCK_THREADS);
    return kernel->code->max_threads ? MIN(limit, kernel->code->max_threads) : limit;
}

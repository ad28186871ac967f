/* NVTX ranges, for the trace. NVTX is only headers: it calls a tool that NVTX_INJECTION64_PATH
 * names, which fills in its table of functions. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include "device/trace.h"

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table);

static _Thread_local int depth;

static int push_range(const char *name) {
    trace(&(trace_entry){.event = "range_push", .name = name, .gpu = -1});
    return depth++;
}

static int pop_range(void) {
    trace(&(trace_entry){.event = "range_pop", .gpu = -1});
    return --depth;
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable functions;
    unsigned count;
    if (!callbacks || !callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &functions, &count)) {
        return 0;
    }
    *functions[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push_range;
    *functions[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop_range;
    return 1;
}

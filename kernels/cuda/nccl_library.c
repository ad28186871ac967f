#include "cuda/nccl_library.h"

#include "base/text.h"
#include "cuda/symbols.h"

bool ft_nccl_load(ft_nccl_library *nccl, char *problem, size_t size) {
    void *library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
    if (library != NULL && ft_bind_symbol(library, "ncclGetVersion", &nccl->get_version) &&
        ft_bind_symbol(library, "ncclGetUniqueId", &nccl->get_unique_id) &&
        ft_bind_symbol(library, "ncclCommInitRankConfig", &nccl->connect) &&
        ft_bind_symbol(library, "ncclCommGetAsyncError", &nccl->get_state) &&
        ft_bind_symbol(library, "ncclAllReduce", &nccl->all_reduce) &&
        ft_bind_symbol(library, "ncclReduce", &nccl->reduce) &&
        ft_bind_symbol(library, "ncclBroadcast", &nccl->broadcast) &&
        ft_bind_symbol(library, "ncclCommFinalize", &nccl->finalize) &&
        ft_bind_symbol(library, "ncclCommDestroy", &nccl->destroy) &&
        ft_bind_symbol(library, "ncclCommAbort", &nccl->abort) &&
        ft_bind_symbol(library, "ncclGetErrorString", &nccl->name_result) &&
        ft_bind_symbol(library, "ncclGetLastError", &nccl->get_last_error)) {
        return true;
    }
    ft_append(problem, size, "not to be had (%s)", dlerror());
    return false;
}

# write_unsupported_calls(OUTPUT LIBRARY...) writes a weak definition, which reports a fault, for
# each call that the libraries export. So a call that the simulator lacks is loud, and never
# reaches the real library. The calls that work without a device are left to it.
function(write_unsupported_calls output)
  set(needs_no_device
      "^(cudaGetError|cublas.*(GetStatus|GetProperty|GetCudartVersion)|cublasLtGetVersion)"
      "^cublasLt(MatmulDesc|MatrixLayout|MatmulPreference)")
  list(JOIN needs_no_device "|" needs_no_device)

  execute_process(COMMAND ${CMAKE_NM} -D --defined-only ${ARGN}
                  OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " T (cuda|cublas|nccl)[A-Z][A-Za-z0-9_]*" calls "${symbols}")
  list(TRANSFORM calls REPLACE "^ T " "")
  list(FILTER calls EXCLUDE REGEX "${needs_no_device}")
  list(REMOVE_DUPLICATES calls)
  list(TRANSFORM calls REPLACE "(.+)" "UNSUPPORTED(\\1)")
  list(JOIN calls "\n" calls)
  file(CONFIGURE OUTPUT ${output} @ONLY CONTENT [[
#include "core/report.h"
#define UNSUPPORTED(call) \
    void call(void); \
    __attribute__((weak)) void call(void) { fault("unsupported: the call %s", #call); }
@calls@
]])
endfunction()

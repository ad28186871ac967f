# Looks for a CUDA toolkit. Sets FT_HAVE_CUDA and, if so, enables the language and CUDA:: targets.

set(FT_HAVE_CUDA OFF)
if(NOT FT_CUDA OR FT_SANITIZE)
  message(STATUS "CUDA module: not built, because FT_CUDA is off or FT_SANITIZE is on")
  return()
endif()

find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
  message(STATUS "CUDA module: not built, because no CUDA Toolkit 12 or later was found "
                 "(put nvcc on PATH, or set CUDAToolkit_ROOT)")
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
# Each target names its own architectures.
set(CMAKE_CUDA_ARCHITECTURES OFF)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
enable_language(CUDA)
set(FT_HAVE_CUDA ON)

# CMake takes the toolkit's folders for the system's, and leaves them out of its own run paths.
set(FT_CUDA_RUN_PATH)
foreach(library IN ITEMS ${CUDA_cudart_LIBRARY} ${CUDA_cublas_LIBRARY})
  file(REAL_PATH ${library} library)
  cmake_path(GET library PARENT_PATH folder)
  list(APPEND FT_CUDA_RUN_PATH ${folder})
endforeach()
list(REMOVE_DUPLICATES FT_CUDA_RUN_PATH)

# Each architecture gets machine code, and PTX from which a driver can serve later GPUs.
set(architectures 75 80 86 90)
if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
  list(APPEND architectures 100 120)
endif()
set(FT_CUDA_ARCHITECTURES "${architectures}" CACHE STRING
    "GPU architectures to compile for, such as 86 or 80;90")

# Uncompressed PTX and line numbers let tools name the source line of a fault.
set(FT_CUDA_FLAGS -lineinfo --no-compress -Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers)
if(FT_WERROR)
  list(APPEND FT_CUDA_FLAGS -Werror=all-warnings)
endif()

list(JOIN FT_CUDA_ARCHITECTURES ", sm_" listed)
message(STATUS "CUDA module: built with CUDA ${CUDAToolkit_VERSION} for sm_${listed}")

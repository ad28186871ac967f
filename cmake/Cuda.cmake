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
message(STATUS "CUDA module: built with CUDA ${CUDAToolkit_VERSION}")

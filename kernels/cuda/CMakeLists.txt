# Planning for a GPU works without a toolkit, so the traits are always built.
add_library(ft_cuda_traits STATIC traits.c)
target_include_directories(ft_cuda_traits PUBLIC ${PROJECT_SOURCE_DIR}/kernels)

ft_add_library(device arena.c meter.c runtime.c staging.c stopwatch.c)
target_link_libraries(ft_device PUBLIC ft_base ft_cpu ft_cuda_traits ${CMAKE_DL_LIBS})

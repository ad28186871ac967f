# The programs that bench/gpu-check runs, and the target that packs it: see docs/gpu-check.md.
if(NOT FT_HAVE_CUDA)
  return()
endif()

add_executable(time_attention bench/gpu_check/time_attention.c)
target_link_libraries(time_attention PRIVATE ft_device)

add_custom_target(gpu-check-archive
  COMMAND ${CMAKE_COMMAND}
    -DSOURCE_DIR=${PROJECT_SOURCE_DIR} -DBINARY_DIR=${PROJECT_BINARY_DIR}
    "-DPROGRAMS=$<TARGET_FILE:ft-seq2seq>;$<TARGET_FILE:test_ops>;$<TARGET_FILE:time_attention>"
    -DMODULE=$<TARGET_FILE:ft_seq2seq_cuda> -DOPENBLAS=${FT_OPENBLAS}
    -P ${PROJECT_SOURCE_DIR}/bench/gpu_check/pack.cmake
  VERBATIM)
add_dependencies(gpu-check-archive ft-seq2seq ft_seq2seq_cuda test_ops time_attention)

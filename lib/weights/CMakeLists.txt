ft_add_library(weights
  architecture_read.c architecture_reconcile.c architecture_write.c
  safetensors_header.c safetensors_read.c safetensors_write.c shard_index.c)
target_link_libraries(ft_weights PUBLIC ft_base)

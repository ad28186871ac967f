pkg_check_modules(HUB_LIBRARIES REQUIRED IMPORTED_TARGET GLOBAL libcurl>=7.62 libcrypto)
find_package(Threads REQUIRED)

ft_add_library(weights
  architecture_read.c architecture_reconcile.c architecture_write.c
  elements.c shard_index.c weights.c weights_file.c
  safetensors_header.c safetensors_write.c pickle.c state_dict.c torch_file.c zip.c
  download.c http.c hub.c hub_cache.c hub_settings.c source.c)
target_link_libraries(ft_weights PUBLIC ft_base PRIVATE PkgConfig::HUB_LIBRARIES Threads::Threads)

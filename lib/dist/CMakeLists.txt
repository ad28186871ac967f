find_package(Threads REQUIRED)

ft_add_library(dist
  agreement.c connection.c deadline.c greeting.c group.c launcher.c link.c messages.c notice.c
  placement.c pmi.c probe.c ranks.c reception.c rendezvous.c roster.c sockets.c stopping.c
  torch_store.c watcher.c)
target_link_libraries(ft_dist PUBLIC ft_config ft_device Threads::Threads)
target_compile_definitions(ft_dist PRIVATE FT_VERSION="${PROJECT_VERSION}")

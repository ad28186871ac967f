pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET GLOBAL sqlite3)

ft_add_library(tasks schema.c
  cell_values.c letters.c mention.c mention_index.c questions.c serialize.c sql_set.c)
target_link_libraries(ft_tasks PUBLIC ft_config ft_text PkgConfig::SQLITE)

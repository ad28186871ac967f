pkg_check_modules(JSON_C REQUIRED IMPORTED_TARGET GLOBAL json-c>=0.15)

ft_add_library(base error.c files.c json.c log.c signals.c text.c units.c)
target_link_libraries(ft_base PUBLIC PkgConfig::JSON_C m)

pkg_check_modules(JSON_C REQUIRED IMPORTED_TARGET GLOBAL json-c>=0.15)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET GLOBAL zlib)

ft_add_library(base error.c files.c folders.c json.c log.c signals.c text.c text_file.c units.c version.c)
set_source_files_properties(version.c PROPERTIES COMPILE_DEFINITIONS FT_VERSION="${PROJECT_VERSION}")
target_link_libraries(ft_base PUBLIC PkgConfig::JSON_C m PRIVATE PkgConfig::ZLIB)

find_package(Threads REQUIRED)
pkg_check_modules(SENTENCEPIECE REQUIRED IMPORTED_TARGET GLOBAL sentencepiece)
pkg_check_modules(TEXT_CRYPTO REQUIRED IMPORTED_TARGET GLOBAL libcrypto) # for base64

ft_add_library(text
  buffer.c utf8.c
  charsmap.c decode.c encode.c lost_characters.c matcher.c segmenter.cc spiece_model.c tokenizer.c
  vocabulary.c vocabulary_load.c vocabulary_load_added.c vocabulary_save.c
  columns.c json_array.c json_rows.c lines.c pairs.c records.c rows.c table.c table_layout.c
  dataset.c examples.c report.c round_trip.c
  batch.c order.c packing.c)
target_link_libraries(ft_text PUBLIC ft_base
  PRIVATE Threads::Threads PkgConfig::SENTENCEPIECE PkgConfig::TEXT_CRYPTO)

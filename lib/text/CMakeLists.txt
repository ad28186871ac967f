find_package(Threads REQUIRED)
# Not by pkg-config: Debian 13's file requires protobuf's, which the package does not bring.
find_library(FT_SENTENCEPIECE_LIBRARY sentencepiece REQUIRED)
find_path(FT_SENTENCEPIECE_HEADERS sentencepiece_processor.h REQUIRED)
pkg_check_modules(TEXT_CRYPTO REQUIRED IMPORTED_TARGET GLOBAL libcrypto) # for base64

ft_add_library(text
  batch.c buffer.c dataset.c examples.c order.c packing.c report.c round_trip.c utf8.c
  tokenizer/charsmap.c tokenizer/decode.c tokenizer/encode.c tokenizer/lost_characters.c
  tokenizer/matcher.c tokenizer/segmenter.cc tokenizer/spiece_model.c tokenizer/tokenizer.c
  tokenizer/vocabulary.c tokenizer/vocabulary_load.c tokenizer/vocabulary_load_added.c
  tokenizer/vocabulary_save.c
  readers/columns.c readers/json_array.c readers/json_rows.c readers/lines.c readers/pairs.c
  readers/records.c readers/rows.c readers/table.c readers/table_layout.c)
target_include_directories(ft_text SYSTEM PRIVATE ${FT_SENTENCEPIECE_HEADERS})
target_link_libraries(ft_text PUBLIC ft_base
  PRIVATE Threads::Threads ${FT_SENTENCEPIECE_LIBRARY} PkgConfig::TEXT_CRYPTO)

# From 0.2.2 on, SentencePiece's interface has Abseil's types in it.
file(STRINGS ${FT_SENTENCEPIECE_HEADERS}/sentencepiece_processor.h abseil REGEX "include <absl/")
if(abseil)
  pkg_check_modules(ABSEIL REQUIRED IMPORTED_TARGET GLOBAL absl_status)
  target_link_libraries(ft_text PRIVATE PkgConfig::ABSEIL)
endif()

pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET GLOBAL sqlite3)

ft_add_library(tasks schema.c
  show_score.c sql_files.c sql_score.c
  sql/catalog.c sql/execute.c sql/match.c sql/parse_query.c sql/parse_terms.c sql/result.c
  sql/rewrite.c sql/tokens.c
  prose/bleu.c prose/exact_match.c prose/rouge.c prose/sentences.c prose/stemmer.c prose/words.c
  cell_values.c letters.c mention.c mention_index.c questions.c serialize.c sql_set.c)
target_link_libraries(ft_tasks PUBLIC ft_config ft_text PkgConfig::SQLITE)

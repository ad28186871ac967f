add_executable(ft-seq2seq arguments.c bench_memory.c console.c data.c doctor.c eval.c generate.c main.c plan.c score.c train.c)
target_compile_definitions(ft-seq2seq PRIVATE FT_VERSION="${PROJECT_VERSION}")
target_link_libraries(ft-seq2seq PRIVATE ft_train)

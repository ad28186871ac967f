add_library(test_checkpoint_runs STATIC runs.c)
target_link_libraries(test_checkpoint_runs PUBLIC test_jobs)

ft_add_test(retention LIBRARIES test_checkpoint_runs)

find_package(Threads REQUIRED)

add_library(test_jobs STATIC jobs.c)
target_link_libraries(test_jobs PUBLIC test_program)

add_executable(scripted_rank scripted_rank.c)
target_link_libraries(scripted_rank PRIVATE ft_dist)

ft_add_test(placement LIBRARIES ft_dist)
ft_add_test(hands LIBRARIES test_shapes)
ft_add_test(overlap LIBRARIES test_shapes)
ft_add_test(ranks LIBRARIES test_jobs)
ft_add_test(refusals LIBRARIES test_jobs)
ft_add_test(failures SOURCES ../weights/mock_hub.c LIBRARIES test_jobs Threads::Threads)
add_dependencies(test_failures scripted_rank)

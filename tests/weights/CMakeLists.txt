find_package(Threads REQUIRED)

ft_add_test(architecture LIBRARIES ft_weights)
ft_add_test(safetensors LIBRARIES ft_weights)
ft_add_test(source SOURCES mock_hub.c LIBRARIES ft_weights Threads::Threads)
ft_add_test(torch_file LIBRARIES ft_weights)
ft_add_test(vocabulary_rows LIBRARIES test_program)

ft_add_test(base)
ft_add_test(layers LIBRARIES test_program)

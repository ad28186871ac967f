ft_add_test(base)

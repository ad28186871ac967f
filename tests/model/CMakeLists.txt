ft_add_test(batches LIBRARIES test_shapes ft_plan)
ft_add_test(model LIBRARIES test_shapes ft_plan)
ft_add_test(relay LIBRARIES test_shapes ft_plan)

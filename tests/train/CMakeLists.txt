ft_add_test(against_transformers LIBRARIES test_program ft_train)
ft_add_test(commands LIBRARIES test_program)
ft_add_test(same_answer LIBRARIES test_program)
ft_add_test(evaluation LIBRARIES test_program ft_train)

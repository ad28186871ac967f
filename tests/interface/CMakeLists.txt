ft_add_test(help LIBRARIES test_program ft_cli)
ft_add_test(library LIBRARIES ft_seq2seq)

ft_add_test(library LIBRARIES ft_seq2seq)

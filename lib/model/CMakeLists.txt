ft_add_library(model decoding.c export.c import.c state.c layout.c loss.c model.c optimizer.c parameters.c positions.c
               reducer.c search.c stack.c sublayers.c t5.c)
target_link_libraries(ft_model PUBLIC ft_device ft_text ft_weights)

ft_add_library(model courier.c decoding.c export.c import.c inventory.c layout.c loss.c model.c
               optimizer.c origin.c parameters.c peft.c porter.c positions.c route.c search.c
               spread.c stack.c state.c store.c sublayers.c t5.c transit.c visit.c)
target_link_libraries(ft_model PUBLIC ft_device ft_dist ft_text ft_weights)

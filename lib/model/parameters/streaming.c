#include "model/parameters/streaming.h"

#include "base/numbers.h"

/* An owner converts what it has on the device before sending it, which halves the traffic. */
ft_form ft_travelling_form(const ft_parameters *parameters) {
    const ft_store *store = ft_working_store(parameters);
    return parameters->options.precision == FT_FP32 || store->home.on_host ? store->form
                                                                           : FT_BF16_OPERANDS;
}

/* No route has two tables in a row, and a table may be many times as large as a sublayer. */
ft_berths ft_take_berths(const ft_parameters *parameters, ft_use use, ft_form form) {
    const ft_layout *layout = parameters->layout;
    size_t other = 0;
    for (const ft_layer *layer = layout->layers; layer < layout->layers + layout->layer_count;
         layer++) {
        if (!ft_is_table(layout, layer)) {
            other = ft_max_size(other, ft_layer_bytes(layout, layer, form));
        }
    }
    const size_t bytes = ft_largest_layer_bytes(layout, form) + other;
    return (ft_berths){ft_arena_take(parameters->arena, use, bytes), bytes};
}

static char *berth(ft_berths berths, int turn, size_t bytes) {
    return turn % 2 == 0 ? berths.block : berths.block + (berths.bytes - bytes);
}

static ft_rooted with_owner(const ft_parameters *parameters, const ft_layer *layer,
                            ft_image image) {
    return (ft_rooted){image.data, ft_layer_bytes(parameters->layout, layer, image.form),
                       parameters->owners != NULL ? parameters->owners[layer->index] : 0};
}

void ft_narrow_layer(const ft_parameters *parameters, const ft_layer *layer, ft_image from,
                     ft_image to) {
    const ft_layout *layout = parameters->layout;
    for (int i = layer->first_tensor; i < layer->end_tensor; i++) {
        const ft_tensor *tensor = &layout->tensors[i];
        FT_CALL(parameters->arena->runtime, cast,
                &(ft_cast){.input = ft_matrix_in(from, layout, tensor),
                           .output = ft_matrix_in(to, layout, tensor)});
    }
}

static void fetch_weights(ft_parameters *parameters, const ft_layer *layer) {
    const ft_store *store = ft_working_store(parameters);
    const ft_image home = ft_image_in(store, layer);
    ft_image image = {.form = ft_travelling_form(parameters)};
    const size_t bytes = ft_layer_bytes(parameters->layout, layer, image.form);
    image.data = berth(parameters->weight_berths, parameters->fetched.count++, bytes);
    if (home.data != NULL && store->home.on_host) {
        ft_courier_copy(parameters->courier, FT_HOST_TO_DEVICE, image.data, home.data, bytes);
    } else if (home.data != NULL && home.form != image.form) {
        ft_narrow_layer(parameters, layer, home, image);
        ft_courier_follow(parameters->courier);
    } else if (home.data != NULL) {
        image = home;
    }
    const ft_rooted message = with_owner(parameters, layer, image);
    ft_courier_broadcast(parameters->courier, &message);
    parameters->fetched.layer = layer->index;
    parameters->fetched.image = image;
}

static bool has_gradients(const ft_parameters *parameters, const ft_stop *stop) {
    return (stop->needs & FT_NEEDS_GRADIENTS) != 0 && !parameters->options.frozen;
}

static char *gradient_berth(const ft_parameters *parameters, int stop) {
    const ft_layer *layer = parameters->route.stops[stop].layer;
    return berth(parameters->gradient_berths, stop,
                 ft_layer_bytes(parameters->layout, layer, FT_ALL_FP32));
}

static bool continues_from_host(const ft_parameters *parameters, const ft_layer *layer) {
    return parameters->gradients.home.on_host && ft_holds(&parameters->gradients, layer) &&
           parameters->contributions[layer->index] > 0;
}

static void fetch_for_next_stop(ft_parameters *parameters) {
    const ft_stop *stop = &parameters->route.stops[parameters->next_stop];
    const ft_layer *layer = stop->layer;
    ft_courier_follow(parameters->courier);
    /* The backward pass of a segment starts with the layer that its recomputation ended with. */
    if (ft_weights_travel(&parameters->options.spread) && (stop->needs & FT_NEEDS_WEIGHTS) != 0 &&
        layer->index != parameters->fetched.layer) {
        fetch_weights(parameters, layer);
    }
    if (has_gradients(parameters, stop) && continues_from_host(parameters, layer)) {
        ft_courier_copy(parameters->courier, FT_HOST_TO_DEVICE,
                        gradient_berth(parameters, parameters->next_stop),
                        ft_image_in(&parameters->gradients, layer).data,
                        ft_layer_bytes(parameters->layout, layer, FT_ALL_FP32));
    }
    ft_courier_mark(parameters->courier);
}

void ft_set_out(ft_parameters *parameters) {
    parameters->next_stop = 0;
    parameters->fetched.layer = -1;
    parameters->fetched.count = 0;
    fetch_for_next_stop(parameters);
}

static ft_image place_gradients(const ft_parameters *parameters, int stop) {
    const ft_store *store = &parameters->gradients;
    const ft_layer *layer = parameters->route.stops[stop].layer;
    if (ft_holds(store, layer) && !store->home.on_host) {
        return ft_image_in(store, layer);
    }
    const ft_image image = {gradient_berth(parameters, stop), FT_ALL_FP32};
    if (!continues_from_host(parameters, layer)) {
        FT_CALL(parameters->arena->runtime, fill, image.data, 0,
                ft_layer_bytes(parameters->layout, layer, FT_ALL_FP32));
    }
    return image;
}

void ft_arrive(ft_parameters *parameters, ft_needs needs, ft_loan *loan) {
    const int at = parameters->next_stop++;
    FT_ASSERT(at < parameters->route.count);
    const ft_stop *stop = &parameters->route.stops[at];
    FT_ASSERT(stop->layer == loan->layer && stop->needs == needs);
    ft_courier_await_mark(parameters->courier);
    if (ft_weights_travel(&parameters->options.spread) && (needs & FT_NEEDS_WEIGHTS) != 0) {
        loan->weights = parameters->fetched.image;
    }
    if (parameters->next_stop < parameters->route.count) {
        fetch_for_next_stop(parameters);
    }
    if (has_gradients(parameters, stop)) {
        loan->gradients = place_gradients(parameters, at);
    }
}

void ft_send_gradients(ft_parameters *parameters, const ft_loan *loan) {
    const ft_store *store = &parameters->gradients;
    const ft_rooted sum = with_owner(parameters, loan->layer, loan->gradients);
    ft_courier_follow(parameters->courier);
    ft_courier_reduce(parameters->courier, &sum);
    if (store->home.on_host && ft_holds(store, loan->layer)) {
        ft_courier_copy(parameters->courier, FT_DEVICE_TO_HOST,
                        ft_image_in(store, loan->layer).data, sum.data, sum.bytes);
    }
    parameters->contributions[loan->layer->index]++;
}

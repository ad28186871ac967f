#include "model/parameters/layer_order.h"

static void add(ft_route *route, const ft_layer *layer, ft_needs needs) {
    route->stops[route->count++] = (ft_stop){layer, needs};
}

static void add_sublayers(ft_route *route, const ft_layout *layout, int first, int end) {
    for (int index = first; index < end; index++) {
        add(route, layout->chain[index].layer, FT_NEEDS_WEIGHTS);
    }
}

static void add_forward(ft_route *route, const ft_layout *layout, ft_side side) {
    const ft_stack_layout *stack = &layout->stacks[side];
    add(route, stack->bias, FT_NEEDS_WEIGHTS);
    add(route, layout->embedding, FT_NEEDS_WEIGHTS);
    add_sublayers(route, layout, stack->first, stack->end);
    add(route, stack->final_norm, FT_NEEDS_WEIGHTS);
}

static void add_backward(ft_route *route, const ft_layout *layout, ft_side side,
                         const ft_segments *segments) {
    const ft_stack_layout *stack = &layout->stacks[side];
    add(route, stack->final_norm, FT_NEEDS_BOTH);
    for (int index = stack->end - 1; index >= stack->first; index--) {
        if (ft_ends_segment(segments, index, stack->end)) {
            add_sublayers(route, layout, ft_segment_start(segments, index), index + 1);
        }
        add(route, layout->chain[index].layer, FT_NEEDS_BOTH);
    }
    if (layout->adapters == NULL) {
        add(route, stack->bias, FT_NEEDS_GRADIENTS);
        add(route, layout->embedding, FT_NEEDS_GRADIENTS);
    }
}

static void add_cross_attention(ft_route *route, const ft_layout *layout) {
    for (int index = 0; index < layout->chain_length; index++) {
        if (layout->chain[index].kind == FT_CROSS_ATTENTION) {
            add(route, layout->chain[index].layer, FT_NEEDS_WEIGHTS);
        }
    }
}

void ft_route_draw(ft_route *route, const ft_layout *layout, ft_pass_kind kind,
                   const ft_segments *segments) {
    route->count = 0;
    if (kind != FT_DECODING_PASS) {
        add_forward(route, layout, FT_SOURCE);
    }
    if (kind == FT_ENCODING_PASS) {
        add_cross_attention(route, layout);
        return;
    }
    add_forward(route, layout, FT_TARGET);
    add(route, layout->head, kind == FT_TRAINING_PASS ? FT_NEEDS_BOTH : FT_NEEDS_WEIGHTS);
    if (kind == FT_TRAINING_PASS) {
        add_backward(route, layout, FT_TARGET, segments);
        add_backward(route, layout, FT_SOURCE, segments);
    }
}

#include "model/parameters/transfers.h"

ft_courier ft_courier_create(const ft_runtime *runtime, const ft_spread *spread) {
    if (spread->ranks <= 1 && !spread->offload) {
        return (ft_courier){0};
    }
    return (ft_courier){.runtime = runtime,
                        .among_ranks = spread->ranks > 1,
                        .computed = runtime->backend->create_event(runtime->device),
                        .delivered = runtime->backend->create_event(runtime->device)};
}

void ft_courier_destroy(ft_courier *courier) {
    if (courier->runtime != NULL) {
        FT_CALL(courier->runtime, destroy_event, courier->computed);
        FT_CALL(courier->runtime, destroy_event, courier->delivered);
    }
    *courier = (ft_courier){0};
}

static ft_stream stream_of(const ft_courier *courier) {
    return courier->among_ranks ? FT_STREAM_COLLECTIVE : FT_STREAM_TRANSFER;
}

void ft_courier_follow(const ft_courier *courier) {
    if (courier->runtime != NULL) {
        FT_CALL(courier->runtime, record_event, FT_STREAM_COMPUTE, courier->computed);
        FT_CALL(courier->runtime, await_event, stream_of(courier), courier->computed);
    }
}

void ft_courier_mark(const ft_courier *courier) {
    if (courier->runtime != NULL) {
        FT_CALL(courier->runtime, record_event, stream_of(courier), courier->delivered);
    }
}

void ft_courier_await_mark(const ft_courier *courier) {
    if (courier->runtime != NULL) {
        FT_CALL(courier->runtime, await_event, FT_STREAM_COMPUTE, courier->delivered);
    }
}

void ft_courier_await(const ft_courier *courier) {
    ft_courier_mark(courier);
    ft_courier_await_mark(courier);
}

void ft_courier_sum(ft_courier *courier, const ft_all_reduce *sum) {
    if (courier->among_ranks) {
        FT_CALL(courier->runtime, all_reduce, sum);
        courier->traffic.between_ranks +=
            2.0 * (double)sum->count * (double)(sum->doubles ? sizeof(double) : sizeof(float));
    }
}

void ft_courier_reduce(ft_courier *courier, const ft_rooted *sum) {
    if (courier->among_ranks) {
        FT_CALL(courier->runtime, reduce, sum);
        courier->traffic.between_ranks += (double)sum->bytes;
    }
}

void ft_courier_broadcast(ft_courier *courier, const ft_rooted *message) {
    if (courier->among_ranks) {
        FT_CALL(courier->runtime, broadcast, message);
        courier->traffic.between_ranks += (double)message->bytes;
    }
}

void ft_courier_copy(ft_courier *courier, ft_direction direction, void *to, const void *from,
                     size_t bytes) {
    FT_CALL(courier->runtime, copy, stream_of(courier), direction, to, from, bytes);
    courier->traffic.with_host += (double)bytes;
}

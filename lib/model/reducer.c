#include "model/reducer.h"

ft_reducer ft_reducer_create(const ft_runtime *runtime) {
    return (ft_reducer){runtime, runtime->backend->create_event(runtime->device),
                        runtime->backend->create_event(runtime->device)};
}

void ft_reducer_destroy(ft_reducer *reducer) {
    if (reducer->runtime != NULL) {
        FT_CALL(reducer->runtime, destroy_event, reducer->ready);
        FT_CALL(reducer->runtime, destroy_event, reducer->summed);
    }
    *reducer = (ft_reducer){0};
}

void ft_start_sum(const ft_reducer *reducer, const ft_all_reduce *sum) {
    if (reducer->runtime != NULL) {
        FT_CALL(reducer->runtime, record_event, FT_STREAM_COMPUTE, reducer->ready);
        FT_CALL(reducer->runtime, await_event, FT_STREAM_COLLECTIVE, reducer->ready);
        FT_CALL(reducer->runtime, all_reduce, sum);
    }
}

void ft_await_sums(const ft_reducer *reducer) {
    if (reducer->runtime != NULL) {
        FT_CALL(reducer->runtime, record_event, FT_STREAM_COLLECTIVE, reducer->summed);
        FT_CALL(reducer->runtime, await_event, FT_STREAM_COMPUTE, reducer->summed);
    }
}

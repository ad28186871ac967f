/* Moves values between ranks, and to and from the host, while the compute stream goes on.
 *
 *     compute    backward ... | backward ... | backward |         wait | norm, optimizer
 *     courier                 | bucket 1     | bucket 2 | bucket 3     |
 *
 * All errands run in order on one stream. A rank that is alone and offloads nothing has a zeroed
 * courier, for which following and waiting do nothing. */
#ifndef FT_MODEL_COURIER_H
#define FT_MODEL_COURIER_H

#include "device/runtime.h"
#include "model/parameters/sharding.h"

/* Bytes of parameters that one rank sends or receives. An all-reduce counts twice. */
typedef struct {
    double between_ranks, with_host;
} ft_traffic;

typedef struct {
    const ft_runtime *runtime;
    bool among_ranks;
    ft_event *computed, *delivered;
    ft_traffic traffic;
} ft_courier;

/* A failure is the device's. */
ft_courier ft_courier_create(const ft_runtime *runtime, const ft_spread *spread);
void ft_courier_destroy(ft_courier *courier);

/* Later errands start only after the work that has been queued so far. */
void ft_courier_follow(const ft_courier *courier);
/* Makes the compute stream wait for the errands that came before the latest mark. */
void ft_courier_mark(const ft_courier *courier);
void ft_courier_await_mark(const ft_courier *courier);
/* Likewise, for all of them. */
void ft_courier_await(const ft_courier *courier);

/* The errands. A rank that is alone skips the first three. */
void ft_courier_sum(ft_courier *courier, const ft_all_reduce *sum);
void ft_courier_reduce(ft_courier *courier, const ft_rooted *sum);
void ft_courier_broadcast(ft_courier *courier, const ft_rooted *message);
void ft_courier_copy(ft_courier *courier, ft_direction direction, void *to, const void *from,
                     size_t bytes);

#endif

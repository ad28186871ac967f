/* Sums over the ranks, in place and on the collective stream, while the compute stream goes on.
 *
 *     compute      backward ... | backward ... | backward |         wait | norm, optimizer
 *     collective                | bucket 1     | bucket 2 | bucket 3     |
 *
 * For a rank that is alone, which has a zeroed reducer, it all does nothing. */
#ifndef FT_MODEL_REDUCER_H
#define FT_MODEL_REDUCER_H

#include "device/runtime.h"

typedef struct {
    const ft_runtime *runtime;
    ft_event *ready, *summed;
} ft_reducer;

/* A failure is the device's. */
ft_reducer ft_reducer_create(const ft_runtime *runtime);
void ft_reducer_destroy(ft_reducer *reducer);

/* Of the values as the work queued so far leaves them. Nothing may touch them until the wait. */
void ft_start_sum(const ft_reducer *reducer, const ft_all_reduce *sum);
/* Makes the compute stream wait for all sums that have been started. */
void ft_await_sums(const ft_reducer *reducer);

#endif

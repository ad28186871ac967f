/* Layers that travel between ranks or from the host, for parameters.c. While one layer has its
 * turn, the gradients of the one before are sent off and what the next one needs is fetched:
 *
 *     compute     | turn k - 1           | turn k                   | turn k + 1           |
 *     transfers   | send k - 2, fetch k  | send k - 1, fetch k + 1  | send k, fetch k + 2  |
 *
 * A turn waits only for its own fetch. That comes after the sending of the turn before last, so
 * two slots for weights and two for gradients are enough.
 *
 * The owner of a layer adds to the gradient that it has so far, and the others start from zero.
 * Summing them on the owner therefore accumulates too. */
#ifndef FT_MODEL_PARAMETERS_STREAMING_H
#define FT_MODEL_PARAMETERS_STREAMING_H

#include "model/parameters/parameters.h"

/* In which weights are sent. */
ft_form ft_travelling_form(const ft_parameters *parameters);

ft_slots ft_take_slots(const ft_parameters *parameters, ft_use use, ft_form form);
/* Where a layer of so many bytes lies in that turn. */
char *ft_slot(ft_slots slots, int turn, size_t bytes);

/* Fetches for the first turn. */
void ft_start_streaming(ft_parameters *parameters);

/* Fills in the parts of the loan that travel. */
void ft_await_streamed_layer(ft_parameters *parameters, ft_needs needs, ft_loan *loan);
void ft_send_gradients(ft_parameters *parameters, const ft_loan *loan);

/* From FT_ALL_FP32 to FT_BF16_OPERANDS, on the compute stream. */
void ft_narrow_layer(const ft_parameters *parameters, const ft_layer *layer, ft_layer_values from,
                     ft_layer_values to);

#endif

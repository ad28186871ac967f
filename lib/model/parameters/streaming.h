/* Layers that travel, for parameters.c. While one stop of a route computes, the courier sends off
 * the gradients of the stop before and brings what the next one needs:
 *
 *     compute   | stop k - 1           | stop k               | stop k + 1           |
 *     courier   | send k - 2, fetch k  | send k - 1, fetch k+1| send k, fetch k + 2  |
 *
 * A stop waits only for its own fetch. That comes after the sending of the stop before last, so
 * two berths for weights and two for gradients are enough.
 *
 * The owner of a layer adds to the gradient that it has so far, and the others start from zero.
 * Summing them on the owner therefore accumulates too. */
#ifndef FT_MODEL_TRANSIT_H
#define FT_MODEL_TRANSIT_H

#include "model/parameters/parameters.h"

/* In which weights are sent. */
ft_form ft_travelling_form(const ft_parameters *parameters);

ft_berths ft_take_berths(const ft_parameters *parameters, ft_use use, ft_form form);

/* Fetches for the first stop. */
void ft_set_out(ft_parameters *parameters);

/* Fills in the parts of the loan that travel. */
void ft_arrive(ft_parameters *parameters, ft_needs needs, ft_loan *loan);
void ft_send_gradients(ft_parameters *parameters, const ft_loan *loan);

/* From FT_ALL_FP32 to FT_BF16_OPERANDS, on the compute stream. */
void ft_narrow_layer(const ft_parameters *parameters, const ft_layer *layer, ft_image from,
                     ft_image to);

#endif

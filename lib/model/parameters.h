/* The seam between the layers and their parameters. A layer asks for its weights before it uses
 * them and hands its gradients back afterwards; it never knows where either lives in between.
 *
 * Borrowing may take workspace, so give back in reverse order, like any other workspace. */
#ifndef FT_MODEL_PARAMETERS_H
#define FT_MODEL_PARAMETERS_H

#include "device/arena.h"
#include "model/layout.h"
#include "model/reducer.h"

typedef enum {
    FT_FP32,
    FT_BF16_STANDING, /* a bf16 copy of all weights, which the optimizer keeps fresh */
    FT_BF16_PER_USE,  /* each layer is converted when it is borrowed: slower, 2 bytes a weight less
                       */
} ft_precision;

/* A layer's weights, with the matrices in the working type; or its gradients, all fp32. */
typedef struct {
    float *fp32_part;
    ft_matrix matrices[FT_MATRIX_COUNT];
    void *workspace; /* what borrowing took, if anything */
} ft_layer_view;

typedef struct {
    const ft_layout *layout;
    ft_arena *arena;
    ft_precision precision;
    float *weights;
    void *standing_copy;
    ft_reducer reducer;
    size_t bucket_bytes; /* a bucket leaves once it has as many */

    /* During an update */
    float *gradients;
    bool last_pass;
    int *contributions;   /* [layers]: made so far in the last pass */
    int complete_layers;  /* always a prefix of the layout */
    int64_t bucket_begin; /* elements before this have left in a bucket */
} ft_parameters;

static inline ft_dtype ft_working_type(ft_precision precision) {
    return precision == FT_FP32 ? FT_F32 : FT_BF16;
}

/* The weights start as zeros. */
ft_status ft_parameters_create(ft_parameters *parameters, const ft_layout *layout, ft_arena *arena,
                               ft_precision precision, ft_error *error);
void ft_parameters_destroy(ft_parameters *parameters);

/* After `weights` were written by anything but the optimizer. */
void ft_parameters_refresh(ft_parameters *parameters);

ft_layer_view ft_borrow_weights(ft_parameters *parameters, const ft_layer *layer);
void ft_return_weights(ft_parameters *parameters, const ft_layer_view *weights);

/* Gradients exist only during an update, and start at zero. */
void ft_gradients_begin(ft_parameters *parameters);
void ft_gradients_end(ft_parameters *parameters);

/* To add to. In the update's last pass, handing back a layer's last contribution completes it,
 * and complete layers leave a bucket at a time. */
ft_layer_view ft_borrow_gradients(ft_parameters *parameters, const ft_layer *layer);
void ft_return_gradients(ft_parameters *parameters, const ft_layer *layer);

/* Completes the layers that are not: all of them, on a rank that had no examples. */
void ft_complete_gradients(ft_parameters *parameters);

#endif

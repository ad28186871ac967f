/* Copies values between the host and a model's stores, wherever those live, a piece of a tensor
 * at a time. So no rank ever holds more of a model than its share and one piece. */
#ifndef FT_MODEL_FILES_PIECE_COPIER_H
#define FT_MODEL_FILES_PIECE_COPIER_H

#include "device/staging.h"
#include "model/model.h"

typedef struct {
    ft_model *model;
    ft_staging *staging; /* with room for a piece */
    ft_activity activity;
    float *values; /* [FT_PIECE_ELEMENTS] */
} ft_piece_copier;

typedef struct {
    const ft_tensor *tensor;
    int64_t first, count; /* elements */
} ft_piece;

/* Steps through a tensor's `elements`, starting from {tensor}. False after the last piece. */
bool ft_next_piece(ft_piece *piece, int64_t elements);

/* Waits for the device and its transfers. Finish whatever the outcome, by passing that on. */
ft_status ft_copier_start(ft_piece_copier *copier, ft_model *model, ft_staging *staging,
                          ft_activity activity, ft_error *error);
ft_status ft_copier_finish(ft_piece_copier *copier, ft_status status, ft_error *error);

static inline bool ft_copier_is_rank_0(const ft_piece_copier *copier) {
    return copier->model->parameters.options.sharding.rank == 0;
}

/* Of the piece in `values`. */
bool ft_copier_is_finite(const ft_piece_copier *copier, const ft_piece *piece);

/* Writes `values` into the store, if this rank holds the piece there. */
ft_status ft_copier_put(ft_piece_copier *copier, const ft_store *store, const ft_piece *piece,
                        ft_error *error);

/* Reads the piece, which is fp32, into rank 0's `values`. All ranks call it, unless all hold it. */
ft_status ft_copier_get(ft_piece_copier *copier, const ft_store *store, const ft_piece *piece,
                        ft_error *error);

/* On all ranks: gives them the `values` of rank 0. */
ft_status ft_copier_share(ft_piece_copier *copier, const ft_piece *piece, ft_error *error);

#endif

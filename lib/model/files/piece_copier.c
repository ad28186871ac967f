#include "model/files/piece_copier.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

bool ft_next_piece(ft_piece *piece, int64_t elements) {
    piece->first += piece->count;
    piece->count = ft_min(FT_PIECE_ELEMENTS, elements - piece->first);
    return piece->count > 0;
}

/* Waiting for a collective uses the processor, which in saving and loading would pass for progress
 * and so outlast every deadline. */
static ft_status wait_for_ranks(ft_piece_copier *copier, ft_error *error) {
    ft_model *model = copier->model;
    FT_TRY(ft_group_report(model->group, FT_WAITING, error));
    FT_TRY(ft_staging_wait(copier->staging, error));
    return ft_group_report(model->group, copier->activity, error);
}

ft_status ft_copier_start(ft_piece_copier *copier, ft_model *model, ft_staging *staging,
                          ft_activity activity, ft_error *error) {
    *copier =
        (ft_piece_copier){model, staging, activity, malloc(FT_PIECE_ELEMENTS * sizeof(float))};
    return copier->values != NULL ? wait_for_ranks(copier, error) : FT_OUT_OF_MEMORY(error);
}

ft_status ft_copier_finish(ft_piece_copier *copier, ft_status status, ft_error *error) {
    free(copier->values);
    copier->values = NULL;
    return status == FT_OK ? ft_staging_wait(copier->staging, error) : status;
}

bool ft_copier_is_finite(const ft_piece_copier *copier, const ft_piece *piece) {
    const int64_t whole = piece->count / 8 * 8; /* a loop that compilers vectorise even at -O2 */
    int flaws = 0;
    for (int64_t i = 0; i < whole; i++) {
        flaws |= !isfinite(copier->values[i]);
    }
    for (int64_t i = whole; i < piece->count; i++) {
        flaws |= !isfinite(copier->values[i]);
    }
    return flaws == 0;
}

static size_t fp32_bytes(const ft_piece *piece) {
    return (size_t)piece->count * sizeof(float);
}

/* NULL unless this rank holds it. */
static char *address_of(const ft_store *store, const ft_piece *piece) {
    const ft_tensor *tensor = piece->tensor;
    if (!ft_store_exists(store) || !ft_holds(store, &store->layout->layers[tensor->layer])) {
        return NULL;
    }
    char *start = ft_tensor_in(ft_values_in(store, &store->layout->layers[tensor->layer]),
                               store->layout, tensor);
    return start + (size_t)piece->first * ft_dtype_bytes(ft_form_type(tensor, store->form));
}

static bool is_within_reach(const ft_store *store) {
    return store->location.on_host || store->arena->runtime->info.traits.is_host;
}

/* To nearest even, as the backends do. */
static void narrow(uint16_t *to, const float *values, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits = 0;
        memcpy(&bits, &values[i], sizeof bits);
        to[i] = isnan(values[i]) ? 0x7fff : (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    }
}

static ft_status upload(ft_piece_copier *copier, void *to, ft_dtype type, int64_t count,
                        bool is_direct, ft_error *error) {
    const size_t bytes = (size_t)count * ft_dtype_bytes(type);
    void *space = to;
    if (!is_direct) {
        FT_TRY(ft_staging_take(copier->staging, bytes, &space, error));
    }
    if (type == FT_BF16) {
        narrow(space, copier->values, count);
    } else {
        memcpy(space, copier->values, bytes);
    }
    if (!is_direct) {
        FT_CALL(copier->staging->runtime, copy, FT_STREAM_COMPUTE, FT_HOST_TO_DEVICE, to, space,
                bytes);
    }
    return FT_OK;
}

static ft_status download(ft_piece_copier *copier, const void *from, const ft_piece *piece,
                          bool is_direct, ft_error *error) {
    void *copy = NULL;
    if (!is_direct) {
        FT_TRY(ft_staging_download(copier->staging, from, fp32_bytes(piece), &copy, error));
    }
    memcpy(copier->values, is_direct ? from : copy, fp32_bytes(piece));
    return FT_OK;
}

ft_status ft_copier_put(ft_piece_copier *copier, const ft_store *store, const ft_piece *piece,
                        ft_error *error) {
    char *to = address_of(store, piece);
    return to == NULL ? FT_OK
                      : upload(copier, to, ft_form_type(piece->tensor, store->form), piece->count,
                               is_within_reach(store), error);
}

/* Every rank then has the root's `shared_piece`. */
static ft_status broadcast_piece(ft_piece_copier *copier, const ft_piece *piece, int root,
                                 ft_error *error) {
    ft_model *model = copier->model;
    FT_TRY(ft_group_report(model->group, FT_WAITING, error)); /* some backends wait in queueing */
    ft_transfers_follow_compute(&model->transfers);
    ft_transfers_broadcast(&model->transfers,
                           &(ft_rooted){model->shared_piece, fp32_bytes(piece), root});
    ft_transfers_await(&model->transfers);
    return wait_for_ranks(copier, error);
}

ft_status ft_copier_get(ft_piece_copier *copier, const ft_store *store, const ft_piece *piece,
                        ft_error *error) {
    const int owner =
        store->location.owners != NULL ? store->location.owners[piece->tensor->layer] : 0;
    const char *from = address_of(store, piece);
    if (owner == 0) {
        return ft_copier_is_rank_0(copier)
                   ? download(copier, from, piece, is_within_reach(store), error)
                   : FT_OK;
    }
    if (from != NULL) {
        FT_CALL(copier->staging->runtime, copy, FT_STREAM_COMPUTE,
                store->location.on_host ? FT_HOST_TO_DEVICE : FT_DEVICE_TO_DEVICE,
                copier->model->shared_piece, from, fp32_bytes(piece));
    }
    FT_TRY(broadcast_piece(copier, piece, owner, error));
    return ft_copier_is_rank_0(copier)
               ? download(copier, copier->model->shared_piece, piece, false, error)
               : FT_OK;
}

ft_status ft_copier_share(ft_piece_copier *copier, const ft_piece *piece, ft_error *error) {
    float *shared_piece = copier->model->shared_piece;
    if (shared_piece == NULL) {
        return FT_OK;
    }
    if (ft_copier_is_rank_0(copier)) {
        FT_TRY(upload(copier, shared_piece, FT_F32, piece->count, false, error));
    }
    FT_TRY(broadcast_piece(copier, piece, 0, error));
    return download(copier, shared_piece, piece, false, error);
}

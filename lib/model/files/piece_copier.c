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
static ft_status wait_for_ranks(ft_porter *porter, ft_error *error) {
    ft_model *model = porter->model;
    FT_TRY(ft_group_report(model->group, FT_WAITING, error));
    FT_TRY(ft_staging_wait(porter->staging, error));
    return ft_group_report(model->group, porter->activity, error);
}

ft_status ft_porter_start(ft_porter *porter, ft_model *model, ft_staging *staging,
                          ft_activity activity, ft_error *error) {
    *porter = (ft_porter){model, staging, activity, malloc(FT_PIECE_ELEMENTS * sizeof(float))};
    return porter->values != NULL ? wait_for_ranks(porter, error) : FT_OUT_OF_MEMORY(error);
}

ft_status ft_porter_finish(ft_porter *porter, ft_status status, ft_error *error) {
    free(porter->values);
    porter->values = NULL;
    return status == FT_OK ? ft_staging_wait(porter->staging, error) : status;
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
    char *start = ft_tensor_in(ft_image_in(store, &store->layout->layers[tensor->layer]),
                               store->layout, tensor);
    return start + (size_t)piece->first * ft_dtype_bytes(ft_form_type(tensor, store->form));
}

static bool is_within_reach(const ft_store *store) {
    return store->home.on_host || store->arena->runtime->info.traits.is_host;
}

/* To nearest even, as the backends do. */
static void narrow(uint16_t *to, const float *values, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits = 0;
        memcpy(&bits, &values[i], sizeof bits);
        to[i] = isnan(values[i]) ? 0x7fff : (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    }
}

static ft_status upload(ft_porter *porter, void *to, ft_dtype type, int64_t count, bool is_direct,
                        ft_error *error) {
    const size_t bytes = (size_t)count * ft_dtype_bytes(type);
    void *space = to;
    if (!is_direct) {
        FT_TRY(ft_staging_take(porter->staging, bytes, &space, error));
    }
    if (type == FT_BF16) {
        narrow(space, porter->values, count);
    } else {
        memcpy(space, porter->values, bytes);
    }
    if (!is_direct) {
        FT_CALL(porter->staging->runtime, copy, FT_STREAM_COMPUTE, FT_HOST_TO_DEVICE, to, space,
                bytes);
    }
    return FT_OK;
}

static ft_status download(ft_porter *porter, const void *from, const ft_piece *piece,
                          bool is_direct, ft_error *error) {
    void *copy = NULL;
    if (!is_direct) {
        FT_TRY(ft_staging_download(porter->staging, from, fp32_bytes(piece), &copy, error));
    }
    memcpy(porter->values, is_direct ? from : copy, fp32_bytes(piece));
    return FT_OK;
}

ft_status ft_porter_put(ft_porter *porter, const ft_store *store, const ft_piece *piece,
                        ft_error *error) {
    char *to = address_of(store, piece);
    return to == NULL ? FT_OK
                      : upload(porter, to, ft_form_type(piece->tensor, store->form), piece->count,
                               is_within_reach(store), error);
}

/* Every rank then has the root's ferry. */
static ft_status sail(ft_porter *porter, const ft_piece *piece, int root, ft_error *error) {
    ft_model *model = porter->model;
    FT_TRY(ft_group_report(model->group, FT_WAITING, error)); /* some backends wait in queueing */
    ft_courier_follow(&model->courier);
    ft_courier_broadcast(&model->courier, &(ft_rooted){model->ferry, fp32_bytes(piece), root});
    ft_courier_await(&model->courier);
    return wait_for_ranks(porter, error);
}

ft_status ft_porter_get(ft_porter *porter, const ft_store *store, const ft_piece *piece,
                        ft_error *error) {
    const int owner = store->home.owners != NULL ? store->home.owners[piece->tensor->layer] : 0;
    const char *from = address_of(store, piece);
    if (owner == 0) {
        return ft_porter_leads(porter)
                   ? download(porter, from, piece, is_within_reach(store), error)
                   : FT_OK;
    }
    if (from != NULL) {
        FT_CALL(porter->staging->runtime, copy, FT_STREAM_COMPUTE,
                store->home.on_host ? FT_HOST_TO_DEVICE : FT_DEVICE_TO_DEVICE, porter->model->ferry,
                from, fp32_bytes(piece));
    }
    FT_TRY(sail(porter, piece, owner, error));
    return ft_porter_leads(porter) ? download(porter, porter->model->ferry, piece, false, error)
                                   : FT_OK;
}

ft_status ft_porter_share(ft_porter *porter, const ft_piece *piece, ft_error *error) {
    float *ferry = porter->model->ferry;
    if (ferry == NULL) {
        return FT_OK;
    }
    if (ft_porter_leads(porter)) {
        FT_TRY(upload(porter, ferry, FT_F32, piece->count, false, error));
    }
    FT_TRY(sail(porter, piece, 0, error));
    return download(porter, ferry, piece, false, error);
}

#include "model/files/import.h"

#include "base/hash.h"
#include "model/files/piece_copier.h"

static ft_status put_weights(ft_porter *porter, const ft_parameters *parameters,
                             const ft_piece *piece, ft_error *error) {
    ft_model *model = porter->model;
    FT_TRY(ft_porter_put(porter, &parameters->masters, piece, error));
    FT_TRY(ft_porter_put(porter, &parameters->standing, piece, error));
    return parameters == ft_trained_parameters(model)
               ? ft_porter_put(porter, &model->optimizer.average, piece, error)
               : FT_OK;
}

/* Every rank reads all of the files, so that their fingerprints can be compared. */
static ft_status load_tensor(ft_porter *porter, const ft_tensor *tensor, ft_error *error) {
    ft_model *model = porter->model;
    const bool is_compared = model->courier.among_ranks && model->origin.weights != NULL;
    if (!is_compared &&
        !ft_holds(ft_working_store(&model->parameters), &model->layout->layers[tensor->layer])) {
        return FT_OK;
    }
    for (ft_piece piece = {.tensor = tensor}; ft_next_piece(&piece, ft_tensor_elements(tensor));) {
        FT_TRY(ft_origin_read(&model->origin, model->layout, tensor, piece.first, piece.count,
                              porter->values, error));
        if (is_compared) {
            model->fingerprint =
                ft_hash(model->fingerprint, porter->values, (size_t)piece.count * sizeof(float));
        }
        FT_TRY(put_weights(porter, &model->parameters, &piece, error));
    }
    return FT_OK;
}

static ft_status draw_adapter(ft_porter *porter, const ft_tensor *tensor, ft_error *error) {
    ft_model *model = porter->model;
    for (ft_piece piece = {.tensor = tensor}; ft_next_piece(&piece, ft_tensor_elements(tensor));) {
        ft_origin_draw_adapter(&model->origin, tensor, piece.first, piece.count, porter->values);
        FT_TRY(put_weights(porter, &model->adapters, &piece, error));
    }
    return FT_OK;
}

static ft_status load_all(ft_porter *porter, ft_error *error) {
    const ft_model *model = porter->model;
    const ft_layout *layout = model->layout;
    for (int i = 0; i < layout->tensor_count; i++) {
        FT_TRY(load_tensor(porter, &layout->tensors[i], error));
    }
    for (int i = 0; layout->adapters != NULL && i < layout->adapters->tensor_count; i++) {
        FT_TRY(draw_adapter(porter, &layout->adapters->tensors[i], error));
    }
    for (int side = 0; side < FT_SIDES; side++) {
        const size_t bytes = ft_positions_bytes(model->positions[side]);
        void *words = NULL;
        FT_TRY(ft_staging_take(porter->staging, bytes, &words, error));
        ft_positions_pack(&layout->architecture, side == FT_SOURCE, model->positions[side], words);
        FT_CALL(porter->staging->runtime, copy, FT_STREAM_COMPUTE, FT_HOST_TO_DEVICE,
                model->position_words[side], words, bytes);
    }
    return FT_OK;
}

ft_status ft_model_load(ft_model *model, ft_staging *staging, const ft_origin *origin,
                        ft_error *error) {
    model->origin = *origin;
    ft_porter porter;
    const ft_status status = ft_porter_start(&porter, model, staging, FT_PREPARING, error);
    return ft_porter_finish(&porter, status == FT_OK ? load_all(&porter, error) : status, error);
}

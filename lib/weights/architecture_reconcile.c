#include "weights/config_file.h"

const ft_stored_tensor *ft_find_embedding(const ft_weights *weights) {
    static const char *const names[] = {"shared.weight", "encoder.embed_tokens.weight",
                                        "decoder.embed_tokens.weight"};
    const ft_stored_tensor *tensor = NULL;
    for (size_t i = 0; i < FT_COUNT(names) && tensor == NULL; i++) {
        tensor = ft_weights_find(weights, names[i]);
    }
    return tensor;
}

/* Of two tensors of one shape. A head of its own differs within the first chunk. */
static ft_status tensors_differ(const ft_weights *weights, const ft_stored_tensor *left,
                                const ft_stored_tensor *right, bool *differ, ft_error *error) {
    enum { CHUNK = 4096 };
    float left_values[CHUNK], right_values[CHUNK];
    *differ = false;
    for (int64_t first = 0; first < left->elements && !*differ; first += CHUNK) {
        const int64_t count = left->elements - first < CHUNK ? left->elements - first : CHUNK;
        FT_TRY(ft_weights_read(weights, left, first, count, left_values, error));
        FT_TRY(ft_weights_read(weights, right, first, count, right_values, error));
        for (int64_t i = 0; i < count; i++) {
            *differ |= left_values[i] != right_values[i];
        }
    }
    return FT_OK;
}

/* Layers beyond the config's count would otherwise be dropped without a word. */
static ft_status check_stack(const ft_weights *weights, const char *stack, int layers,
                             ft_error *error) {
    char name[96];
    snprintf(name, sizeof name, "%s.final_layer_norm.weight", stack);
    if (ft_weights_find(weights, name) == NULL) {
        return FT_FAIL(error, FT_BAD_INPUT,
                       "the weights in %s have no %s (%s is missing); use a whole T5 model, saved "
                       "from T5ForConditionalGeneration",
                       ft_weights_folder(weights), stack, name);
    }
    snprintf(name, sizeof name, "%s.block.%d.layer.0.layer_norm.weight", stack, layers);
    if (ft_weights_find(weights, name) != NULL) {
        return FT_FAIL(error, FT_BAD_INPUT,
                       "the weights in %s have more %s layers than the config's %d; use the "
                       "config.json that was saved with them",
                       ft_weights_folder(weights), stack, layers);
    }
    return FT_OK;
}

ft_status ft_architecture_reconcile(ft_architecture *architecture, const ft_weights *weights,
                                    ft_error *error) {
    FT_TRY(check_stack(weights, "encoder", architecture->encoder_layers, error));
    FT_TRY(check_stack(weights, "decoder", architecture->decoder_layers, error));

    const ft_stored_tensor *embedding = ft_find_embedding(weights);
    const int64_t rows = embedding != NULL ? embedding->shape.sizes[0] : 0;
    if (rows > 0 && rows <= FT_MAX_VOCABULARY) {
        architecture->vocab_size = (int)rows;
    }
    const ft_shape shape = {2, {architecture->vocab_size, architecture->d_model}};
    FT_TRY(ft_weights_require(weights, embedding != NULL ? embedding->name : "shared.weight", shape,
                              &embedding, error));
    FT_TRY(ft_architecture_check_ids(architecture, error));

    architecture->separate_head = false;
    const ft_stored_tensor *head = ft_weights_find(weights, "lm_head.weight");
    if (head == NULL && !architecture->head_required) {
        return FT_OK;
    }
    FT_TRY(ft_weights_require(weights, "lm_head.weight", shape, &head, error));
    return tensors_differ(weights, embedding, head, &architecture->separate_head, error);
}

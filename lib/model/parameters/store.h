/* One kind of value for every parameter, such as its weight or its gradient: the layers of it that
 * this rank holds, end to end in one block. The block is as large as the largest rank's share, so
 * that one plan is exact for all ranks. */
#ifndef FT_MODEL_PARAMETERS_STORE_H
#define FT_MODEL_PARAMETERS_STORE_H

#include "device/arena.h"
#include "model/layout.h"

/* What a layer looks like in memory. */
typedef enum {
    FT_ALL_FP32,      /* as in the layout */
    FT_BF16_OPERANDS, /* its norm weight or bias table in fp32, and then its matrices in bf16 */
    FT_FP32_PER_ROW,  /* of each tensor; a vector has none */
    FT_FP32_PER_COLUMN,
} ft_form;

size_t ft_layer_bytes(const ft_layout *layout, const ft_layer *layer, ft_form form);
size_t ft_largest_layer_bytes(const ft_layout *layout, ft_form form);

int64_t ft_form_elements(const ft_tensor *tensor, ft_form form);
ft_dtype ft_form_type(const ft_tensor *tensor, ft_form form);

/* A layer's values, somewhere. */
typedef struct {
    char *data; /* NULL: there are none */
    ft_form form;
} ft_layer_values;

void *ft_tensor_in(ft_layer_values values, const ft_layout *layout, const ft_tensor *tensor);
/* For the first two forms. A vector is one row. */
ft_matrix ft_matrix_in(ft_layer_values values, const ft_layout *layout, const ft_tensor *tensor);

typedef struct {
    const int *owners; /* by layer; NULL if every rank holds all */
    int rank;
    bool on_host;
} ft_location;

/* A zeroed store does not exist. */
typedef struct {
    const ft_layout *layout;
    ft_arena *arena;
    ft_form form;
    ft_location location;
    size_t *offsets; /* by layer, in its owner's block */
    size_t bytes;
    char *block;
} ft_store;

/* A store on the host gets its block at once, as zeros. One on the device has none yet. */
ft_status ft_store_create(ft_store *store, const ft_layout *layout, ft_arena *arena, ft_form form,
                          ft_location location, ft_error *error);
void ft_store_destroy(ft_store *store);

/* Takes the block of a store on the device, as zeros; does nothing to any other. */
void ft_store_take(ft_store *store, ft_use use);

static inline bool ft_store_exists(const ft_store *store) {
    return store->layout != NULL;
}

static inline bool ft_holds(const ft_store *store, const ft_layer *layer) {
    return ft_store_exists(store) && (store->location.owners == NULL ||
                                      store->location.owners[layer->index] == store->location.rank);
}

/* Without data unless this rank holds the layer. */
static inline ft_layer_values ft_values_in(const ft_store *store, const ft_layer *layer) {
    return (ft_layer_values){
        ft_holds(store, layer) ? store->block + store->offsets[layer->index] : NULL, store->form};
}

#endif

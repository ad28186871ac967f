#include "model/parameters/relay.h"

#include "model/parameters/streaming.h"

typedef struct {
    ft_parameters *parameters;
    const ft_relayed_store *stores;
    int count;
    ft_slots slots[FT_MOST_RELAYED_STORES];
} relay;

/* The first from `index` on, or NULL. */
static const ft_layer *own_layer_from(const ft_parameters *parameters, int index) {
    const ft_layout *layout = parameters->layout;
    while (index < layout->layer_count &&
           !ft_holds(&parameters->gradients, &layout->layers[index])) {
        index++;
    }
    return index < layout->layer_count ? &layout->layers[index] : NULL;
}

static size_t bytes_of(const ft_store *store, const ft_layer *layer) {
    return ft_store_exists(store) ? ft_layer_bytes(store->layout, layer, store->form) : 0;
}

static ft_layer_values on_device(const relay *self, int index, const ft_layer *layer, int turn) {
    const ft_store *store = self->stores[index].store;
    const size_t bytes = bytes_of(store, layer);
    return (ft_layer_values){bytes > 0 ? ft_slot(self->slots[index], turn, bytes) : NULL,
                             store->form};
}

static void fetch(const relay *self, const ft_layer *layer, int turn) {
    ft_transfers *transfers = self->parameters->transfers;
    ft_transfers_follow_compute(transfers);
    for (int i = 0; i < self->count; i++) {
        const ft_store *store = self->stores[i].store;
        char *slot = on_device(self, i, layer, turn).data;
        if (self->stores[i].is_read && slot != NULL) {
            ft_transfers_copy(transfers, FT_HOST_TO_DEVICE, slot, ft_values_in(store, layer).data,
                              bytes_of(store, layer));
        }
    }
    ft_transfers_mark(transfers);
}

static void work_and_return(const relay *self, const ft_layer *layer, int turn, ft_layer_work *work,
                            void *context) {
    ft_layer_values values[FT_MOST_RELAYED_STORES];
    for (int i = 0; i < self->count; i++) {
        values[i] = on_device(self, i, layer, turn);
    }
    work(context, layer, values);
    for (int i = 0; i < self->count; i++) {
        const ft_store *store = self->stores[i].store;
        if (self->stores[i].is_written && values[i].data != NULL) {
            ft_transfers_return(self->parameters->transfers, ft_values_in(store, layer).data,
                                values[i].data, bytes_of(store, layer));
        }
    }
}

/* Returns the first workspace that it has taken, or NULL. */
static void *find_slots(relay *self) {
    void *first = NULL;
    for (int i = 0; i < self->count; i++) {
        const ft_store *store = self->stores[i].store;
        if (store == &self->parameters->gradients) {
            self->slots[i] = self->parameters->gradient_slots;
        } else if (ft_store_exists(store)) {
            self->slots[i] = ft_take_slots(self->parameters, FT_WORKSPACE, store->form);
            first = first != NULL ? first : self->slots[i].block;
        }
    }
    return first;
}

void ft_relay_layers(ft_parameters *parameters, const ft_relayed_store *stores, int count,
                     ft_layer_work *work, void *context) {
    FT_ASSERT(count <= FT_MOST_RELAYED_STORES);
    const ft_layout *layout = parameters->layout;
    relay self = {.parameters = parameters, .stores = stores, .count = count};
    void *workspace = find_slots(&self);
    const ft_layer *layer = own_layer_from(parameters, 0);
    bool is_fetched = false;
    for (int turn = 0; layer != NULL; turn++) {
        if (!is_fetched) {
            fetch(&self, layer, turn);
        }
        ft_transfers_await_mark(parameters->transfers);
        /* A rank may own both tables and nothing else, and the slots do not hold both. */
        const ft_layer *next = own_layer_from(parameters, layer->index + 1);
        is_fetched = next != NULL && !(ft_is_table(layout, layer) && ft_is_table(layout, next));
        if (is_fetched) {
            fetch(&self, next, turn + 1);
        }
        work_and_return(&self, layer, turn, work, context);
        layer = next;
    }
    if (workspace != NULL) {
        ft_arena_release(parameters->arena, workspace);
    }
}

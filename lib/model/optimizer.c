#include "model/optimizer.h"

#include <stdlib.h>

ft_status ft_optimizer_create(ft_optimizer *optimizer, ft_optimizer_kind kind, bool averages,
                              const ft_parameters *parameters, ft_error *error) {
    const ft_layout *layout = parameters->layout;
    const ft_location location = parameters->gradients.location;
    *optimizer = (ft_optimizer){.kind = kind};
    if (kind == FT_NO_OPTIMIZER) {
        return FT_OK;
    }
    optimizer->tensors = calloc((size_t)layout->tensor_count, sizeof *optimizer->tensors);
    if (optimizer->tensors == NULL) {
        return FT_OUT_OF_MEMORY(error);
    }
    static const ft_form factors[] = {FT_FP32_PER_ROW, FT_FP32_PER_COLUMN};
    for (int part = 0; part < 2; part++) {
        FT_TRY(ft_store_create(&optimizer->state[part], layout, parameters->arena,
                               kind == FT_ADAMW ? FT_ALL_FP32 : factors[part], location, error));
        ft_store_take(&optimizer->state[part], FT_OPTIMIZER_STATE);
    }
    if (averages) {
        FT_TRY(ft_store_create(&optimizer->average, layout, parameters->arena, FT_ALL_FP32,
                               location, error));
        ft_store_take(&optimizer->average, FT_OPTIMIZER_STATE);
    }
    return FT_OK;
}

void ft_optimizer_destroy(ft_optimizer *optimizer) {
    ft_store_destroy(&optimizer->state[0]);
    ft_store_destroy(&optimizer->state[1]);
    ft_store_destroy(&optimizer->average);
    free(optimizer->tensors);
    *optimizer = (ft_optimizer){0};
}

/* What an update writes. It reads all of them too, but for the standing copy. */
enum { MASTERS, FIRST_STATE, SECOND_STATE, AVERAGE, STANDING, STORE_COUNT };

typedef struct {
    ft_optimizer *optimizer;
    ft_parameters *parameters;
    const ft_optimizer_step *step;
    const ft_store *stores[STORE_COUNT];
    ft_layer_values values[STORE_COUNT]; /* on the device, of the layer in hand */
    int listed;                          /* tensors */
} updater;

static void list_tensors(updater *self, const ft_layer *layer) {
    const ft_layout *layout = self->parameters->layout;
    const ft_layer_values gradients = ft_gradients_on_device(self->parameters, layer);
    for (int i = layer->first_tensor; i < layer->end_tensor; i++) {
        const ft_tensor *tensor = &layout->tensors[i];
        self->optimizer->tensors[self->listed++] = (ft_trained_tensor){
            .rows = tensor->rows,
            .columns = tensor->columns,
            .weights = ft_tensor_in(self->values[MASTERS], layout, tensor),
            .working_copy =
                tensor->is_operand ? ft_tensor_in(self->values[STANDING], layout, tensor) : NULL,
            .gradient = ft_tensor_in(gradients, layout, tensor),
            .state = {ft_tensor_in(self->values[FIRST_STATE], layout, tensor),
                      ft_tensor_in(self->values[SECOND_STATE], layout, tensor)},
            .weight_decay = tensor->decays ? (float)self->step->weight_decay : 0,
        };
    }
}

static void update_listed(updater *self) {
    const ft_runtime *runtime = self->parameters->arena->runtime;
    const ft_update update = {
        .tensors = self->optimizer->tensors,
        .count = self->listed,
        .step = self->step->step,
        .gradient_scale = self->step->gradient_scale,
        .learning_rate = self->step->learning_rate,
        .beta1 = self->step->beta1,
        .beta2 = self->step->beta2,
        .epsilon = self->step->epsilon,
    };
    if (self->listed > 0 && self->optimizer->kind == FT_ADAMW) {
        FT_CALL(runtime, adamw, &update);
    } else if (self->listed > 0) {
        FT_CALL(runtime, adafactor, &update);
    }
    self->listed = 0;
}

/* What the optimizers' kernels leave undone: the standing copy's fp32 part, and the average. */
static void follow_masters(const updater *self, const ft_layer *layer) {
    const ft_runtime *runtime = self->parameters->arena->runtime;
    const ft_layout *layout = self->parameters->layout;
    const ft_layer_values *values = self->values;
    if (values[STANDING].data != NULL && layer->operands > layer->begin) {
        FT_CALL(runtime, copy, FT_STREAM_COMPUTE, FT_DEVICE_TO_DEVICE, values[STANDING].data,
                values[MASTERS].data, (size_t)(layer->operands - layer->begin) * sizeof(float));
    }
    for (int i = layer->first_tensor; i < layer->end_tensor && values[AVERAGE].data != NULL; i++) {
        FT_CALL(runtime, blend,
                &(ft_blend){.input = ft_matrix_in(values[MASTERS], layout, &layout->tensors[i]),
                            .output = ft_matrix_in(values[AVERAGE], layout, &layout->tensors[i]),
                            .input_weight = (float)(1 - self->step->average_decay),
                            .output_weight = (float)self->step->average_decay});
    }
}

/* ---- On the device: all tensors at once ---------------------------------------------------- */

static void for_own_layers(updater *self, void (*apply)(updater *, const ft_layer *)) {
    const ft_layout *layout = self->parameters->layout;
    for (int i = 0; i < layout->layer_count; i++) {
        if (ft_holds(&self->parameters->gradients, &layout->layers[i])) {
            apply(self, &layout->layers[i]);
        }
    }
}

static void find_values(updater *self, const ft_layer *layer) {
    for (int i = 0; i < STORE_COUNT; i++) {
        self->values[i] = ft_values_in(self->stores[i], layer);
    }
}

static void list_in_place(updater *self, const ft_layer *layer) {
    find_values(self, layer);
    list_tensors(self, layer);
}

static void follow_in_place(updater *self, const ft_layer *layer) {
    find_values(self, layer);
    follow_masters(self, layer);
}

static void publish_weights(ft_parameters *parameters) {
    const ft_layout *layout = parameters->layout;
    ft_transfers_follow_compute(parameters->transfers);
    for (int i = 0; i < layout->layer_count; i++) {
        const ft_layer_values values =
            ft_values_in(ft_working_store(parameters), &layout->layers[i]);
        ft_transfers_broadcast(parameters->transfers,
                               &(ft_rooted){values.data,
                                            ft_layer_bytes(layout, &layout->layers[i], values.form),
                                            parameters->owners[i]});
    }
    ft_transfers_await(parameters->transfers);
}

/* ---- From the host: a layer at a time ------------------------------------------------------ */

static void copy_values(const updater *self, const ft_layer *layer, ft_direction direction) {
    ft_parameters *parameters = self->parameters;
    const bool upward = direction == FT_HOST_TO_DEVICE;
    ft_transfers_follow_compute(parameters->transfers);
    for (int i = 0; i < (upward ? STANDING : STORE_COUNT); i++) {
        const ft_layer_values stored = ft_values_in(self->stores[i], layer);
        char *copy = self->values[i].data;
        if (stored.data != NULL) {
            ft_transfers_copy(parameters->transfers, direction, upward ? copy : stored.data,
                              upward ? stored.data : copy,
                              ft_layer_bytes(parameters->layout, layer, stored.form));
        }
    }
    ft_transfers_await(parameters->transfers);
}

/* Not overlapped: the kernels move each byte far faster than the bus does. */
static void update_through_device(updater *self, const ft_layer *layer) {
    copy_values(self, layer, FT_HOST_TO_DEVICE);
    list_tensors(self, layer);
    update_listed(self);
    follow_masters(self, layer);
    copy_values(self, layer, FT_DEVICE_TO_HOST);
}

static void update_from_host(updater *self) {
    ft_arena *arena = self->parameters->arena;
    for (int i = 0; i < STORE_COUNT; i++) {
        const ft_store *store = self->stores[i];
        if (ft_store_exists(store)) {
            const size_t bytes = ft_largest_layer_bytes(store->layout, store->form);
            self->values[i] =
                (ft_layer_values){ft_arena_take(arena, FT_WORKSPACE, bytes), store->form};
        }
    }
    for_own_layers(self, update_through_device);
    ft_arena_release(arena, self->values[MASTERS].data);
}

void ft_optimizer_apply(ft_optimizer *optimizer, ft_parameters *parameters,
                        const ft_optimizer_step *step) {
    updater self = {optimizer, parameters, step,
                    .stores = {&parameters->masters, &optimizer->state[0], &optimizer->state[1],
                               &optimizer->average, &parameters->standing}};
    if (parameters->options.sharding.offload) {
        update_from_host(&self);
        return;
    }
    for_own_layers(&self, list_in_place);
    update_listed(&self);
    for_own_layers(&self, follow_in_place);
    if (parameters->options.sharding.shard == FT_SHARD_GRADIENTS) {
        publish_weights(parameters);
    }
}

#include "model/t5/borrowed_layer.h"

#include "model/t5/linear.h"

/* Above the sites of ft_dropout_at, with room for every tensor below 2^16. */
enum { FIRST_ADAPTER_SITE = 1 << 14 };
_Static_assert(2 * (FT_MAX_SUBLAYERS + FT_SIDES) < FIRST_ADAPTER_SITE, "dropout sites collide");

static ft_layer_view view_of(const ft_layout *layout, const ft_layer *layer, ft_image image) {
    ft_layer_view view = {0};
    for (int i = layer->first_tensor; i < layer->end_tensor && image.data != NULL; i++) {
        const ft_tensor *tensor = &layout->tensors[i];
        if (!tensor->is_operand) {
            view.fp32_part = ft_tensor_in(image, layout, tensor);
        } else if (view.matrices[tensor->role].data == NULL) {
            view.matrices[tensor->role] = ft_matrix_in(image, layout, tensor);
            view.matrices[tensor->role].rows = layer->matrices[tensor->role].rows;
        }
    }
    return view;
}

ft_visit ft_begin_visit(const ft_pass *pass, ft_side side, const ft_layer *layer, ft_needs needs) {
    ft_model *model = pass->model;
    ft_visit visit = {pass, side, .loan = ft_borrow(&model->parameters, layer, needs)};
    visit.weights = view_of(model->layout, layer, visit.loan.weights);
    visit.gradients = view_of(model->layout, layer, visit.loan.gradients);
    if (layer->adapters != NULL) {
        visit.adapter_loan = ft_borrow(&model->adapters, layer->adapters, needs);
    }
    return visit;
}

void ft_end_visit(const ft_visit *visit) {
    if (visit->adapter_loan.layer != NULL) {
        ft_give_back(&visit->pass->model->adapters, &visit->adapter_loan);
    }
    ft_give_back(&visit->pass->model->parameters, &visit->loan);
}

/* ---- Adapters ------------------------------------------------------------------------------ */

/* One that adds scale * dropout(x) A^T B^T to some columns of a projection. Its thin products are
 * cheap, so the backward pass makes them again and nothing is kept. */
typedef struct {
    const ft_pass *pass;
    ft_matrix a, b, a_gradient, b_gradient;
    float scale;
    ft_dropout dropout;
} adapter;

/* `y` is the adapter's columns of the output or of its gradient. */
typedef void adapter_step(const adapter *self, ft_matrix x, ft_matrix y);

static adapter adapter_of(const ft_visit *visit, int index) {
    const ft_pass *pass = visit->pass;
    const ft_layout *layout = pass->model->layout;
    const ft_tensor *tensor = &layout->tensors[index];
    const ft_loan *loan = &visit->adapter_loan;
    const ft_side side = tensor->role == FT_MEMORY_MATRIX ? FT_SOURCE : visit->side;
    return (adapter){
        .pass = pass,
        .a = ft_matrix_in(loan->weights, layout->adapters, tensor->adapter),
        .b = ft_matrix_in(loan->weights, layout->adapters, tensor->adapter + 1),
        .a_gradient = ft_matrix_in(loan->gradients, layout->adapters, tensor->adapter),
        .b_gradient = ft_matrix_in(loan->gradients, layout->adapters, tensor->adapter + 1),
        .scale = (float)(layout->lora.alpha / layout->lora.rank),
        .dropout = {pass->inputs.sides[side].row_seeds, FIRST_ADAPTER_SITE + (uint32_t)index,
                    pass->training != NULL ? ft_dropout_threshold(layout->lora.dropout) : 0},
    };
}

static void for_adapters(const ft_visit *visit, ft_matrix_role role, adapter_step *step,
                         ft_matrix x, ft_matrix y) {
    const ft_layer *layer = visit->loan.layer;
    for (int i = layer->first_tensor; i < layer->end_tensor; i++) {
        const ft_tensor *tensor = &visit->pass->model->layout->tensors[i];
        if (tensor->adapter != NULL && tensor->role == role) {
            const adapter self = adapter_of(visit, i);
            const int64_t first = (tensor->offset - layer->matrices[role].offset) / tensor->columns;
            step(&self, x, ft_matrix_columns(y, first, tensor->rows));
        }
    }
}

static ft_matrix thin_temporary(const adapter *self, int64_t rows) {
    return ft_temporary(self->pass, self->pass->type, rows, self->a.rows);
}

/* x itself, or a temporary. */
static ft_matrix with_dropout(const adapter *self, ft_matrix x) {
    if (self->dropout.threshold == 0) {
        return x;
    }
    const ft_matrix dropped = ft_temporary(self->pass, x.type, x.rows, x.columns);
    FT_CALL(self->pass->runtime, cast, &(ft_cast){x, dropped, self->dropout});
    return dropped;
}

static void add_output(const adapter *self, ft_matrix x, ft_matrix y) {
    const ft_matrix thin = thin_temporary(self, x.rows);
    ft_linear(self->pass, with_dropout(self, x), self->a, self->scale, false, thin);
    ft_linear(self->pass, thin, self->b, 1, true, y);
    ft_release(self->pass, thin);
}

static void add_input_gradient(const adapter *self, ft_matrix x_gradient, ft_matrix y_gradient) {
    const ft_pass *pass = self->pass;
    const ft_matrix thin = thin_temporary(self, x_gradient.rows);
    ft_linear_input_gradient(pass, y_gradient, self->b, self->scale, false, thin);
    if (self->dropout.threshold == 0) {
        ft_linear_input_gradient(pass, thin, self->a, 1, true, x_gradient);
    } else {
        const ft_matrix term =
            ft_temporary(pass, x_gradient.type, x_gradient.rows, x_gradient.columns);
        ft_linear_input_gradient(pass, thin, self->a, 1, false, term);
        FT_CALL(pass->runtime, blend, &(ft_blend){term, x_gradient, self->dropout, 1, 1});
    }
    ft_release(pass, thin);
}

static void add_weight_gradients(const adapter *self, ft_matrix x, ft_matrix y_gradient) {
    const ft_pass *pass = self->pass;
    const ft_matrix thin = thin_temporary(self, x.rows);
    const ft_matrix dropped = with_dropout(self, x);
    ft_linear(pass, dropped, self->a, self->scale, false, thin);
    ft_linear_weight_gradient(pass, y_gradient, thin, 1, self->b_gradient);
    ft_linear_input_gradient(pass, y_gradient, self->b, self->scale, false, thin);
    ft_linear_weight_gradient(pass, thin, dropped, 1, self->a_gradient);
    ft_release(pass, thin);
}

/* ---- Projections --------------------------------------------------------------------------- */

void ft_project(const ft_visit *visit, ft_matrix_role role, ft_matrix x, ft_matrix y) {
    ft_linear(visit->pass, x, visit->weights.matrices[role], 1, false, y);
    for_adapters(visit, role, add_output, x, y);
}

void ft_project_input_gradient(const ft_visit *visit, ft_matrix_role role, ft_matrix y_gradient,
                               bool accumulate, ft_matrix x_gradient) {
    ft_linear_input_gradient(visit->pass, y_gradient, visit->weights.matrices[role], 1, accumulate,
                             x_gradient);
    for_adapters(visit, role, add_input_gradient, x_gradient, y_gradient);
}

void ft_project_weight_gradient(const ft_visit *visit, ft_matrix_role role, ft_matrix y_gradient,
                                ft_matrix x) {
    if (visit->gradients.matrices[role].data != NULL) {
        ft_linear_weight_gradient(visit->pass, y_gradient, x, 1, visit->gradients.matrices[role]);
    }
    for_adapters(visit, role, add_weight_gradients, x, y_gradient);
}

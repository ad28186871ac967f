/* A layer as a pass sees it, with its adapters, from borrowing to giving back. */
#ifndef FT_MODEL_VISIT_H
#define FT_MODEL_VISIT_H

#include "model/t5/pass.h"

/* A layer's weights, with the matrices in the working type; or its gradients, all fp32. What is
 * frozen or was not asked for is absent. */
typedef struct {
    float *fp32_part;
    ft_matrix matrices[FT_MATRIX_COUNT];
} ft_layer_view;

typedef struct {
    const ft_pass *pass;
    ft_side side;
    ft_layer_view weights, gradients;
    ft_loan loan, adapter_loan;
} ft_visit;

ft_visit ft_begin_visit(const ft_pass *pass, ft_side side, const ft_layer *layer, ft_needs needs);
void ft_end_visit(const ft_visit *visit);

/* y = x W^T for the layer's matrix in that role, adapters included, and its two gradients. The
 * second always adds, to whatever is trained. */
void ft_project(const ft_visit *visit, ft_matrix_role role, ft_matrix x, ft_matrix y);
void ft_project_input_gradient(const ft_visit *visit, ft_matrix_role role, ft_matrix y_gradient,
                               bool accumulate, ft_matrix x_gradient);
void ft_project_weight_gradient(const ft_visit *visit, ft_matrix_role role, ft_matrix y_gradient,
                                ft_matrix x);

#endif

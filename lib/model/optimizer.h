/* AdamW and Adafactor, as transformers' Trainer sets them up. The formulas are in backend.h. */
#ifndef FT_MODEL_OPTIMIZER_H
#define FT_MODEL_OPTIMIZER_H

#include "model/parameters.h"

typedef enum { FT_NO_OPTIMIZER, FT_ADAMW, FT_ADAFACTOR } ft_optimizer_kind;

typedef struct {
    ft_optimizer_kind kind;
    ft_trained_tensor *tensors; /* as in the layout */
} ft_optimizer;

typedef struct {
    int64_t step; /* 1 for the first update */
    float gradient_scale;
    double learning_rate, weight_decay;
    double beta1, beta2, epsilon;
} ft_optimizer_step;

/* Takes its state from the parameters' arena, as zeros. */
ft_status ft_optimizer_create(ft_optimizer *optimizer, ft_optimizer_kind kind,
                              const ft_parameters *parameters, ft_error *error);
void ft_optimizer_destroy(ft_optimizer *optimizer);

void ft_optimizer_apply(ft_optimizer *optimizer, const ft_parameters *parameters,
                        const ft_optimizer_step *step);

#endif

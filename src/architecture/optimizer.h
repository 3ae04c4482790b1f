/* A PyTorch optimizer's saved state, which knows its parameters only by number:
 * "state.17.exp_avg", beside "param_groups". These take optax's state too (pytree.h). */
#pragma once

#include "model/model.h"

bool optimizer_is_state(const Model *model, const Tensor *tensor);

/* Which of its parameter's states it is, such as "exp_avg". */
const char *optimizer_state_name(const Model *model, const Tensor *tensor);

/* For each tensor of `saved`, the parameter of `weights` that it is the state of, or NONE unless
 * that is certain. The two may be one model. The caller frees it. */
int *optimizer_find_parameters(const Model *saved, const Model *weights);

/* True when it has so many optimizers that the states of the last are matched to nothing. */
bool optimizer_is_past_limit(const Model *saved);

/* True when all tensors in the module of this state have one parameter. */
bool optimizer_shares_parameter(const Model *model, const Tensor *tensor);

/* A PyTorch optimizer's saved state, which knows its parameters only by number:
 * "state.17.exp_avg", beside "param_groups". */
#pragma once

#include "model/model.h"

bool optimizer_is_state(const Model *model, const Tensor *tensor);

/* The parameter of `weights` that a tensor of `saved` is the state of, or NONE unless that is
 * certain. The two may be one model. It looks at every tensor of both. */
int optimizer_find_parameter(const Model *saved, int tensor, const Model *weights);

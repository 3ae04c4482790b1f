/* What the names in a JAX pytree say: Flax's collections, and optax's state. That state has a copy
 * of the parameters' tree under each of its fields, as in "opt_state.0.mu.dense.kernel". */
#pragma once

#include "model/model.h"

/* As model_add_tensor. Haiku's keys, and Gemma's, have modules between slashes: the path keeps
 * those, and the tensor lies in the modules that they name. */
Tensor *pytree_add_leaf(Model *model, const char *path, Error *error);

/* True for an Orbax or Flax checkpoint, and for a JAX process, live or saved. */
bool pytree_is_of_jax(const Model *model);

/* For a loader, once it has added all of a tree: marks those of the tensors from `first` on that
 * are no parameters, by where they are. */
void pytree_guess_kinds(Model *model, int first);

typedef struct {
    const char *name; /* such as "mu"; NULL for a tensor that is no parameter's state */
    int module;       /* of that name */
    bool has_squares;
} PytreeState;

PytreeState pytree_state_of(const Model *model, const Tensor *tensor);

/* True for any array below a module that is named as an optimizer is, as Keras's is too. */
bool pytree_is_in_optimizer(const Model *model, const Tensor *tensor);

/* As optimizer_find_parameters, for one tensor, by look-ups alone. */
int pytree_find_parameter(const Model *saved, const Tensor *state, const Model *weights);

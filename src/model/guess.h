/* Guesses from names and shapes, for sources that record neither. Each is marked as a guess. */
#pragma once

#include "model/model.h"

void guess_kind(Tensor *tensor);

/* Needs the module's tensors in order. */
void guess_module_type(const Model *model, Module *module);

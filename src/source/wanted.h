/* The tensors that a command names: paths or globs, each with or without a slice. */
#pragma once

#include "model/model.h"

int wanted_count_found(const Model *model, char *const *wanted, int count);

/* Whether one that the model lacks is written as it would be with the model's left-out siblings
 * open. Otherwise it is mistyped, and no reason to fetch their headers. */
bool wanted_may_be_left_out(const Model *model, char *const *wanted, int count);

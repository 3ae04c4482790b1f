/* How the factors of a patch lie against the weight that they change. */
#pragma once

#include "source/adapter/patches.h"
#include "tensor/low_rank.h"

/* For tensor `weight` of the base. Fails, with both shapes, where they do not fit. */
bool patch_fit(const Adapter *adapter, const Patch *patch, const Model *base, int weight,
               LowRank *change, Error *error);

/* The same for its bias. */
bool patch_fit_bias(const Patch *patch, const Tensor *bias, Arena *arena, LowRank *change,
                    Error *error);

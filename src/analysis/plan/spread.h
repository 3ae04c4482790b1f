/* A placement for a model that no device holds yet: whole layers, in the tree's order, with the
 * fullest device as empty as it can be. It goes by the weights alone. */
#pragma once

#include "model/model.h"

/* Adds rules of the form "GLOB=DEVICE", of which later ones win. They live in `arena`.
 * Fails if it would take more rules than a person can check. */
bool spread_over(const Model *model, const Device *devices, int count, Arena *arena,
                 Messages *rules, Error *error);

/* What modules.c offers the rest of src/model. */
#pragma once

#include "model/model.h"

/* Follows `*path` down from `module` as far as its last dot, making modules on the way, and moves
 * it past what was used. A dot that would leave an empty label stays part of the name. */
int model_descend(Model *model, int module, const char **path);

/* The same from the root, as far as the modules exist. */
int model_follow(const Model *model, const char **path);

/* The stacks of a blueprint. */
#pragma once

#include "architecture/blueprint/blueprint.h"

/* Adds one for each of the layout's, or else the one that the settings tell of. */
void stacks_add(Blueprint *blueprint, const ModelPart *part, const Settings *whole);

/* True for a damaged source, and for one shard of several. */
bool may_lack_tensors(const Model *model);

/* Of all its layers. */
int64_t stack_elements(const Blueprint *blueprint, const BlueprintStack *stack);

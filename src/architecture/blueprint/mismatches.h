/* Where a config contradicts the tensors. */
#pragma once

#include "architecture/blueprint/blueprint.h"
#include "architecture/blueprint/shapes.h"

/* Adds those of a stack that has been described to the blueprint's. */
void mismatches_find(Blueprint *blueprint, const BlueprintStack *stack, const LayerShapes *shapes,
                     int stated_layers);

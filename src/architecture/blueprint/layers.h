/* The layers of a blueprint, from their settings and the shapes of their weights. */
#pragma once

#include "architecture/blueprint/blueprint.h"
#include "architecture/blueprint/shapes.h"

/* Fills in the stack's layers, from one of `shapes` for each. Its form, width and vocabulary are
 * set. */
void layers_describe(BlueprintStack *stack, const LayerShapes *shapes);

/* False if the settings may hide a way of running layers that is not known here. */
bool layers_are_understood(const Settings *settings);

/* True if some may have lost heads. */
bool layers_are_pruned(const Settings *settings);

/* What the settings alone say. 0 if they do not. */
int64_t layers_stated_kv_heads(const Settings *settings, int layer);

/* The same tensor in another layer. */
#pragma once

#include "model/model.h"

/* Appends what `name` is called in the nearest layer that has it, after its own for a `direction`
 * of 1 and before it for -1. It may be a capture, as in "h.0.mlp@output". Layers go on from one
 * numbered stage into the next, as from a ResNet's layer1.1 to layer2.0. */
bool layers_add_neighbour(Text *text, const Model *model, const char *name, int direction,
                          Error *error);

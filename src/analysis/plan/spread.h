/* A placement for a model that no device holds yet: whole layers, in the tree's order. */
#pragma once

#include "model/model.h"

/* What stays on one device is a unit. Sets each tensor's, and returns how many there are. */
int spread_find_units(const Model *model, int *tensor_units);

/* Deals the units out by their weights alone. */
void spread_by_weight(const Model *model, const int *tensor_units, int unit_count,
                      const Device *devices, int device_count, int *unit_devices);

/* Says where the tensors go, in rules of the form "GLOB=DEVICE", of which later ones win. They live
 * in `arena`. Fails if it would take more rules than a person can check. */
bool spread_to_rules(const Model *model, const int *tensor_devices, const Device *devices,
                     int device_count, Arena *arena, Messages *rules, Error *error);

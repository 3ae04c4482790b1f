/* Early versions of Orbax, and T5X, put a tree's smaller arrays in one of Flax's msgpack files. */
#pragma once

#include "formats/format.h"

/* A model of that file's arrays, which lasts as long as the load's. NULL if it has none. */
const Model *aggregate_open(const Load *load, const char *folder, int *file);

/* The part of `info` that is not metadata. */
#pragma once

#include "lines/page.h"

/* Text wraps at `width`. */
void overview_add(Page *page, int width);

/* Adds its keys to the object being written. */
void overview_to_json(JsonWriter *writer, const Model *model);

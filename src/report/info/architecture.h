/* What a model is, in two lines and in JSON. */
#pragma once

#include "architecture/blueprint/blueprint.h"
#include "lines/page.h"

enum { ARCHITECTURE_LINES = 2 };

/* Fills in the lines, each in at most `width` columns. False if nothing is known. */
bool architecture_describe(const Blueprint *blueprint, Line lines[ARCHITECTURE_LINES], int width);

/* Those lines for each part of the page's model. */
void architecture_add(Page *page, const Blueprints *parts, int width);

/* A line for each stack, where the model has several. */
void architecture_add_stacks(Page *page, const Blueprints *parts, int width);

/* Adds "architecture" to the object being written. */
void architecture_to_json(JsonWriter *writer, const Model *model, const Blueprints *parts);

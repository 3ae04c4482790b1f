/* At which steps of a running process a model's values were read. Files have nothing to say. */
#pragma once

#include "lines/line.h"
#include "model/model.h"

/* "; read at steps 41 to 43" */
void stamp_describe(Line *line, const Model *model);

/* Adds `key`, with the first and the last step, to the object being written. */
void stamp_to_json(JsonWriter *writer, const char *key, const Model *model);

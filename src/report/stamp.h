/* At which steps of a running process a model's values were read. Files have nothing to say. */
#pragma once

#include "lines/line.h"
#include "model/model.h"

/* "; read at steps 41 to 43" */
void stamp_describe(Line *line, const Model *model);

/* The same once if that says all, and else "; first read at step 41; second read at step 7". */
void stamp_describe_pair(Line *line, const Model *first, const Model *second);

/* Adds `key`, with the first and the last step, to the object being written. */
void stamp_to_json(JsonWriter *writer, const char *key, const Model *model);

/* The graph as JSON: every op and value, with nothing hidden or folded. */
#pragma once

#include "io/json.h"
#include "lines/subject.h"
#include "model/graph.h"

/* Writes a whole document. The model must have a graph. Shapes and costs are those of the subject,
 * as far as it has them. */
void graph_to_json(JsonWriter *writer, const Subject *subject);

/* A list of numbers, names and nulls; or null when the rank is not known. */
cJSON *dims_to_json(const ValueType *type);

/* The expression tree behind a value. */
#pragma once

#include "lines/outline.h"
#include "model/graph.h"

typedef struct {
    int64_t max_count; /* of nodes */
    int64_t indent_width;
    bool no_device;
} TraceOptions;

#define TRACE_DEFAULTS ((TraceOptions){.max_count = INT32_MAX, .indent_width = 3})

/* The value with this name in any block, or the first result of the op with it. A wrong name gets
 * the nearest in its error. */
bool trace_find_value(const Model *model, const char *name, int *value, Error *error);

/* For NONE, each of the graph's outputs. */
Outline *trace_new(const Subject *subject, int value, const TraceOptions *options);

/* The nodes in the order printed, each with its depth and its parent's index. */
void trace_to_json(JsonWriter *writer, Outline *trace);

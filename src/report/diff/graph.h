/* The edits between two graphs: by module, and in execution order. */
#pragma once

#include "analysis/graph_diff/graph_diff.h"
#include "lines/outline.h"

/* `diff` must outlive the outline. Everything starts open. */
Outline *graph_diff_outline_new(const Subject *subject, const GraphDiff *diff);

/* "+", "-" or "~", in its colour. */
void describe_edit_mark(Line *line, EditKind kind);

/* "2 changed, 1 removed", from a count of each kind. */
void describe_edit_counts(Line *line, const int *counts);

/* "axis: -1 → 1; input 0: a → b", or nothing if the mark says it all. */
void describe_alterations(Line *line, const Edit *edit);

/* "the graphs differ: 1 changed, 2 added; 780 ops the same" */
void describe_graph_verdict(Line *line, const GraphDiff *diff);

void graph_diff_to_json(JsonWriter *writer, const GraphDiff *diff, const Model *first,
                        const Model *second);

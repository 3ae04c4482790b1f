/* The phrases that the graph reports share. */
#pragma once

#include "lines/outline.h"
#include "model/graph.h"

static inline const Graph *graph_of(const Outline *outline) {
    return outline->subject->model->graph;
}

/* What to tell someone who asks for the graph of a model that has none. A headline, then `why`
 * none could be built, which may be NULL, then advice. */
void add_no_graph_advice(Text *text, const Model *model, const char *why);

/* For a source of Keras or JAX, what to open instead; else NULL. */
const char *way_to_graph_outside_pytorch(const Model *model);

/* Where a graph is from that no file holds. Nothing for others, or without a graph. */
void describe_provenance(Line *line, const Model *model);

/* The attribute that a block is, as subgraph number `index` of its op: "then_branch". */
const char *subgraph_attribute(const Graph *graph, int block, int index);

const ValueType *type_of_value(const Subject *subject, int value);

/* As recorded, else "cpu". */
const char *device_of_op(const Op *op);
const char *device_of_value(const Model *model, int value);

/* "f32 [batch, 384]" */
void describe_value_type(Line *line, const ValueType *type);

/* The same, with the names of sizes shortened so that it may end by `column`: "f32 [ba…, 384]". */
void describe_value_type_by(Line *line, const ValueType *type, int column);

/* "name{f32, [batch, 384]}", or "-" for NONE. */
void describe_operand(Line *line, const Subject *subject, int value);

/* Its value, of which a long list shows the start. */
void describe_attribute(Line *line, const Graph *graph, const Attribute *attribute);

/* "out{...} <= Op(in{...}, ...)", with "axis=1" after the inputs if asked. */
void describe_instruction(Line *line, const Subject *subject, int op, bool attributes);

/* As rows show it: "aten.relu.default" is "relu". */
const char *op_add_short_type(Text *text, const Op *op);
void describe_op_type(Line *line, const Op *op);

/* "41 LayerNorm" */
void describe_op_reference(Line *line, const Graph *graph, int op);

/* For OutlineOps.keywords: an op is also found by its type and its results' shapes. */
void target_add_keywords(Outline *outline, int node, Text *text);

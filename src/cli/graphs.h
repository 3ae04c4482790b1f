/* What graph, trace and plan share. */
#pragma once

#include "cli/recording.h"
#include "lines/subject.h"

#define OPTION_DIM \
    { "dim", "NAME=N", "give a symbolic size a number; may be repeated", 0 }

/* A new reference to the model with a graph: its own, a recorded step, or one that is built. */
Model *graph_obtain(const Model *model, Error *error);

/* Calls `report` with the model's shapes and costs, after binding each --dim. Of a live process it
 * records a step first, and of a checkpoint it builds the graph. A model without a graph is an
 * error only if the report `needs_graph`. */
Status graph_report(const Request *request, const Model *model, bool needs_graph,
                    Status (*report)(const Request *, const Subject *, Error *), Error *error);

/* The same for one part, which must have or get a graph. NULL stands for the model. */
Status graph_report_part(const Request *request, const Model *model, const ModelPart *part,
                         bool needs_graph,
                         Status (*report)(const Request *, const Subject *, Error *), Error *error);

bool graph_has_part(const Model *model, const char *path);

/* As graph_report, on the first argument, or on the part of it that a second one names. */
Status graph_run(const Request *request, bool needs_graph,
                 Status (*report)(const Request *, const Subject *, Error *), Error *error);

/* The same on a model that is open already, or NULL if that failed. It takes the reference. */
Status graph_run_on(const Request *request, Model *model, bool needs_graph,
                    Status (*report)(const Request *, const Subject *, Error *), Error *error);

/* As graph_run, for a second argument that the report reads itself, as a level of boxes in any
 * part. */
Status graph_run_around(const Request *request,
                        Status (*report)(const Request *, const Subject *, Error *), Error *error);

/* The line that says where the graph is from, if no file holds it. */
void output_provenance(const Subject *subject);

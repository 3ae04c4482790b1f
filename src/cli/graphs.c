#include "cli/graphs.h"

#include "analysis/shapes/cost.h"
#include "architecture/graph/build.h"
#include "cli/output.h"
#include "live/live.h"
#include "model/graph_parts.h"
#include "report/graph/boxes/levels.h"
#include "report/graph/ops.h"
#include "source/record/record.h"

static bool infer(const Request *request, Subject *subject, Error *error) {
    const Model *model = subject->model;
    if (!model->graph) {
        if (request_has(request, "dim"))
            return fail(error, "%s: it has no graph, and so no sizes to bind", model->source);
        return true;
    }
    Bindings bindings = {0};
    bool ok = true;
    int count;
    char **dims = request_all(request, "dim", &count);
    if (recording_has_sizes(request, model))
        count = 0;
    for (int i = 0; ok && i < count; i++)
        ok = shapes_parse_binding(model, dims[i], &bindings, error);
    if (ok)
        subject->shapes = shapes_infer(model, &bindings, NULL, error);
    vec_free(&bindings);
    if (!subject->shapes)
        return false;
    subject->costs = costs_compute(model, subject->shapes);
    return true;
}

static const char *way_to_graph(const Model *model) {
    if (record_is_possible(model))
        return "add --record to get one with Python";
    const char *way = way_to_graph_outside_pytorch(model);
    return way ? way : "open an ONNX or torch.export (.pt2) file of the model, or attach to it";
}

/* A model with a graph that this one lacks, or NULL. */
static Model *make_graph(const Model *model, const ModelPart *part, Error *error) {
    if (model_is_live(model))
        return live_record(model, NULL, error);
    Error why;
    Model *built = architecture_graph(model, part, &why);
    if (!built)
        error_set(error, "%s: it holds no graph, and none can be built: %s; %s", model->source,
                  why.text, way_to_graph(model));
    return built;
}

Model *graph_obtain(const Model *model, Error *error) {
    return model->graph ? model_retain(model) : make_graph(model, model_whole(model), error);
}

Status graph_report_part(const Request *request, const Model *model, const ModelPart *part,
                         bool needs_graph,
                         Status (*report)(const Request *, const Subject *, Error *),
                         Error *error) {
    bool lacks_graph = part ? !part->graph : !model->graph;
    Model *made = NULL;
    if (request_has(request, "profile")) {
        made = live_profile(model, true, NULL, error);
        if (!made)
            return STATUS_ERROR;
    } else if (lacks_graph) {
        made = make_graph(model, part ? part : model_whole(model), error);
    }
    Subject subject = {.model = part && part->graph ? part->view : model};
    if (made)
        subject.model = made;
    bool is_required = needs_graph || part;
    Status status = STATUS_ERROR;
    if ((!lacks_graph || made || !is_required) && infer(request, &subject, error))
        status = report(request, &subject, error);
    if (subject.shapes) {
        costs_free((Costs *)subject.costs);
        shapes_free((Shapes *)subject.shapes);
    }
    model_release(made);
    return status;
}

Status graph_report(const Request *request, const Model *model, bool needs_graph,
                    Status (*report)(const Request *, const Subject *, Error *), Error *error) {
    return graph_report_part(request, model, NULL, needs_graph, report, error);
}

static const ModelPart *part_named(const Model *model, const char *path, Error *error) {
    const ModelPart *part = graph_part_named(model, path, error);
    if (part)
        return part;
    part = architecture_part_around(model, path);
    return strlen(part->prefix) == strlen(path) + 1 ? part : NULL;
}

bool graph_has_part(const Model *model, const char *path) {
    return part_named(model, path, &(Error){0});
}

Status graph_run(const Request *request, bool needs_graph,
                 Status (*report)(const Request *, const Subject *, Error *), Error *error) {
    return graph_run_on(request, request_open(request, 0, error), needs_graph, report, error);
}

Status graph_run_on(const Request *request, Model *model, bool needs_graph,
                    Status (*report)(const Request *, const Subject *, Error *), Error *error) {
    bool names_part = request->argument_count > 1;
    const ModelPart *part =
        model && names_part ? part_named(model, request->arguments[1], error) : NULL;
    Status status = STATUS_ERROR;
    if (model && (part || !names_part))
        status = graph_report_part(request, model, part, needs_graph, report, error);
    return request_conclude(model, status, error);
}

/* NULL stands for the model. */
static const ModelPart *part_around(const Model *model, const char *level) {
    Text path = {0};
    text_addf(&path, "%.*s", (int)level_path_length(model, level), level);
    const ModelPart *part = graph_part_around(model, text_string(&path));
    if (!part)
        part = architecture_part_around(model, text_string(&path));
    text_free(&path);
    return *part->prefix ? part : NULL;
}

Status graph_run_around(const Request *request,
                        Status (*report)(const Request *, const Subject *, Error *), Error *error) {
    Model *model = request_open(request, 0, error);
    Status status = STATUS_ERROR;
    if (model) {
        const ModelPart *part =
            request->argument_count > 1 ? part_around(model, request->arguments[1]) : NULL;
        status = graph_report_part(request, model, part, true, report, error);
    }
    return request_conclude(model, status, error);
}

void output_provenance(const Subject *subject) {
    Line line = {0};
    describe_provenance(&line, subject->model);
    if (line.width)
        output_line(&line);
    line_free(&line);
}

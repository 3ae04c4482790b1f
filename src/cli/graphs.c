#include "cli/graphs.h"

#include "analysis/shapes/cost.h"
#include "live/live.h"
#include "model/graph_parts.h"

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

Status graph_report(const Request *request, const Model *model, bool needs_graph,
                    Status (*report)(const Request *, const Subject *, Error *), Error *error) {
    bool records = model_is_live(model) && !model->graph;
    Model *recorded = records ? live_record(model, NULL, error) : NULL;
    Subject subject = {.model = recorded ? recorded : model};
    Status status = STATUS_ERROR;
    if (subject.model->graph || !needs_graph) {
        if (infer(request, &subject, error))
            status = report(request, &subject, error);
    } else if (!records) {
        error_set(error,
                  "%s: it holds weights alone, and no graph; open an ONNX or torch.export "
                  "(.pt2) file of the model, or attach to it",
                  model->source);
    }
    if (subject.shapes) {
        costs_free((Costs *)subject.costs);
        shapes_free((Shapes *)subject.shapes);
    }
    model_release(recorded);
    return status;
}

Status graph_run(const Request *request, bool needs_graph,
                 Status (*report)(const Request *, const Subject *, Error *), Error *error) {
    Model *model = request_open(request, 0, error);
    const Model *view = model;
    if (model && request->argument_count > 1) {
        const ModelPart *part = graph_part_named(model, request->arguments[1], error);
        view = part ? part->view : NULL;
    }
    Status status = view ? graph_report(request, view, needs_graph, report, error) : STATUS_ERROR;
    return request_conclude(model, status, error);
}

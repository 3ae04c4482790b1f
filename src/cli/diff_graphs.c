#include "cli/diff_graphs.h"

#include "cli/graphs.h"
#include "cli/output.h"
#include "report/diff/graph.h"

static bool check_request(const Request *request, Error *error) {
    static const char *const for_tensors[] = {"rename", "tolerance", "sort", "reverse", "all"};
    for (int i = 0; i < COUNT_OF(for_tensors); i++)
        if (request_has(request, for_tensors[i]))
            return fail(error, "--%s is for a diff of tensors, not for --graph", for_tensors[i]);
    return request->argument_count == 2 ||
           fail(error, "--graph compares whole graphs, and takes no glob such as '%s'",
                request->arguments[2]);
}

static Status report(const Request *request, const Model *first, const Model *second, int depth,
                     Error *error) {
    GraphDiff *diff = graph_diff_new(first, second, NULL, error);
    if (!diff)
        return STATUS_ERROR;
    if (request_has(request, "json")) {
        graph_diff_to_json(&(JsonWriter){.file = stdout}, diff, first, second);
    } else {
        Subject subject = {.model = first};
        Outline *outline = graph_diff_outline_new(&subject, diff);
        if (depth)
            outline_open_to_depth(outline, depth);
        output_and_free(outline);
    }
    Status status = diff->edits.count ? STATUS_FINDING : STATUS_FINE;
    graph_diff_free(diff);
    const Model *damaged = first->problems.count ? first : second;
    if (damaged->problems.count)
        return status_of(fail(error, "%s", damaged->problems.items[0]));
    return status;
}

Status diff_graphs(const Request *request, const Model *first, const Model *second, int depth,
                   Error *error) {
    if (!check_request(request, error))
        return STATUS_ERROR;
    Model *from = graph_obtain(first, error);
    Model *to = from ? graph_obtain(second, error) : NULL;
    Status status = to ? report(request, from, to, depth, error) : STATUS_ERROR;
    model_release(to);
    model_release(from);
    return status;
}

bool graphs_differ(const Model *first, const Model *second) {
    Error ignored;
    GraphDiff *diff =
        first->graph && second->graph ? graph_diff_new(first, second, NULL, &ignored) : NULL;
    bool differ = diff && diff->edits.count;
    graph_diff_free(diff);
    return differ;
}

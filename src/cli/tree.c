#include "report/tree/tree.h"

#include "cli/graphs.h"
#include "cli/output.h"
#include "live/live.h"
#include "model/profile.h"

static Status print(const Request *request, const Subject *subject, Error *error) {
    int sort = TREE_BY_ORDER;
    int64_t depth = INT16_MAX;
    if (!request_choice(request, "sort", tree_sort_names, &sort, error) ||
        !request_int(request, "depth", 0, INT32_MAX, &depth, error))
        return STATUS_ERROR;
    if (sort >= TREE_BY_TIME && !model_is_profiled(subject->model))
        return status_of(fail(error, "--sort %s needs --profile", tree_sort_names[sort]));

    Outline *tree =
        tree_new(subject, &(TreeOptions){.sort = sort,
                                         .unfolded = request_has(request, "no-fold"),
                                         .modalities = request_has(request, "modalities"),
                                         .tensors = request_has(request, "tensors")});
    outline_open_to_depth(tree, (int)MIN(depth, INT16_MAX) + 1);
    if (request_has(request, "json"))
        tree_to_json(&(JsonWriter){.file = stdout}, tree);
    else
        output_outline(tree);
    recording_tell(request, subject->model);
    outline_free(tree);
    return STATUS_FINE;
}

Status tree_report(const Request *request, const Model *model, Error *error) {
    bool binds = request_has(request, "dim") && !recording_has_sizes(request, model);
    if (request_has(request, "cost") || binds)
        return graph_report(request, model, true, print, error);
    if (!request_has(request, "profile"))
        return print(request, &(Subject){.model = model}, error);
    Model *profiled = live_profile(model, false, NULL, error);
    Status status = profiled ? print(request, &(Subject){.model = profiled}, error) : STATUS_ERROR;
    model_release(profiled);
    return status;
}

static Status run(const Request *request, Error *error) {
    return request_report(request, tree_report, error);
}

static const Option options[] = {
    {"depth", "N", "show this many levels below the root", 0},
    {"no-fold", NULL, "list repeated layers and experts one by one", 0},
    {"modalities", NULL, "group into encoders, projections and the language model", 0},
    {"tensors", NULL, "list each module's tensors too", 0},
    {"sort", "order|name|size|time|saved",
     "the order of siblings (default: forward order); time and saved need --profile", 0},
    {"cost", NULL, "add FLOPs and activation bytes, from the graph", 0},
    OPTION_PROFILE,
    OPTION_DIM,
    OPTION_RECORD,
    OPTION_JSON,
    {0},
};

static const Example examples[] = {
    {"the first two levels", "tree model --depth 2"},
    {"the slowest modules of a running process", "tree live:4242 --profile --sort time"},
    {0},
};

const Command command_tree = {
    .name = "tree",
    .arguments = "SOURCE",
    .topic = TOPIC_MODEL,
    .summary = "modules, with their parameter counts",
    .options = options,
    .examples = examples,
    .run = run,
};

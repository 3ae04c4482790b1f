#include "cli/fitted.h"
#include "cli/graphs.h"
#include "cli/output.h"
#include "report/graph/boxes/diagram.h"
#include "report/graph/boxes/levels.h"
#include "report/graph/dot.h"
#include "report/graph/json.h"
#include "report/graph/lanes/lanes.h"
#include "report/graph/listing.h"

enum { FORMAT_LANES, FORMAT_LIST, FORMAT_DOT, FORMAT_BOXES };

static void print_level(const Subject *subject, const Folded *folded, int level) {
    enum { ROOM_IN_A_PIPE = 100 };
    FoldedEdges *edges = folded_edges_new(folded);
    Diagram *diagram = diagram_new(subject, folded, edges, level, output_columns(ROOM_IN_A_PIPE));
    Line line = {0};
    output_provenance(subject);
    if (level) {
        level_add_breadcrumb(&line, folded, level, INT32_MAX);
        output_line(&line);
    }
    bool is_read = true;
    for (int y = 0; is_read && y < diagram_extent(diagram).height; y++) {
        diagram_add_row(diagram, y, NONE, &line);
        is_read = output_line(&line);
    }
    line_free(&line);
    diagram_free(diagram);
    folded_edges_free(edges);
}

static bool print_boxes(const Request *request, const Subject *subject, const FoldOptions *options,
                        Error *error) {
    Folded *folded = folded_new(subject->model, options);
    int level = level_find(folded, request->argument_count > 1 ? request->arguments[1] : "", error);
    if (level != NONE)
        print_level(subject, folded, level);
    folded_free(folded);
    return level != NONE;
}

static Status print(const Request *request, const Subject *subject, Error *error) {
    static const char *const formats[] = {"lanes", "list", "dot", "boxes", NULL};
    bool fuse = request_has(request, "fuse");
    int format = fuse ? FORMAT_LIST : FORMAT_LANES;
    int64_t depth = INT32_MAX;
    if (!request_choice(request, "format", formats, &format, error) ||
        !request_int(request, "depth", 0, INT32_MAX, &depth, error))
        return STATUS_ERROR;
    if (fuse && (format != FORMAT_LIST || request_has(request, "json")))
        return status_of(fail(error, "--fuse is for --format list"));
    FoldOptions options = {.plumbing = request_has(request, "plumbing"),
                           .unfolded = request_has(request, "no-fold"),
                           .no_backward = request_has(request, "no-backward")};
    if (!request_has(request, "json") && format == FORMAT_BOXES)
        return status_of(print_boxes(request, subject, &options, error));
    if (!request_has(request, "json") && format != FORMAT_DOT)
        output_provenance(subject);
    if (request_has(request, "json")) {
        graph_to_json(&(JsonWriter){.file = stdout}, subject);
    } else if (format == FORMAT_DOT) {
        dot_write(stdout, subject, &options);
    } else if (format == FORMAT_LIST) {
        output_and_free(listing_new(subject, &(ListingOptions){fuse, options.no_backward}));
    } else {
        Outline *outline = lanes_new(subject, &options);
        lanes_open_to_depth(outline, (int)depth);
        fitted_outline(outline);
        outline_free(outline);
    }
    return STATUS_FINE;
}

static Status run(const Request *request, Error *error) {
    if (text_equal(request_text(request, "format"), "boxes") && !request_has(request, "json"))
        return graph_run_around(request, print, error);
    return graph_run(request, true, print, error);
}

static const Option options[] = {
    {"format", "lanes|list|dot|boxes",
     "ops with their edges beside them, a plain list, Graphviz, or a diagram (default: lanes)", 0},
    OPTION_DIM,
    OPTION_RECORD,
    OPTION_PROFILE,
    {"fuse", NULL, "in the list, join chains of elementwise ops", 0},
    {"no-backward", NULL, "leave out the backward pass", 0},
    {"plumbing", NULL, "show views, casts and the ops that work out sizes", 0},
    {"no-fold", NULL, "in lanes, open repeated layers, and patterns such as GELU", 0},
    {"depth", "N", "in lanes, open this many levels of modules", 0},
    {"json", NULL, "print JSON, with every op", 0},
    {0},
};

static const Example examples[] = {
    {"a diagram", "graph model --format boxes"},
    {"every op, with its shapes", "graph model.onnx --dim batch=8 --format list"},
    {0},
};

const Command command_graph = {
    .name = "graph",
    .arguments = "SOURCE [PART|MODULE]",
    .topic = TOPIC_MODEL,
    .summary = "the ops, and the values that flow between them",
    .options = options,
    .examples = examples,
    .run = run,
};

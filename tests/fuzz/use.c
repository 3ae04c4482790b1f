/* What the commands and screens do with a model, in small. */
#include "analysis/diff/diff.h"
#include "analysis/graph/edges.h"
#include "analysis/graph_diff/merged.h"
#include "analysis/shapes/cost.h"
#include "architecture/graph/build.h"
#include "base/unicode.h"
#include "model/document/document.h"
#include "model/graph_parts.h"
#include "report/details/details.h"
#include "report/diff/graph.h"
#include "report/diff/graph_lanes.h"
#include "report/graph/boxes/diagram.h"
#include "report/graph/boxes/levels.h"
#include "report/graph/dot.h"
#include "report/graph/json.h"
#include "report/graph/lanes/lanes.h"
#include "report/graph/listing.h"
#include "report/graph/trace.h"
#include "report/health/health.h"
#include "report/info/info.h"
#include "report/map/figures.h"
#include "report/map/sheet.h"
#include "report/plan/plan.h"
#include "report/summary/summary.h"
#include "report/tensor/element.h"
#include "report/tree/tree.h"
#include "source/source.h"
#include "tensor/printer.h"
#include "tensor/slice.h"
#include "tests/fuzz/targets.h"

enum { SAMPLES = 6, ROWS = 12, RUN = 40, WIDTH = 100, MOST_RANK = 6, MOST_CHECKED = 100000 };

#define for_sample(i, count, most) for (int i = 0; i < (count); i += 1 + (count) / (most))

static void use_line(Line *line) {
    const char *at = text_string(&line->text), *end = at + line->text.length;
    while (at < end) {
        uint32_t character = unicode_next(&at, end);
        require(character != UNICODE_INVALID && !unicode_is_control(character));
    }
    line_clear(line);
}

void use_outline(Outline *outline) {
    if (!outline)
        return;
    Line line = {0};
    if (outline->ops->head)
        outline->ops->head(outline, &line);
    for_sample(row, outline->rows.count, ROWS) {
        use_line(&line);
        outline->ops->line(outline, outline->rows.items[row], &line);
        outline_target(outline, outline->rows.items[row]);
    }
    use_line(&line);
    if (outline->ops->foot)
        outline->ops->foot(outline, &line);
    line_free(&line);
    outline_free(outline);
}

static void print_corners(const Array *array) {
    Error error;
    Text text = {0};
    Printer *printer = printer_new(array);
    PrintOptions options = {.precision = 4, .threshold = 8, .edge_items = 1, .line_width = WIDTH};
    if (printer_prepare(printer, &options, NULL, &error)) {
        printer_line(printer, 0, &text, &error);
        printer_line(printer, printer_line_count(printer) - 1, &text, &error);
    }
    printer_free(printer);
    text_free(&text);
}

void use_array(const Array *array) {
    Error error;
    if (!array_check_readable(array, &error))
        return;
    if (array->rank <= MOST_RANK)
        print_corners(array);
    if (!array->count)
        return;
    int64_t count = MIN(array->count, RUN);
    void *values = mem_resize(NULL, count, repr_size(array->dtype->repr));
    array_read_run(array, (array->count - count) / 2, count, values, &error);
    free(values);
    Line line = {0};
    element_describe(&line, array, array->count - 1, &error);
    line_free(&line);
}

static void use_details(const Subject *subject, Target target) {
    use_outline(
        &details_new(subject, target, &(Insight){.stamp = {.first = NONE}}, WIDTH, ROWS)->outline);
}

static void use_tensors(const Subject *subject) {
    const Model *model = subject->model;
    for_sample(i, model_tensor_count(model), 2 * SAMPLES) {
        use_array(tensor_array(model_tensor(model, i)));
    }
    for_sample(i, model_tensor_count(model), 2) {
        Arena arena = {0};
        Error error;
        const Array *view =
            slice_parse(&arena, tensor_array(model_tensor(model, i)), "...,::-3", NULL, &error);
        if (view)
            use_array(view);
        arena_free(&arena);
        use_details(subject, TARGET(TENSOR, i));
    }
}

static void use_structure(const Subject *subject, FILE *sink) {
    const Model *model = subject->model;
    Error error;
    use_outline(tree_new(subject, &(TreeOptions){.modalities = true}));
    use_outline(
        tree_new(subject, &(TreeOptions){.sort = TREE_BY_SIZE, .tensors = true, .complete = true}));
    use_outline(info_new(subject, &(InfoOptions){.width = WIDTH}, &error));
    use_details(subject, TARGET(MODULE, model_module_count(model) - 1));
    use_details(subject, TARGET(MODULE, ROOT_MODULE));
    diff_free(diff_new(model, model, &(DiffOptions){0}, &error));
    Table *table = summary_new(subject, NULL, 0);
    IntVec tensors = {0};
    if (tensors_matching(model, NULL, 0, &tensors, &error))
        summary_set_tensors(table, &tensors, NONE, false);
    vec_free(&tensors);
    use_outline(&table->outline);
    JsonWriter writer = {.file = sink};
    document_write(&writer, model, 2, &error);
    text_free(&writer.closers);
    text_free(&writer.scratch);
}

static void use_plan(const Subject *subject) {
    Error error;
    const Model *model = subject->model;
    Text place = {0};
    model_add_path(&place, model, ROOT_MODULE, model_module_count(model) / 2);
    text_add(&place, "=cuda:1");
    PlanOptions options = {.places = &place.data, .place_count = 1};
    Plan *plan = plan_new(model, subject->shapes, &options, &error);
    if (!plan)
        plan = plan_new(model, subject->shapes, &(PlanOptions){0}, &error);
    if (plan)
        use_outline(plan_outline_new(subject, plan, PLAN_FULL));
    options = (PlanOptions){.capacities = (char *[]){"a=100", "b=1KiB"}, .capacity_count = 2};
    if ((plan = plan_new(model, subject->shapes, &options, &error)))
        use_outline(plan_outline_new(subject, plan, PLAN_BRIEF));
    const Workload workloads[] = {
        {.asked = true, .context = 999, .packing = packing_named("q4_k", &error)},
        {.asked = true, .context = 99, .training = TRAIN_ADAMW, .lora = 2, .split = SPLIT_TENSOR},
        {.asked = true, .training = TRAIN_MUON, .checkpointing = true, .split = SPLIT_FSDP},
    };
    options.workload = workloads[model_tensor_count(model) % COUNT_OF(workloads)];
    if ((plan = plan_new(model, subject->shapes, &options, &error)))
        use_outline(plan_outline_new(subject, plan, PLAN_BRIEF));
    text_free(&place);
}

static void use_diagram(Diagram *diagram) {
    Line line = {0};
    for_sample(y, diagram_extent(diagram).height, ROWS) {
        diagram_add_row(diagram, y, NONE, &line);
        use_line(&line);
    }
    line_free(&line);
    diagram_free(diagram);
}

static void use_boxes(const Subject *subject) {
    FoldOptions options = {.plumbing = subject->model->graph->ops.count % 2};
    Folded *folded = folded_new(subject->model, &options);
    FoldedEdges *edges = folded_edges_new(folded);
    for_sample(node, folded->nodes.count - 1, 2) {
        int level = level_around(folded, node + 1);
        use_diagram(diagram_new(subject, folded, edges, level, WIDTH));
    }
    folded_edges_free(edges);
    folded_free(folded);
}

/* A twin in which every few ops are of another type, or are in the other pass. */
static Model *edited_copy(const Model *model) {
    GraphDiff *same = graph_diff_new(model, model, NULL, &(Error){0});
    Model *copy = merged_graph_new(same, same->pairs.items, NULL).model;
    int period = 2 + copy->graph->values.count % 7;
    for (int i = 0; i < copy->graph->ops.count; i += period) {
        Op *op = &copy->graph->ops.items[i];
        op->type = "Other";
        op->backward = op->inputs.count == 1;
    }
    graph_diff_free(same);
    return copy;
}

static void use_graph_diff(const Subject *subject) {
    enum { MOST_OPS = 200 };
    const Model *model = subject->model;
    if (model->graph->ops.count > MOST_OPS || graph_part_in_view(model))
        return;
    Model *copy = edited_copy(model);
    GraphDiff *diff = graph_diff_new(model, copy, NULL, &(Error){0});
    use_outline(graph_diff_outline_new(subject, diff));
    MergedGraph merged = merged_graph_new(diff, diff->pairs.items, subject->shapes);
    Subject both = {.model = merged.model};
    use_outline(graph_diff_lanes_new(&both, diff, &merged, 24, &(int){0}));
    model_release(merged.model);
    graph_diff_free(diff);
    model_release(copy);
}

static void use_graph(const Subject *subject, FILE *sink) {
    const Graph *graph = subject->model->graph;
    use_outline(lanes_new(subject, &(FoldOptions){0}));
    use_outline(listing_new(subject, &(ListingOptions){.fuse = true}));
    use_outline(trace_new(subject, NONE, &TRACE_DEFAULTS));
    if (graph->ops.count)
        use_details(subject, TARGET(OP, graph->ops.count / 2));
    if (graph->values.count)
        use_details(subject, TARGET(VALUE, graph->values.count / 2));
    /* What takes long is done for a share of the inputs. */
    if (graph->values.count % 4 == 1)
        use_boxes(subject);
    if (graph->values.count % 4 == 2)
        use_graph_diff(subject);
    if (graph->values.count % 4 == 0) {
        dot_write(sink, subject, &(FoldOptions){0});
        graph_to_json(&(JsonWriter){.file = sink}, subject);
    }
}

/* The first of several symbolic sizes gets a number. */
static Shapes *infer(const Model *model) {
    Error error;
    Messages names = {0};
    Bindings bindings = {0};
    shapes_size_names(model, NULL, &names);
    if (names.count > 1)
        vec_push(&bindings, {.name = names.items[0], .size = 3});
    Shapes *shapes = shapes_infer(model, &bindings, NULL, &error);
    vec_free(&names);
    vec_free(&bindings);
    return shapes;
}

void use_model(const Model *opened) {
    Model *built =
        opened->graph ? NULL : architecture_graph(opened, model_whole(opened), &(Error){0});
    const Model *model = built ? built : opened;
    FILE *sink = fopen("/dev/null", "w");
    Shapes *shapes = model->graph ? infer(model) : NULL;
    Costs *costs = shapes ? costs_compute(model, shapes) : NULL;
    Subject subject = {.model = model, .shapes = shapes, .costs = costs};
    use_tensors(&subject);
    use_structure(&subject, sink);
    use_plan(&subject);
    if (shapes) {
        use_graph(&subject, sink);
        costs_free(costs);
        shapes_free(shapes);
    }
    fclose(sink);
    model_release(built);
}

/* A few bytes can describe a broadcast of any size, and a check reads every value. */
static bool is_small(const Model *model) {
    bool small = model_totals(model)->elements <= MOST_CHECKED;
    for (int i = 0; small && i < model->spares.count; i++) {
        Model *spare = source_open_spare(model, &model->spares.items[i], NULL, &(Error){0});
        small = !spare || model_totals(spare)->elements <= MOST_CHECKED;
        model_release(spare);
    }
    return small;
}

static void use_sheet(const MapScores *scores, SheetOptions options) {
    Sheet *sheet = sheet_new(scores, options);
    Tiles tiles = {0};
    Line line = {0};
    for_sample(band, sheet->bands.count, ROWS) {
        sheet_add_labels(sheet, &sheet->bands.items[band], &line);
        sheet_tiles(sheet, band, NONE, &tiles);
        for_sample(i, tiles.count, SAMPLES) {
            require(sheet_find_band(sheet, tiles.items[i].cell) == band);
            map_describe_cell(&line, scores, tiles.items[i].cell, WIDTH);
            map_add_worst(&line, scores, tiles.items[i].cell, WIDTH / 4);
        }
        use_line(&line);
    }
    line_free(&line);
    vec_free(&tiles);
    sheet_free(sheet);
}

static void use_map(const Model *model) {
    ModelMap *map = model_map_new(model);
    MapReadings *readings = map_readings_new(map, MAP_PASS_STATS);
    require(map_read(readings, NULL, &(Error){0}));
    MapScores *scores = map_scores_new(readings, METRIC_RMS, false);
    use_sheet(scores, (SheetOptions){map->has_experts, false, true, WIDTH, ROWS});
    map_scores_free(scores);
    map_readings_free(readings);
    model_map_free(map);
}

void use_health(const Model *model) {
    Subject subject = {.model = model};
    use_tensors(&subject);
    if (!is_small(model))
        return;
    Health *health = health_check(model, NULL, &(Error){0});
    require(health);
    use_outline(health_outline_new(&subject, health));
    health_free(health);
    use_map(model);
}

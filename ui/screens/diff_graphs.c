#include "ui/screens/diff_graphs.h"

#include "architecture/graph/build.h"
#include "base/number.h"
#include "report/diff/graph.h"
#include "report/diff/graph_lanes.h"

static Model *with_graph(const Model *model, Error *error) {
    if (model->graph && model->graph->origin != ORIGIN_ARCHITECTURE)
        return model_retain(model);
    if (model_is_live(model))
        return fail_null(error, "%s has recorded no step; diff --graph records one", model->source);
    Error why;
    Model *built = architecture_graph(model, model_whole(model), &why);
    if (!built)
        error_set(error, "%s holds no graph, and none can be built: %s", model->source, why.text);
    return built;
}

DiffGraphs *diff_graphs_new(const Model *first, const Model *second, Progress *progress,
                            Error *error) {
    DiffGraphs *graphs = mem_new(DiffGraphs);
    graphs->first = with_graph(first, error);
    graphs->second = graphs->first ? with_graph(second, error) : NULL;
    if (graphs->second)
        graphs->diff = graph_diff_new(graphs->first, graphs->second, progress, error);
    if (!graphs->diff) {
        diff_graphs_free(graphs);
        return NULL;
    }
    for (int i = 0; i < graphs->diff->pairs.count && !graphs->merged.model; i++) {
        const GraphPair *pair = &graphs->diff->pairs.items[i];
        if (pair->end_edit == pair->first_edit)
            continue;
        graphs->shapes = shapes_infer(pair->first, &(Bindings){0}, progress, error);
        graphs->merged = merged_graph_new(graphs->diff, pair, graphs->shapes);
    }
    graphs->subject.model = graphs->merged.model ? graphs->merged.model : graphs->first;
    return graphs;
}

void diff_graphs_free(DiffGraphs *graphs) {
    if (!graphs)
        return;
    model_release(graphs->merged.model);
    if (graphs->shapes)
        shapes_free(graphs->shapes);
    graph_diff_free(graphs->diff);
    model_release(graphs->first);
    model_release(graphs->second);
    free(graphs);
}

static void show_sameness(const GraphDiff *diff, List *list) {
    Text text = {0};
    text_addf(&text, "No difference in the graphs of %s.",
              number_counted(diff->same_ops, "op").text);
    if (diff->unread)
        text_addf(&text, "\n\nBut the values of %s were not compared.",
                  number_counted(diff->unread, "constant").text);
    list_set_notice(list, diff->unread ? STYLE_WARNING : STYLE_GOOD, text.data);
    text_free(&text);
}

void diff_graphs_show(DiffGraphs *graphs, List *list, bool listed) {
    list_set_notice(list, STYLE_PLAIN, NULL);
    list->cursor = 0;
    list->top = 0;
    if (!graphs->diff->edits.count) {
        show_sameness(graphs->diff, list);
        return;
    }
    int first = NONE;
    Outline *outline = NULL;
    if (!listed && graphs->merged.model)
        outline = graph_diff_lanes_new(&graphs->subject, graphs->diff, &graphs->merged,
                                       list_room(list->screen.app), &first);
    if (first == NONE) { /* there is nothing to draw */
        outline_free(outline);
        outline = graph_diff_outline_new(&graphs->subject, graphs->diff);
    }
    list_set_outline(list, outline);
    if (first != NONE)
        list_move_to(list, first);
}

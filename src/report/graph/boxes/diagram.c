#include "report/graph/boxes/parts.h"

static void lay_out(Diagram *diagram, int room, bool lavish) {
    boxes_measure(diagram, room);
    boxes_place(diagram, lavish);
}

/* A small level that is too wide is tried with less text, unless even the least would not fit. */
static void fit(Diagram *diagram, int room) {
    enum { SMALL = 1000, LESS_ROOM = 6 };
    bool is_small = diagram->spots.count <= SMALL;
    if (is_small)
        lay_out(diagram, 2 * room, true); /* a box may use what those beside it leave */
    if (!is_small || diagram->width > room)
        lay_out(diagram, room, true);
    if (!is_small || diagram->width <= room)
        return;
    lay_out(diagram, 0, false);
    bool can_fit = diagram->width <= room;
    lay_out(diagram, room, false);
    for (int less = room - LESS_ROOM; can_fit && diagram->width > room; less -= LESS_ROOM)
        lay_out(diagram, less, false);
}

Diagram *diagram_new(const Subject *subject, const Folded *folded, const FoldedEdges *edges,
                     int level, int room) {
    Diagram *diagram = mem_new(Diagram);
    *diagram = (Diagram){.subject = subject, .folded = folded, .level = level};
    if (model_is_profiled(folded->model))
        diagram->profiles = folded_profiles(folded);
    boxes_gather(diagram, edges);
    boxes_layer(diagram);
    boxes_wire(diagram);
    boxes_order(diagram);
    boxes_choose_forms(diagram);
    fit(diagram, room);
    boxes_meet_wires(diagram);
    boxes_route(diagram);
    return diagram;
}

void diagram_free(Diagram *diagram) {
    if (!diagram)
        return;
    vec_free(&diagram->boxes);
    vec_free(&diagram->arrows);
    vec_free(&diagram->spots);
    vec_free(&diagram->links);
    vec_free(&diagram->strokes);
    free(diagram->profiles);
    free(diagram->ins);
    free(diagram->layers);
    free(diagram->order);
    free(diagram->colours);
    line_free(&diagram->text.title);
    line_free(&diagram->text.figure);
    for (int i = 0; i < MOST_NOTES; i++)
        line_free(&diagram->text.notes[i]);
    free(diagram);
}

Extent diagram_extent(const Diagram *diagram) {
    return (Extent){0, 0, diagram->width, diagram->height};
}

/* Joins arrows into wires, and gives each wire a spot in the layers that it passes. A wire has one
 * source or one target, so following it down never leads to a box that its source does not feed. It
 * is numbered as the first of its sources. */
#include "report/graph/boxes/parts.h"

enum { MOST_SEPARATE_INPUTS = 4 };

typedef struct {
    int first, last; /* layers */
    int arrow_count;
    bool dropped;
} Course;

typedef struct {
    Diagram *diagram;
    Course *courses; /* by wire */
    int *by_layer;   /* boxes */
    int *starts;     /* by layer, in that; and one more */
} Wiring;

static int span_of(const Diagram *diagram, const Arrow *arrow) {
    return diagram->boxes.items[arrow->to].layer - diagram->boxes.items[arrow->from].layer;
}

static int count_drawn_outs(const Diagram *diagram, int box) {
    const Box *boxes = diagram->boxes.items;
    int count = 0;
    for (int i = boxes[box].first_out; i < boxes[box + 1].first_out; i++)
        if (!diagram->arrows.items[i].named)
            count++;
    return count;
}

/* Many boxes that feed one alone share a trunk. */
static void share_trunk(Diagram *diagram, const int *out_counts, int box) {
    Box *boxes = diagram->boxes.items;
    int count = 0;
    for (int i = boxes[box].first_in; i < boxes[box + 1].first_in; i++) {
        const Arrow *arrow = &diagram->arrows.items[diagram->ins[i]];
        if (!arrow->named && out_counts[arrow->from] == 1)
            count++;
    }
    if (count <= MOST_SEPARATE_INPUTS && !box_is_sink(diagram, box))
        return;
    int wire = NONE;
    for (int i = boxes[box].first_in; i < boxes[box + 1].first_in; i++) {
        const Arrow *arrow = &diagram->arrows.items[diagram->ins[i]];
        if (arrow->named || out_counts[arrow->from] != 1)
            continue;
        wire = wire == NONE ? arrow->from : wire;
        boxes[arrow->from].wire = wire;
    }
}

static void make_wires(Diagram *diagram) {
    for (int i = 0; i < diagram->arrows.count; i++) {
        Arrow *arrow = &diagram->arrows.items[i];
        bool is_forward = arrow->from < arrow->to;
        if (is_forward && (span_of(diagram, arrow) == 1 || box_is_sink(diagram, arrow->to)))
            arrow->named = false; /* a saved value is named only to spare a long wire */
    }
    int *out_counts = mem_array(int, diagram->box_count);
    for (int box = 0; box < diagram->box_count; box++) {
        out_counts[box] = count_drawn_outs(diagram, box);
        diagram->boxes.items[box].wire = out_counts[box] ? box : NONE;
    }
    for (int box = 0; box < diagram->box_count; box++)
        share_trunk(diagram, out_counts, box);
    free(out_counts);
}

static void find_courses(Wiring *wiring) {
    const Diagram *diagram = wiring->diagram;
    const Box *boxes = diagram->boxes.items;
    for (int wire = 0; wire < diagram->box_count; wire++)
        wiring->courses[wire] = (Course){.first = INT32_MAX};
    for (int i = 0; i < diagram->arrows.count; i++) {
        const Arrow *arrow = &diagram->arrows.items[i];
        if (arrow->named)
            continue;
        Course *course = &wiring->courses[boxes[arrow->from].wire];
        course->first = MIN(course->first, boxes[arrow->from].layer);
        course->last = MAX(course->last, boxes[arrow->to].layer);
        course->arrow_count++;
    }
}

static void sort_boxes(Wiring *wiring) {
    const Diagram *diagram = wiring->diagram;
    for (int box = 0; box < diagram->box_count; box++)
        wiring->starts[diagram->boxes.items[box].layer]++;
    for (int layer = 1; layer <= diagram->layer_count; layer++)
        wiring->starts[layer] += wiring->starts[layer - 1];
    for (int box = diagram->box_count - 1; box >= 0; box--)
        wiring->by_layer[--wiring->starts[diagram->boxes.items[box].layer]] = box;
}

/* The wires that pass a layer. */
typedef struct {
    int wires[MOST_SPOTS];
    int count;
} Passing;

/* From those that pass a layer to those that pass the next. */
static void pass_on(const Wiring *wiring, Passing *passing, int layer) {
    int kept = 0;
    for (int i = 0; i < passing->count; i++)
        if (wiring->courses[passing->wires[i]].last > layer + 1)
            passing->wires[kept++] = passing->wires[i];
    passing->count = kept;
    for (int i = wiring->starts[layer]; i < wiring->starts[layer + 1]; i++) {
        int wire = wiring->diagram->boxes.items[wiring->by_layer[i]].wire;
        bool is_new = wire != NONE && wiring->courses[wire].first == layer &&
                      wiring->courses[wire].last > layer + 1;
        for (int k = kept; is_new && k < passing->count; k++)
            is_new = passing->wires[k] != wire;
        if (is_new)
            passing->wires[passing->count++] = wire;
    }
}

static double length_per_arrow(const Course *course) {
    return (double)(course->last - course->first) / course->arrow_count;
}

/* Where too many pass, those that do the least for their length give way to names. */
static void thin_out(Wiring *wiring) {
    Diagram *diagram = wiring->diagram;
    Passing passing = {0};
    for (int layer = 0; layer < diagram->layer_count; layer++) {
        pass_on(wiring, &passing, layer);
        while (passing.count > MOST_PASSING) {
            int worst = 0;
            for (int i = 1; i < passing.count; i++)
                if (length_per_arrow(&wiring->courses[passing.wires[i]]) >=
                    length_per_arrow(&wiring->courses[passing.wires[worst]]))
                    worst = i;
            wiring->courses[passing.wires[worst]].dropped = true;
            passing.wires[worst] = passing.wires[--passing.count];
        }
    }
    for (int i = 0; i < diagram->arrows.count; i++) {
        Arrow *arrow = &diagram->arrows.items[i];
        if (!arrow->named && wiring->courses[diagram->boxes.items[arrow->from].wire].dropped)
            arrow->named = span_of(diagram, arrow) > 1;
    }
    for (int box = 0; box < diagram->box_count; box++)
        if (!count_drawn_outs(diagram, box))
            diagram->boxes.items[box].wire = NONE;
}

static void add_spots(Wiring *wiring) {
    Diagram *diagram = wiring->diagram;
    Passing passing = {0};
    int long_wires = 0;
    for (int layer = 0; layer < diagram->layer_count; layer++) {
        for (int i = wiring->starts[layer]; i < wiring->starts[layer + 1]; i++) {
            diagram->boxes.items[wiring->by_layer[i]].spot = diagram->spots.count;
            vec_push(&diagram->spots, {.box = wiring->by_layer[i], .wire = NONE});
        }
        for (int i = 0; i < passing.count; i++) {
            int wire = passing.wires[i];
            vec_push(&diagram->spots, {.box = NONE, .wire = wire});
            if (!diagram->colours[wire])
                diagram->colours[wire] = 1 + long_wires++ % (LANE_STYLES - 1);
        }
        diagram->layers[layer + 1].first_spot = diagram->spots.count;
        pass_on(wiring, &passing, layer);
    }
}

/* From each spot of the layer that the wire leaves. */
static void link_wire(Diagram *diagram, int layer, int wire, int lower) {
    for (int at = diagram->layers[layer].first_spot; at < diagram->layers[layer + 1].first_spot;
         at++) {
        const Spot *spot = &diagram->spots.items[at];
        if ((spot->box == NONE ? spot->wire : diagram->boxes.items[spot->box].wire) == wire)
            vec_push(&diagram->links, {.upper = at, .lower = lower, .wire = wire});
    }
}

/* `linked` is, by wire, 1 + the last spot that it was led to. */
static void link_spot(Diagram *diagram, int layer, int lower, int *linked) {
    const Box *boxes = diagram->boxes.items;
    int box = diagram->spots.items[lower].box;
    if (box == NONE) {
        link_wire(diagram, layer, diagram->spots.items[lower].wire, lower);
        return;
    }
    for (int i = boxes[box].first_in; i < boxes[box + 1].first_in; i++) {
        const Arrow *arrow = &diagram->arrows.items[diagram->ins[i]];
        int wire = boxes[arrow->from].wire;
        if (arrow->named || linked[wire] == lower + 1)
            continue;
        linked[wire] = lower + 1;
        link_wire(diagram, layer, wire, lower);
    }
}

static void add_links(Diagram *diagram) {
    Layer *layers = diagram->layers;
    int *linked = mem_array(int, diagram->box_count);
    for (int layer = 1; layer <= diagram->layer_count; layer++) {
        int end = layer < diagram->layer_count ? layers[layer + 1].first_spot : 0;
        for (int lower = layers[layer].first_spot; lower < end; lower++)
            link_spot(diagram, layer - 1, lower, linked);
        layers[layer].first_link = diagram->links.count;
    }
    free(linked);
}

void boxes_wire(Diagram *diagram) {
    Wiring wiring = {.diagram = diagram,
                     .courses = mem_array(Course, diagram->box_count),
                     .by_layer = mem_array(int, diagram->box_count),
                     .starts = mem_array(int, diagram->layer_count + 1)};
    diagram->colours = mem_array(uint8_t, diagram->box_count);
    sort_boxes(&wiring);
    make_wires(diagram);
    find_courses(&wiring);
    thin_out(&wiring);
    find_courses(&wiring);
    add_spots(&wiring);
    add_links(diagram);
    free(wiring.courses);
    free(wiring.by_layer);
    free(wiring.starts);
}

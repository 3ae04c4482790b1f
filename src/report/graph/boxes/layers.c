/* Puts each box in a layer under those that feed it. What does not fit in one goes to the next. */
#include "report/graph/boxes/parts.h"

typedef struct {
    Diagram *diagram;
    int *sizes; /* by layer */
    int *skips; /* by layer that is full: a later one, with none but full ones between */
    bool *fed;  /* by box: an input leads to it */
} Layering;

static int layer_with_room(Layering *layering, int from) {
    int layer = from;
    while (layering->skips[layer])
        layer = layering->skips[layer];
    while (from != layer) {
        int next = layering->skips[from];
        layering->skips[from] = layer;
        from = next;
    }
    return layer;
}

/* Returns the layer after the last. */
static int place_early(Layering *layering, bool sinks, int earliest) {
    Diagram *diagram = layering->diagram;
    Box *boxes = diagram->boxes.items;
    int end = earliest;
    for (int box = 0; box < diagram->box_count; box++) {
        if (box_is_sink(diagram, box) != sinks)
            continue;
        layering->fed[box] = box_is_source(diagram, box);
        int layer = layering->fed[box] ? 0 : earliest;
        for (int i = boxes[box].first_in; i < boxes[box + 1].first_in; i++) {
            int from = diagram->arrows.items[diagram->ins[i]].from;
            if (from > box)
                continue;
            layer = MAX(layer, boxes[from].layer + 1);
            layering->fed[box] = layering->fed[box] || layering->fed[from];
        }
        layer = layer_with_room(layering, layer);
        if (++layering->sizes[layer] == MOST_ABREAST)
            layering->skips[layer] = layer + 1;
        boxes[box].layer = layer;
        end = MAX(end, layer + 1);
    }
    return end;
}

/* A box sinks to those that it feeds if that shortens its wires: no input leads to it. */
static void sink(Layering *layering, int box) {
    const Diagram *diagram = layering->diagram;
    Box *boxes = diagram->boxes.items;
    int latest = INT32_MAX;
    for (int i = boxes[box].first_out; i < boxes[box + 1].first_out; i++)
        if (diagram->arrows.items[i].to > box)
            latest = MIN(latest, boxes[diagram->arrows.items[i].to].layer - 1);
    if (latest == INT32_MAX || layering->sizes[latest] == MOST_ABREAST)
        return;
    layering->sizes[boxes[box].layer]--;
    layering->sizes[latest]++;
    boxes[box].layer = latest;
}

void boxes_layer(Diagram *diagram) {
    int most = diagram->box_count + 3;
    Layering layering = {.diagram = diagram,
                         .sizes = mem_array(int, most),
                         .skips = mem_array(int, most),
                         .fed = mem_array(bool, diagram->box_count)};
    int end = place_early(&layering, true, place_early(&layering, false, 1));
    for (int box = diagram->box_count - 1; box >= 0; box--)
        if (!layering.fed[box])
            sink(&layering, box);
    int *numbers = layering.skips; /* without the empty layers */
    for (int layer = 0; layer < end; layer++)
        if (layering.sizes[layer])
            numbers[layer] = diagram->layer_count++;
    for (int box = 0; box < diagram->box_count; box++)
        diagram->boxes.items[box].layer = numbers[diagram->boxes.items[box].layer];
    diagram->layers = mem_array(Layer, diagram->layer_count + 1);
    free(layering.sizes);
    free(layering.skips);
    free(layering.fed);
}

/* Finding boxes, for a cursor. */
#include "report/graph/boxes/parts.h"

static bool is_inner(const Diagram *diagram, int box) {
    return box >= diagram->first_inner && box < diagram->end_inner;
}

int layer_at(const Diagram *diagram, int y) {
    int low = 0;
    int high = diagram->layer_count;
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        if (diagram->layers[middle].y <= y)
            low = middle;
        else
            high = middle;
    }
    return low;
}

int diagram_box_of(const Diagram *diagram, int node) {
    int low = diagram->first_inner;
    int high = diagram->end_inner;
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        if (diagram->boxes.items[middle].node <= node)
            low = middle;
        else
            high = middle;
    }
    return low;
}

int diagram_node_of(const Diagram *diagram, int box) {
    return diagram->boxes.items[box].node;
}

Extent diagram_box_extent(const Diagram *diagram, int box) {
    const Spot *spot = spot_of(diagram, box);
    if (diagram->boxes.items[box].form == FORM_SIGN) /* without its arm */
        return (Extent){spot->x - 1, box_top(diagram, box), 3, 1};
    return (Extent){spot->x - spot->left, box_top(diagram, box), spot->left + 1 + spot->right,
                    spot->height};
}

/* Of a layer's boxes between two columns, the nearest to `x`; or NONE. */
static int nearest_in(const Diagram *diagram, int layer, int x, int left, int right) {
    int best = NONE;
    if (layer < 0 || layer >= diagram->layer_count)
        return NONE;
    for (int i = 0; i < layer_size(diagram, layer); i++) {
        const Spot *spot = spot_at(diagram, layer, i);
        if (is_inner(diagram, spot->box) && spot->x >= left && spot->x <= right &&
            (best == NONE || abs(spot->x - x) < abs(spot_of(diagram, best)->x - x)))
            best = spot->box;
    }
    return best;
}

static int nearest_from(const Diagram *diagram, int layer, int direction, int x) {
    int box = NONE;
    for (; box == NONE && layer >= 0 && layer < diagram->layer_count; layer += direction)
        box = nearest_in(diagram, layer, x, 0, INT32_MAX);
    return box;
}

int diagram_box_near(const Diagram *diagram, int x, int y) {
    int box = nearest_from(diagram, layer_at(diagram, y), 1, x);
    return box == NONE ? nearest_from(diagram, layer_at(diagram, y), -1, x) : box;
}

int diagram_box_at(const Diagram *diagram, int x, int y) {
    int layer = layer_at(diagram, y);
    for (int i = 0; i < layer_size(diagram, layer); i++) {
        int box = spot_at(diagram, layer, i)->box;
        if (!is_inner(diagram, box))
            continue;
        Extent own = diagram_box_extent(diagram, box);
        if (x >= own.x && x < own.x + own.width && y >= own.y && y < own.y + own.height)
            return box;
    }
    return NONE;
}

int diagram_along(const Diagram *diagram, int box, int direction, int preferred) {
    const Box *own = &diagram->boxes.items[box];
    int x = spot_of(diagram, box)->x;
    bool down = direction > 0;
    int best = NONE;
    int64_t best_distance = INT64_MAX;
    for (int i = down ? own->first_out : own->first_in;
         i < (down ? own[1].first_out : own[1].first_in); i++) {
        int other =
            down ? diagram->arrows.items[i].to : diagram->arrows.items[diagram->ins[i]].from;
        int64_t layers = (int64_t)direction * (diagram->boxes.items[other].layer - own->layer);
        int columns = other == preferred ? 0 : 1 + abs(spot_of(diagram, other)->x - x);
        int64_t distance = layers * (diagram->width + 1) + columns;
        if (is_inner(diagram, other) && layers > 0 && distance < best_distance) {
            best = other;
            best_distance = distance;
        }
    }
    return best == NONE ? nearest_from(diagram, own->layer + direction, direction, x) : best;
}

int diagram_beside(const Diagram *diagram, int box, int direction) {
    enum { FURTHEST_LAYER = 3 };
    int layer = diagram->boxes.items[box].layer;
    int x = spot_of(diagram, box)->x;
    int left = direction > 0 ? x + 1 : 0;
    int right = direction > 0 ? INT32_MAX : x - 1;
    int found = NONE;
    for (int away = 0; found == NONE && away <= FURTHEST_LAYER; away++) {
        found = nearest_in(diagram, layer - away, x, left, right);
        if (found == NONE)
            found = nearest_in(diagram, layer + away, x, left, right);
    }
    return found;
}

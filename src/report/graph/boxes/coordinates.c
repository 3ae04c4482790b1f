/* Gives each spot its column. Spots are joined into straight lines that do not cross, the main path
 * first. The lines are packed from the left, and then drawn towards what they are linked to. */
#include "report/graph/boxes/parts.h"

enum { WIDEST_WITHOUT_BENDS = 240, LAYERS_BETWEEN_BENDS = 8 };

typedef struct {
    Diagram *diagram;
    Spot *spots;
    bool lavish;      /* it may spend columns to make boxes alike */
    int *layers;      /* by spot */
    int *ups, *downs; /* by spot: the most boxes on a path that ends, or starts, there */
    int longest;      /* of those paths */
    int *heads;       /* by spot: the top of its line */
    IntVec sorted;    /* heads, each after those on its left */
} Placing;

static void measure_paths(Placing *placing) {
    const Diagram *diagram = placing->diagram;
    const Link *links = diagram->links.items;
    for (int i = 0; i < diagram->links.count; i++) {
        int step = placing->spots[links[i].upper].box == NONE ? 0 : 1;
        int *up = &placing->ups[links[i].lower];
        *up = MAX(*up, placing->ups[links[i].upper] + step);
        placing->longest = MAX(placing->longest, *up);
    }
    for (int i = diagram->links.count - 1; i >= 0; i--) {
        int step = placing->spots[links[i].upper].box == NONE ? 0 : 1;
        int *down = &placing->downs[links[i].upper];
        *down = MAX(*down, placing->downs[links[i].lower] + step);
    }
}

/* The main path, then wires that pass, then the longest paths; of equals, the leftmost. */
static int64_t claim_of(const Placing *placing, const Link *link) {
    const Spot *upper = &placing->spots[link->upper];
    const Spot *lower = &placing->spots[link->lower];
    int64_t length = placing->ups[link->upper] + placing->downs[link->lower];
    if (upper->box != NONE)
        length++;
    int64_t claim = 2 * length;
    if (upper->box == NONE && lower->box == NONE)
        claim = 2 * (int64_t)placing->longest + (length < placing->longest ? -1 : 1);
    return (claim + 1) * 2 * MOST_SPOTS - upper->position - lower->position;
}

/* A trunk that ends in a row of boxes would push them aside if it ran straight into the first. */
static bool ends_in_fan(const Placing *placing, int layer, const Link *link) {
    const Diagram *diagram = placing->diagram;
    if (placing->spots[link->upper].box != NONE || placing->spots[link->lower].box == NONE)
        return false;
    int count = 0;
    for (int i = diagram->layers[layer].first_link; i < diagram->layers[layer + 1].first_link; i++)
        if (diagram->links.items[i].upper == link->upper)
            count++;
    return count > MOST_ABREAST / 2;
}

static bool can_be_straight(const Placing *placing, int layer, const Link *link) {
    const Spot *upper = &placing->spots[link->upper];
    const Spot *lower = &placing->spots[link->lower];
    if (upper->below != NONE || lower->above != NONE || ends_in_fan(placing, layer, link))
        return false;
    for (int i = 0; i < layer_size(placing->diagram, layer); i++) {
        const Spot *other = spot_at(placing->diagram, layer, i);
        if (other->below != NONE &&
            (i < upper->position) != (placing->spots[other->below].position < lower->position))
            return false;
    }
    return true;
}

static void straighten(Placing *placing, int layer) {
    const Diagram *diagram = placing->diagram;
    const Layer *own = &diagram->layers[layer];
    for (;;) {
        const Link *best = NULL;
        for (int i = own->first_link; i < own[1].first_link; i++) {
            const Link *link = &diagram->links.items[i];
            if ((!best || claim_of(placing, link) > claim_of(placing, best)) &&
                can_be_straight(placing, layer, link))
                best = link;
        }
        if (!best)
            return;
        placing->spots[best->upper].below = best->lower;
        placing->spots[best->lower].above = best->upper;
    }
}

/* The spot beside one, or NONE. */
static int beside(const Placing *placing, int spot, int direction) {
    const Diagram *diagram = placing->diagram;
    int layer = placing->layers[spot];
    int position = placing->spots[spot].position + direction;
    if (position < 0 || position >= layer_size(diagram, layer))
        return NONE;
    return diagram->order[diagram->layers[layer].first_spot + position];
}

static int distance(const Spot *left, const Spot *right) {
    int columns = MAX(left->right + 2 + right->left, left->reach + 3);
    if (left->box == NONE && right->box == NONE)
        columns = 2;
    else if (left->box == NONE || right->box == NONE || !right->left)
        columns++;
    return columns + columns % 2;
}

/* Whether it is a frame with no box on its right. */
static bool can_widen(const Placing *placing, int spot) {
    int right = beside(placing, spot, 1);
    return placing->spots[spot].height > 1 && (right == NONE || placing->spots[right].box == NONE);
}

/* The wires beside a line of boxes then run in one column. */
static void widen_line(Placing *placing, int head) {
    Spot *spots = placing->spots;
    int widest = 0;
    for (int at = head; at != NONE; at = spots[at].below)
        if (can_widen(placing, at))
            widest = MAX(widest, spots[at].right);
    for (int at = head; at != NONE; at = spots[at].below)
        if (can_widen(placing, at))
            spots[at].right = widest;
}

static void set_column(Placing *placing, int head, int x) {
    for (int at = head; at != NONE; at = placing->spots[at].below)
        placing->spots[at].x = x;
}

static void pack(Placing *placing) {
    Spot *spots = placing->spots;
    int count = placing->diagram->spots.count;
    int *waits = mem_array(int, count); /* by head: its spots whose left neighbour has no column */
    for (int at = 0; at < count; at++) {
        placing->heads[at] = spots[at].above == NONE ? at : placing->heads[spots[at].above];
        if (spots[at].position)
            waits[placing->heads[at]]++;
    }
    placing->sorted.count = 0;
    for (int at = 0; at < count; at++)
        if (placing->heads[at] == at && !waits[at])
            vec_push(&placing->sorted, at);
    for (int i = 0; i < placing->sorted.count; i++) {
        int x = 0;
        for (int at = placing->sorted.items[i]; at != NONE; at = spots[at].below) {
            int left = beside(placing, at, -1);
            int right = beside(placing, at, 1);
            x = MAX(x, left == NONE ? spots[at].left + spots[at].left % 2
                                    : spots[left].x + distance(&spots[left], &spots[at]));
            if (right != NONE && !--waits[placing->heads[right]])
                vec_push(&placing->sorted, placing->heads[right]);
        }
        set_column(placing, placing->sorted.items[i], x);
    }
    free(waits);
}

/* The leftmost column that the ends of a line are linked to, or INT32_MAX. */
static int leftmost_link(const Placing *placing, int head, int tail) {
    const Diagram *diagram = placing->diagram;
    int x = INT32_MAX;
    const Layer *gap = &diagram->layers[MAX(placing->layers[head] - 1, 0)];
    for (int i = gap->first_link; i < gap[1].first_link; i++)
        if (diagram->links.items[i].lower == head)
            x = MIN(x, placing->spots[diagram->links.items[i].upper].x);
    gap = &diagram->layers[placing->layers[tail]];
    for (int i = gap->first_link; i < gap[1].first_link; i++)
        if (diagram->links.items[i].upper == tail)
            x = MIN(x, placing->spots[diagram->links.items[i].lower].x);
    return x;
}

/* Returns the width. */
static int draw_together(Placing *placing) {
    Spot *spots = placing->spots;
    int width = 0;
    for (int at = 0; at < placing->diagram->spots.count; at++)
        width = MAX(width, spots[at].x + MAX(spots[at].right, spots[at].reach) + 1);
    for (int i = placing->sorted.count - 1; i >= 0; i--) {
        int head = placing->sorted.items[i];
        int tail = head;
        int limit = INT32_MAX;
        for (int at = head; at != NONE; at = spots[at].below) {
            int right = beside(placing, at, 1);
            limit =
                MIN(limit, right == NONE ? width - 1 - MAX(spots[at].right, spots[at].reach)
                                         : spots[right].x - distance(&spots[at], &spots[right]));
            tail = at;
        }
        int wanted = leftmost_link(placing, head, tail);
        if (wanted != INT32_MAX && wanted > spots[head].x)
            set_column(placing, head, MIN(wanted, limit - limit % 2));
    }
    return width;
}

/* Lines that overlap like stairs would push each other right without end, unless they `bend`. */
static void place(Placing *placing, bool bend) {
    Diagram *diagram = placing->diagram;
    for (int at = 0; at < diagram->spots.count; at++) {
        placing->spots[at].above = NONE;
        placing->spots[at].below = NONE;
    }
    for (int layer = 0; layer < diagram->layer_count; layer++)
        if (!bend || (layer + 1) % LAYERS_BETWEEN_BENDS)
            straighten(placing, layer);
    boxes_make_room_for_wires(diagram);
    for (int at = 0; placing->lavish && at < diagram->spots.count; at++)
        if (placing->spots[at].above == NONE)
            widen_line(placing, at);
    pack(placing);
    diagram->width = draw_together(placing);
}

void boxes_place(Diagram *diagram, bool lavish) {
    int count = diagram->spots.count;
    Placing placing = {.diagram = diagram,
                       .spots = diagram->spots.items,
                       .lavish = lavish,
                       .layers = mem_array(int, count),
                       .ups = mem_array(int, count),
                       .downs = mem_array(int, count),
                       .heads = mem_array(int, count)};
    for (int layer = 0; layer < diagram->layer_count; layer++)
        for (int i = 0; i < layer_size(diagram, layer); i++)
            placing.layers[diagram->layers[layer].first_spot + i] = layer;
    measure_paths(&placing);
    place(&placing, false);
    if (diagram->width > WIDEST_WITHOUT_BENDS)
        place(&placing, true);
    free(placing.layers);
    free(placing.ups);
    free(placing.downs);
    free(placing.heads);
    vec_free(&placing.sorted);
}

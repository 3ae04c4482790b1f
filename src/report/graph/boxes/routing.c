/* Leads wires through the gap under each layer. A wire that does not go straight down has a bar in
 * a row of the gap, which all its branches share. Wires never share a cell but to cross. */
#include "report/graph/boxes/parts.h"

enum { MOST_PINS = MOST_ABREAST + 2, MOST_BARS = 2 * MOST_SPOTS, BELOW_THE_GAP = INT32_MAX };

typedef struct {
    int columns[MOST_PINS];
    int count;
} Pins;

typedef struct {
    int wire;
    Pins ups, downs; /* where it goes to the layers above and below */
    int left, right;
    int row;       /* NONE until it has one */
    int upper_bar; /* if the wire has two: the first, from which it comes at `turn`; else NONE */
    int turn;
} Bar;

typedef struct {
    Bar bars[MOST_BARS];
    int count;
} Gap;

static bool has_pin(const Pins *pins, int x) {
    for (int i = 0; i < pins->count; i++)
        if (pins->columns[i] == x)
            return true;
    return false;
}

static void add_pin(Bar *bar, Pins *pins, int x) {
    if (!has_pin(pins, x))
        pins->columns[pins->count++] = x;
    bar->left = MIN(bar->left, x);
    bar->right = MAX(bar->right, x);
}

static Bar new_bar(int wire, int x) {
    return (Bar){.wire = wire, .left = x, .right = x, .row = NONE, .upper_bar = NONE};
}

static void find_bars(const Diagram *diagram, int layer, Gap *gap) {
    gap->count = 0;
    for (int i = diagram->layers[layer].first_link; i < diagram->layers[layer + 1].first_link;
         i++) {
        const Link *link = &diagram->links.items[i];
        int at = 0;
        while (at < gap->count && gap->bars[at].wire != link->wire)
            at++;
        Bar *bar = &gap->bars[at];
        if (at == gap->count)
            gap->bars[gap->count++] = new_bar(link->wire, link->x);
        add_pin(bar, &bar->ups, diagram->spots.items[link->upper].x);
        add_pin(bar, &bar->downs, link->x);
    }
}

static bool is_waiting(const Bar *bar) {
    return bar->row == NONE && bar->left < bar->right;
}

static int count_under(const Pins *pins, const Bar *bar) {
    int count = 0;
    for (int i = 0; i < pins->count; i++)
        if (pins->columns[i] >= bar->left && pins->columns[i] <= bar->right)
            count++;
    return count;
}

static int crossings_if_above(const Bar *upper, const Bar *lower) {
    return count_under(&upper->downs, lower) + count_under(&lower->ups, upper);
}

/* The crossings that it adds by taking a row before the others. NONE if it must wait, for a wire
 * that has to leave a column before it can enter that. */
static int cost_of_next(const Gap *gap, int index) {
    const Bar *bar = &gap->bars[index];
    int cost = 0;
    for (int i = 0; i < gap->count; i++) {
        const Bar *other = &gap->bars[i];
        if (i == index || !is_waiting(other))
            continue;
        if (bar->upper_bar == i)
            return NONE;
        for (int k = 0; k < bar->downs.count; k++)
            if (has_pin(&other->ups, bar->downs.columns[k]))
                return NONE;
        cost += MAX(crossings_if_above(bar, other) - crossings_if_above(other, bar), 0);
    }
    return cost;
}

static bool is_taken(const Gap *gap, int x) {
    for (int i = 0; i < gap->count; i++) {
        const Bar *bar = &gap->bars[i];
        if (has_pin(&bar->ups, x) || has_pin(&bar->downs, x) ||
            (bar->upper_bar != NONE && bar->turn == x))
            return true;
    }
    return false;
}

/* Wires that swap columns wait for each other, so one of them steps aside on its way. */
static void step_aside(Gap *gap) {
    int index = 0;
    while (!is_waiting(&gap->bars[index]) || !gap->bars[index].ups.count)
        index++;
    Bar whole = gap->bars[index];
    int turn = whole.left;
    while (is_taken(gap, turn))
        turn += 2;
    Bar *upper = &gap->bars[index];
    Bar *lower = &gap->bars[gap->count++];
    *upper = new_bar(whole.wire, turn);
    *lower = *upper;
    lower->upper_bar = index;
    lower->turn = turn;
    for (int i = 0; i < whole.ups.count; i++)
        add_pin(upper, &upper->ups, whole.ups.columns[i]);
    for (int i = 0; i < whole.downs.count; i++)
        add_pin(lower, &lower->downs, whole.downs.columns[i]);
}

static void give_row(Gap *gap, Bar *bar) {
    int row = 0;
    for (int i = 0; i < gap->count; i++)
        if (gap->bars[i].left <= bar->right && bar->left <= gap->bars[i].right)
            row = MAX(row, gap->bars[i].row + 1);
    bar->row = row;
}

static void give_rows(Gap *gap) {
    for (;;) {
        int best = NONE;
        int best_cost = INT32_MAX;
        bool any_waits = false;
        for (int i = 0; i < gap->count && best_cost; i++) {
            if (!is_waiting(&gap->bars[i]))
                continue;
            any_waits = true;
            int cost = cost_of_next(gap, i);
            if (cost != NONE && cost < best_cost) {
                best = i;
                best_cost = cost;
            }
        }
        if (!any_waits)
            return;
        if (best == NONE)
            step_aside(gap);
        else
            give_row(gap, &gap->bars[best]);
    }
}

static void add_upright(Diagram *diagram, int wire, int x, int top, int bottom) {
    vec_push(&diagram->strokes, {wire, x, x, top, bottom});
}

/* Bars come first, so that what crosses them is drawn over them. Returns the rows used. */
static int add_strokes(Diagram *diagram, const Gap *gap) {
    int rows = 0;
    for (int i = 0; i < gap->count; i++) {
        const Bar *bar = &gap->bars[i];
        if (bar->row != NONE)
            vec_push(&diagram->strokes, {bar->wire, bar->left, bar->right, bar->row, bar->row});
        rows = MAX(rows, bar->row + 1);
        diagram->width = MAX(diagram->width, bar->right + 1);
    }
    for (int i = 0; rows && i < gap->count; i++) {
        const Bar *bar = &gap->bars[i];
        for (int k = 0; k < bar->ups.count; k++)
            add_upright(diagram, bar->wire, bar->ups.columns[k], NONE, bar->row);
        for (int k = 0; k < bar->downs.count; k++)
            add_upright(diagram, bar->wire, bar->downs.columns[k], bar->row, BELOW_THE_GAP);
        if (bar->upper_bar != NONE)
            add_upright(diagram, bar->wire, bar->turn, gap->bars[bar->upper_bar].row, bar->row);
    }
    return rows;
}

/* Frames may touch, since their borders show the wire. Signs and ports need some between them. */
static bool needs_bare_row(const Diagram *diagram, int layer) {
    const Layer *own = &diagram->layers[layer];
    return own->height == 1 && !own->labelled && own[1].height == 1;
}

void boxes_route(Diagram *diagram) {
    Gap gap;
    int y = 0;
    for (int layer = 0; layer < diagram->layer_count; layer++) {
        Layer *own = &diagram->layers[layer];
        own->y = y;
        find_bars(diagram, layer, &gap);
        give_rows(&gap);
        int rows = add_strokes(diagram, &gap);
        if (!rows && needs_bare_row(diagram, layer)) {
            for (int i = 0; i < gap.count; i++)
                add_upright(diagram, gap.bars[i].wire, gap.bars[i].left, NONE, BELOW_THE_GAP);
            rows = 1;
        }
        y += own->height + (own->labelled ? 1 : 0) + rows;
        own[1].first_stroke = diagram->strokes.count;
    }
    diagram->height = y;
}

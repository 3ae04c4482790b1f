/* Orders each layer so that few wires cross. Sweeps move each spot to the mean of its neighbours.
 * They cannot tell on which side of the boxes a long wire had best run, so several guesses are
 * tried, as many as the size of the level allows. */
#include "report/graph/boxes/parts.h"

enum { MOST_GUESSES = 64, WORK = 40000, SWEEPS = 4 };

typedef struct {
    Diagram *diagram;
    int *sides; /* by wire: below zero is left of the boxes, and the larger the further out */
    int *best;
    int64_t best_crossings, best_shift;
} Ordering;

typedef struct {
    double mean;
    int side, spot;
} Key;

static bool comes_before(const Key *a, const Key *b) {
    if (a->mean != b->mean)
        return a->mean < b->mean;
    return a->side == b->side ? a->spot < b->spot : a->side < b->side;
}

static int side_of(const Ordering *ordering, const Spot *spot) {
    if (spot->box == NONE)
        return ordering->sides[spot->wire];
    const Box *box = &ordering->diagram->boxes.items[spot->box];
    bool is_fed = box[1].first_in > box->first_in;
    return is_fed ? 0 : ordering->sides[spot->box];
}

/* A spot without neighbours on that side stays by the one on its left; at first, on its side. */
static void sort_layer(Ordering *ordering, int layer, bool downwards, bool is_first) {
    Diagram *diagram = ordering->diagram;
    Spot *spots = diagram->spots.items;
    int first = diagram->layers[layer].first_spot;
    int sums[MOST_SPOTS] = {0};
    int counts[MOST_SPOTS] = {0};
    const Layer *gap = &diagram->layers[downwards ? MAX(layer - 1, 0) : layer];
    for (int i = gap->first_link; i < gap[1].first_link && (layer || !downwards); i++) {
        const Link *link = &diagram->links.items[i];
        int own = (downwards ? link->lower : link->upper) - first;
        sums[own] += spots[downwards ? link->upper : link->lower].position;
        counts[own]++;
    }
    Key keys[MOST_SPOTS];
    Key key = {.mean = -1};
    int size = layer_size(diagram, layer);
    for (int i = 0; i < size; i++) {
        key.spot = diagram->order[first + i];
        int own = key.spot - first;
        key.side = counts[own] || is_first ? side_of(ordering, &spots[key.spot]) : key.side + 1;
        if (counts[own])
            key.mean = (double)sums[own] / counts[own];
        else if (is_first)
            key.mean = key.side < 0 ? -1 : MOST_SPOTS;
        int at = i;
        for (; at && comes_before(&key, &keys[at - 1]); at--)
            keys[at] = keys[at - 1];
        keys[at] = key;
    }
    for (int i = 0; i < size; i++) {
        diagram->order[first + i] = keys[i].spot;
        spots[keys[i].spot].position = i;
    }
}

static int count_crossings(const Diagram *diagram, int layer) {
    const Spot *spots = diagram->spots.items;
    const Link *links = diagram->links.items;
    int count = 0;
    for (int i = diagram->layers[layer].first_link; i < diagram->layers[layer + 1].first_link; i++)
        for (int k = diagram->layers[layer].first_link; k < i; k++) {
            int above = spots[links[i].upper].position - spots[links[k].upper].position;
            int below = spots[links[i].lower].position - spots[links[k].lower].position;
            if (above * below < 0 && links[i].wire != links[k].wire)
                count++;
        }
    return count;
}

/* Of orders with as many crossings, the best has its boxes furthest left, and the early ones most.
 */
static void keep_if_best(Ordering *ordering) {
    const Diagram *diagram = ordering->diagram;
    int64_t crossings = 0;
    int64_t shift = 0;
    for (int layer = 0; layer < diagram->layer_count; layer++)
        crossings += count_crossings(diagram, layer);
    for (int box = 0; box < diagram->box_count; box++) {
        const Box *own = &diagram->boxes.items[box];
        int rank = own->spot - diagram->layers[own->layer].first_spot;
        shift += (int64_t)spot_of(diagram, box)->position * (MOST_SPOTS - rank);
    }
    if (crossings > ordering->best_crossings ||
        (crossings == ordering->best_crossings && shift >= ordering->best_shift))
        return;
    ordering->best_crossings = crossings;
    ordering->best_shift = shift;
    memcpy(ordering->best, diagram->order, diagram->spots.count * sizeof *ordering->best);
}

/* The first guess has all wires on the right. The others are the same in every run. */
static void guess_sides(Ordering *ordering, int guess) {
    uint32_t state = (uint32_t)guess * 2654435761U;
    for (int wire = 0; wire < ordering->diagram->box_count; wire++) {
        state = state * 1664525U + 1013904223U;
        ordering->sides[wire] = guess ? (int)(state >> 24) - 96 : 1;
    }
}

static void sweep(Ordering *ordering, int number) {
    const Diagram *diagram = ordering->diagram;
    bool downwards = number % 2 == 0;
    for (int i = number ? 1 : 0; i < diagram->layer_count; i++) {
        int layer = downwards ? i : diagram->layer_count - 1 - i;
        if (layer_size(diagram, layer) > 1)
            sort_layer(ordering, layer, downwards, !number);
    }
}

void boxes_order(Diagram *diagram) {
    int count = diagram->spots.count;
    Ordering ordering = {.diagram = diagram,
                         .sides = mem_array(int, diagram->box_count),
                         .best = mem_array(int, count),
                         .best_crossings = INT64_MAX};
    diagram->order = mem_array(int, count);
    for (int spot = 0; spot < count; spot++)
        diagram->order[spot] = spot;
    int guesses = CLAMP(WORK / (diagram->links.count + count + 1), 1, MOST_GUESSES);
    for (int guess = 0; guess < guesses; guess++) {
        guess_sides(&ordering, guess);
        for (int number = 0; number <= SWEEPS && (guess || ordering.best_crossings); number++) {
            sweep(&ordering, number);
            keep_if_best(&ordering);
        }
        if (!guess && !ordering.best_crossings)
            break;
    }
    free(diagram->order);
    diagram->order = ordering.best;
    for (int layer = 0; layer < diagram->layer_count; layer++)
        for (int position = 0; position < layer_size(diagram, layer); position++)
            spot_at(diagram, layer, position)->position = position;
    free(ordering.sides);
}

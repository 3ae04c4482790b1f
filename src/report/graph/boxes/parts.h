/* What the steps of a diagram's layout share. */
#pragma once

#include "report/graph/boxes/diagram.h"
#include "report/graph/measured.h"

/* These bound the work for a layer, so that the whole is linear. */
enum {
    MOST_ABREAST = 6,  /* boxes in a layer */
    MOST_PASSING = 10, /* wires that run past one */
    MOST_SPOTS = MOST_ABREAST + MOST_PASSING,
};

enum { MOST_WEIGHTS = 3, MOST_NAMED = 3, MOST_NOTES = 1 + MOST_WEIGHTS + MOST_NAMED };

typedef enum {
    BOX_INNER,
    BOX_ENTRY, /* what feeds the level from outside; `node` is that */
    BOX_EXIT,  /* what it feeds; `node` may be NONE */
} BoxRole;

typedef enum {
    FORM_FRAME,
    FORM_SIGN, /* (+) */
    FORM_PORT, /* ● name */
} BoxForm;

typedef struct {
    int node;
    int repeats;             /* the node of the like modules after it, or NONE */
    int value, more_values;  /* the largest that leaves it, or NONE; and how many others do */
    int first_in, first_out; /* in Diagram.ins and .arrows; the next box's end them */
    int layer, spot;
    int wire; /* that leaves it, or NONE. Boxes that feed one box alone may share one */
    int64_t parameters;
    BoxRole role : 8;
    BoxForm form : 8;
} Box;

typedef struct {
    int from, to;
    bool named; /* it has no wire: `to` names `from` */
} Arrow;

/* A place in a layer, for a box or for a wire that passes. Wires run in even columns. */
typedef struct {
    int box, wire;    /* one is NONE */
    int position;     /* from the left */
    int above, below; /* the spots that a straight line joins it to, or NONE */
    int x;            /* of the wire that leaves it */
    int left, right;  /* the columns that it takes on each side of `x` */
    int reach;        /* the same as `right`, with the label of that wire */
    int height;
} Spot;

/* A wire's way from a spot to one in the next layer. */
typedef struct {
    int upper, lower, wire;
    int x; /* where it arrives */
} Link;

/* A straight piece of wire, with rows counted from the top of the gap under a layer. */
typedef struct {
    int wire, left, right, top, bottom;
} Stroke;

typedef struct {
    int first_spot, first_link, first_stroke; /* the next layer's end them */
    int y, height;                            /* of its boxes */
    int text_room;                            /* for each of them */
    bool labelled;                            /* a row of shapes lies under them */
} Layer;

typedef struct {
    Line title, figure; /* on the first row, at its left and right */
    Line notes[MOST_NOTES];
    int note_count;
} BoxText;

struct Diagram {
    const Subject *subject;
    const Folded *folded;
    ModuleProfile *profiles; /* by folded node, or NULL */
    int level;
    int box_count, layer_count;
    int first_inner, end_inner;
    VEC(Box) boxes;    /* each after those that feed it, but for cycles; and one more */
    VEC(Arrow) arrows; /* by `from` */
    int *ins;          /* arrows, by `to` */
    Layer *layers;     /* and one more */
    VEC(Spot) spots;   /* by layer */
    int *order;        /* the same, from left to right */
    VEC(Link) links;   /* by the layer of `upper`, then by `lower` */
    VEC(Stroke) strokes;
    uint8_t *colours; /* by wire: its lane's */
    int width, height;
    BoxText text; /* of the box that was last written */
};

/* The steps, in order. Measuring and placing are done again if the result is too wide. */
void boxes_gather(Diagram *diagram, const FoldedEdges *edges);
void boxes_layer(Diagram *diagram);
void boxes_wire(Diagram *diagram);
void boxes_order(Diagram *diagram);
void boxes_choose_forms(Diagram *diagram);
void boxes_measure(Diagram *diagram, int room);
void boxes_place(Diagram *diagram, bool lavish);
void boxes_meet_wires(Diagram *diagram);
void boxes_route(Diagram *diagram);

/* For boxes_place, once it knows which wires are straight. */
void boxes_make_room_for_wires(Diagram *diagram);

/* Fills diagram->text. */
const BoxText *boxes_write(Diagram *diagram, int box);
void boxes_add_wire_label(const Diagram *diagram, int box, Line *line);

/* The tensor that an op's node has as its input number `i`. NONE for a scalar or a list of axes. */
int boxes_weight(const Folded *folded, int node, int i);

/* An input of the model, or an entry; an output, or an exit. */
bool box_is_source(const Diagram *diagram, int box);
bool box_is_sink(const Diagram *diagram, int box);

static inline Spot *spot_of(const Diagram *diagram, int box) {
    return &diagram->spots.items[diagram->boxes.items[box].spot];
}

static inline int layer_size(const Diagram *diagram, int layer) {
    return diagram->layers[layer + 1].first_spot - diagram->layers[layer].first_spot;
}

static inline Spot *spot_at(const Diagram *diagram, int layer, int position) {
    return &diagram->spots.items[diagram->order[diagram->layers[layer].first_spot + position]];
}

/* The layer that a row lies in, or under. */
int layer_at(const Diagram *diagram, int y);

/* A sign lies level with the text of the boxes beside it. */
static inline int box_top(const Diagram *diagram, int box) {
    const Box *own = &diagram->boxes.items[box];
    const Layer *layer = &diagram->layers[own->layer];
    return own->form != FORM_FRAME && layer->height > 1 ? layer->y + 1 : layer->y;
}

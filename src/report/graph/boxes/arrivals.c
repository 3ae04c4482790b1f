/* Where wires arrive at a box. A box grows to meet them if it can, which saves them a bend. */
#include "report/graph/boxes/parts.h"

enum { WIDEST_GROWTH = 72, SIGN_ARM = 4 };

/* The wires that arrive at a spot, from left to right. */
typedef struct {
    int first_link, end_link;
    const Link *links[MOST_SPOTS]; /* one of each wire */
    int count;
    int middle; /* the one that comes in at the spot's own column */
} Arrivals;

static int upper_position(const Diagram *diagram, const Link *link) {
    return diagram->spots.items[link->upper].position;
}

static Arrivals arrivals_from(const Diagram *diagram, int first_link) {
    const Link *links = diagram->links.items;
    int lower = links[first_link].lower;
    int above = diagram->spots.items[lower].above;
    Arrivals arrivals = {.first_link = first_link};
    int i = first_link;
    while (i < diagram->links.count && links[i].lower == lower) {
        const Link *link = &links[i];
        for (; i < diagram->links.count && links[i].lower == lower && links[i].wire == link->wire;
             i++)
            if (links[i].upper == above)
                link = &links[i];
        int at = arrivals.count++;
        for (;
             at && upper_position(diagram, arrivals.links[at - 1]) > upper_position(diagram, link);
             at--)
            arrivals.links[at] = arrivals.links[at - 1];
        arrivals.links[at] = link;
    }
    arrivals.end_link = i;
    for (int k = 0; k < arrivals.count; k++)
        if (arrivals.links[k]->upper == above)
            arrivals.middle = k;
    return arrivals;
}

static bool is_frame(const Diagram *diagram, const Spot *spot) {
    return spot->box != NONE && diagram->boxes.items[spot->box].form == FORM_FRAME;
}

static int room_for(const Diagram *diagram, const Spot *spot, int wires) {
    if (!wires)
        return 0;
    return is_frame(diagram, spot) ? 2 * wires + 2 : SIGN_ARM;
}

void boxes_make_room_for_wires(Diagram *diagram) {
    for (int i = 0; i < diagram->links.count;) {
        Arrivals arrivals = arrivals_from(diagram, i);
        Spot *spot = &diagram->spots.items[diagram->links.items[i].lower];
        spot->left = MAX(spot->left, room_for(diagram, spot, arrivals.middle));
        spot->right =
            MAX(spot->right, room_for(diagram, spot, arrivals.count - 1 - arrivals.middle));
        i = arrivals.end_link;
    }
}

/* How far a spot may reach to one side of its column. */
static int free_columns(const Diagram *diagram, int layer, const Spot *spot, int direction) {
    int position = spot->position + direction;
    if (position < 0)
        return spot->x;
    if (position == layer_size(diagram, layer))
        return diagram->width + 1 - spot->x;
    const Spot *other = spot_at(diagram, layer, position);
    return abs(other->x - spot->x) - (direction > 0 ? other->left : other->right) - 2;
}

static void set_arrival(Diagram *diagram, const Arrivals *arrivals, int index, int x) {
    for (int i = arrivals->first_link; i < arrivals->end_link; i++)
        if (diagram->links.items[i].wire == arrivals->links[index]->wire)
            diagram->links.items[i].x = x;
}

/* The wires on one side of the middle one. */
static void meet(Diagram *diagram, int layer, const Arrivals *arrivals, int direction) {
    Spot *spot = &diagram->spots.items[diagram->links.items[arrivals->first_link].lower];
    bool framed = is_frame(diagram, spot);
    int margin = framed ? 2 : 0;
    int *extent = direction > 0 ? &spot->right : &spot->left;
    int count = direction > 0 ? arrivals->count - 1 - arrivals->middle : arrivals->middle;
    int room = free_columns(diagram, layer, spot, direction);
    int offsets[MOST_SPOTS];
    for (int i = 0; i < count; i++) {
        const Link *link = arrivals->links[arrivals->middle + direction * (i + 1)];
        const Spot *upper = &diagram->spots.items[link->upper];
        offsets[i] = direction * (upper->x - spot->x);
        int wanted = offsets[i] + margin + 2 * (count - 1 - i);
        bool grows = !framed || (direction > 0 && wanted <= WIDEST_GROWTH);
        if (grows && wanted <= room)
            *extent = MAX(*extent, wanted);
    }
    int least = framed ? 2 : SIGN_ARM;
    for (int i = 0; i < count; i++) {
        int most = (*extent - margin) / 2 * 2 - 2 * (count - 1 - i);
        int offset = CLAMP(offsets[i], least, most);
        set_arrival(diagram, arrivals, arrivals->middle + direction * (i + 1),
                    spot->x + direction * offset);
        least = offset + 2;
    }
}

/* The boxes of a line are as wide as each other, where there is room for all of them to be. */
static void match_widths(Diagram *diagram, int head) {
    Spot *spots = diagram->spots.items;
    for (int start = head; start != NONE;) {
        int widest = 0;
        int room = INT32_MAX;
        int end = start;
        for (; end != NONE; end = spots[end].below) {
            if (!is_frame(diagram, &spots[end]))
                continue;
            int layer = diagram->boxes.items[spots[end].box].layer;
            int own_room = MAX(free_columns(diagram, layer, &spots[end], 1), spots[end].right);
            if (spots[end].right > room || widest > own_room)
                break;
            widest = MAX(widest, spots[end].right);
            room = MIN(room, own_room);
        }
        for (; start != end; start = spots[start].below)
            if (is_frame(diagram, &spots[start]))
                spots[start].right = widest;
    }
}

void boxes_meet_wires(Diagram *diagram) {
    for (int at = 0; at < diagram->spots.count; at++)
        if (diagram->spots.items[at].above == NONE)
            match_widths(diagram, at);
    for (int layer = 1; layer < diagram->layer_count; layer++)
        for (int i = diagram->layers[layer - 1].first_link;
             i < diagram->layers[layer].first_link;) {
            Arrivals arrivals = arrivals_from(diagram, i);
            set_arrival(diagram, &arrivals, arrivals.middle,
                        diagram->spots.items[diagram->links.items[i].lower].x);
            meet(diagram, layer, &arrivals, -1);
            meet(diagram, layer, &arrivals, 1);
            i = arrivals.end_link;
        }
    for (int at = 0; at < diagram->spots.count; at++) {
        const Spot *spot = &diagram->spots.items[at];
        diagram->width = MAX(diagram->width, spot->x + spot->right + 1);
    }
}

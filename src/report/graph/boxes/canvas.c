/* Draws one row of a diagram. */
#include "report/graph/boxes/parts.h"

enum { UP = 1, DOWN = 2, LEFT = 4, RIGHT = 8 };

typedef struct {
    int wire, ways;
} Cell;

static Style wire_style(const Diagram *diagram, int wire) {
    return STYLE_LANE + diagram->colours[wire];
}

static void add_rule(Line *line, Style style, int end) {
    while (line->width < end)
        line_add(line, style, "─");
}

static void add_wire(const Diagram *diagram, int wire, int x, const char *glyph, Line *line) {
    line_pad(line, x);
    line_add(line, wire_style(diagram, wire), glyph);
}

/* A wire that crosses another hides it, so only a true join has more than two ways. */
static void paint(Cell *cells, const Stroke *stroke, int row) {
    for (int x = stroke->left; x <= stroke->right; x++) {
        if (cells[x].wire != stroke->wire)
            cells[x] = (Cell){stroke->wire, 0};
        cells[x].ways |= (row > stroke->top ? UP : 0) | (row < stroke->bottom ? DOWN : 0) |
                         (x > stroke->left ? LEFT : 0) | (x < stroke->right ? RIGHT : 0);
    }
}

static void add_gap_row(const Diagram *diagram, const Layer *layer, int row, Line *line) {
    static const char *const glyphs[] = {" ", "│", "│", "│", "─", "╯", "╮", "┤",
                                         "─", "╰", "╭", "├", "─", "┴", "┬", "┼"};
    Cell *cells = mem_array(Cell, diagram->width);
    for (int i = layer->first_stroke; i < layer[1].first_stroke; i++) {
        const Stroke *stroke = &diagram->strokes.items[i];
        if (row >= stroke->top && row <= stroke->bottom)
            paint(cells, stroke, row);
    }
    for (int x = 0; x < diagram->width; x++)
        if (cells[x].ways)
            add_wire(diagram, cells[x].wire, x, glyphs[cells[x].ways], line);
    free(cells);
}

/* The leftmost wire that arrives at a box in column `x` or after it; or NULL. */
static const Link *next_arrival(const Diagram *diagram, const Box *box, int x) {
    if (!box->layer)
        return NULL;
    const Layer *gap = &diagram->layers[box->layer - 1];
    const Link *next = NULL;
    for (int i = gap->first_link; i < gap[1].first_link; i++) {
        const Link *link = &diagram->links.items[i];
        if (link->lower == box->spot && link->x >= x && (!next || link->x < next->x))
            next = link;
    }
    return next;
}

Extent diagram_add_title(Diagram *diagram, int box, Line *line) {
    const BoxText *text = boxes_write(diagram, box);
    Extent extent = diagram_box_extent(diagram, box);
    if (diagram->boxes.items[box].form != FORM_FRAME) {
        line_add_line(line, &text->title);
        return extent;
    }
    extent = (Extent){extent.x + 1, extent.y + 1, extent.width - 2, 1};
    int end = line->width + extent.width;
    line_space(line, 1);
    line_add_line(line, &text->title);
    line_pad(line, end - 1 - text->figure.width);
    line_add_line(line, &text->figure);
    line_pad(line, end);
    return extent;
}

static void add_frame_row(Diagram *diagram, int box, int row, Style style, Line *line) {
    const Box *own = &diagram->boxes.items[box];
    const Spot *spot = spot_of(diagram, box);
    int right = spot->x + spot->right;
    line_pad(line, spot->x - spot->left);
    if (row == 0) {
        line_add(line, style, "╭");
        for (const Link *link; (link = next_arrival(diagram, own, line->width));) {
            add_rule(line, style, link->x);
            line_add(line, style, "┴");
        }
        add_rule(line, style, right);
        line_add(line, style, "╮");
    } else if (row == spot->height - 1) {
        line_add(line, style, "╰");
        add_rule(line, style, spot->x);
        line_add(line, style, own->wire == NONE ? "─" : "┬");
        add_rule(line, style, right);
        line_add(line, style, "╯");
    } else {
        line_add(line, style, "│");
        if (row == 1) {
            diagram_add_title(diagram, box, line);
        } else {
            line_space(line, 1);
            line_add_line(line, &boxes_write(diagram, box)->notes[row - 2]);
        }
        line_pad(line, right);
        line_add(line, style, "│");
    }
}

/* A sign takes its second wire from the side. */
static void add_bare_row(Diagram *diagram, int box, Line *line) {
    const Box *own = &diagram->boxes.items[box];
    int x = spot_of(diagram, box)->x;
    const Link *left = next_arrival(diagram, own, 0);
    const Link *right = next_arrival(diagram, own, x + 1);
    if (left && left->x < x) {
        add_wire(diagram, left->wire, left->x, "╰", line);
        add_rule(line, wire_style(diagram, left->wire), x - 2);
        add_wire(diagram, left->wire, x - 2, "▸", line);
    }
    line_pad(line, diagram_box_extent(diagram, box).x);
    diagram_add_title(diagram, box, line);
    if (right) {
        add_wire(diagram, right->wire, x + 2, "◂", line);
        add_rule(line, wire_style(diagram, right->wire), right->x);
        add_wire(diagram, right->wire, right->x, "╯", line);
    }
}

static void add_box_row(Diagram *diagram, int box, int y, bool marked, Line *line) {
    const Box *own = &diagram->boxes.items[box];
    const Spot *spot = spot_of(diagram, box);
    const Layer *layer = &diagram->layers[own->layer];
    int row = y - box_top(diagram, box);
    if (row < 0) {
        for (const Link *link; (link = next_arrival(diagram, own, line->width));)
            add_wire(diagram, link->wire, link->x, "│", line);
    } else if (row < spot->height && own->form == FORM_FRAME) {
        add_frame_row(diagram, box, row, marked ? STYLE_BOLD : STYLE_DIM, line);
    } else if (row < spot->height) {
        add_bare_row(diagram, box, line);
    } else if (own->wire != NONE) {
        add_wire(diagram, own->wire, spot->x, "│", line);
        if (y == layer->y + layer->height) {
            line_space(line, 1);
            boxes_add_wire_label(diagram, box, line);
        }
    }
}

void diagram_add_row(Diagram *diagram, int y, int marked, Line *line) {
    if (y < 0 || y >= diagram->height)
        return;
    int layer = layer_at(diagram, y);
    const Layer *own = &diagram->layers[layer];
    int gap_top = own->y + own->height + (own->labelled ? 1 : 0);
    if (y >= gap_top) {
        add_gap_row(diagram, own, y - gap_top, line);
        return;
    }
    for (int position = 0; position < layer_size(diagram, layer); position++) {
        const Spot *spot = spot_at(diagram, layer, position);
        if (spot->box == NONE)
            add_wire(diagram, spot->wire, spot->x, "│", line);
        else
            add_box_row(diagram, spot->box, y, spot->box == marked, line);
    }
}

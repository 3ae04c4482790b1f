#include "ui/term/painter.h"

#include <stdio.h>

static const Character blank = {" ", 1, {NONE, NONE, false, false}};

/* What is to be sent, and the state that it leaves the terminal in. */
typedef struct {
    Text text;
    Pen pen;
    int x, y; /* y is NONE where the place is unknown */
} Output;

typedef VEC(const Character *) Changes;

void painter_reset(Painter *painter, int width, int height) {
    painter_free(painter);
    painter->width = width;
    painter->height = height;
    painter->shown = mem_zeroed((size_t)width * height, sizeof(Character));
    for (int i = 0; i < width * height; i++)
        painter->shown[i] = blank;
}

void painter_free(Painter *painter) {
    free(painter->shown);
    *painter = (Painter){0};
}

/* Text comes last, so that a legend never describes a picture that is still to come. */
static int compare_pens(const Pen *a, const Pen *b) {
    if (a->paper != b->paper)
        return b->paper - a->paper;
    if (a->ink != b->ink)
        return a->ink - b->ink;
    if (a->bold != b->bold)
        return a->bold - b->bold;
    return a->underlined - b->underlined;
}

static int by_pen_and_place(const void *first, const void *second) {
    const Character *a = *(const Character *const *)first;
    const Character *b = *(const Character *const *)second;
    int order = compare_pens(&a->pen, &b->pen);
    return order ? order : (int)(a - b);
}

static bool looks_same(const Character *a, const Character *b) {
    return a->width == b->width && !compare_pens(&a->pen, &b->pen) &&
           text_equal(a->glyph, b->glyph);
}

static void move_to(Output *output, int x, int y) {
    if (output->y != y || output->x > x)
        text_addf(&output->text, "\033[%d;%dH", y + 1, x + 1);
    else if (output->x < x)
        text_addf(&output->text, "\033[%dC", x - output->x);
    output->x = x;
    output->y = y;
}

/* `layer` is 3 for the ink and 4 for the paper. */
static void add_colour(Text *text, int layer, int colour) {
    if (colour == NONE)
        text_addf(text, "%d9;", layer);
    else if (colour & TRUE_COLOUR)
        text_addf(text, "%d8;2;%d;%d;%d;", layer, colour >> 16 & 255, colour >> 8 & 255,
                  colour & 255);
    else
        text_addf(text, "%d8;5;%d;", layer, colour);
}

/* One sequence, with only what changes. */
static void set_pen(Output *output, const Pen *pen) {
    Text *text = &output->text;
    if (!compare_pens(pen, &output->pen))
        return;
    text_add(text, "\033[");
    if (pen->bold != output->pen.bold)
        text_add(text, pen->bold ? "1;" : "22;");
    if (pen->underlined != output->pen.underlined)
        text_add(text, pen->underlined ? "4;" : "24;");
    if (pen->ink != output->pen.ink)
        add_colour(text, 3, pen->ink);
    if (pen->paper != output->pen.paper)
        add_colour(text, 4, pen->paper);
    text->data[text->length - 1] = 'm';
    output->pen = *pen;
}

static void add_character(Output *output, const Character *character, int place, int width) {
    move_to(output, place % width, place / width);
    set_pen(output, &character->pen);
    text_add(&output->text, character->glyph);
    output->x += character->width;
    if (output->x >= width) /* terminals differ on where the last column leaves the cursor */
        output->y = NONE;
}

void painter_show(Painter *painter, const Character *frame, int x, int y) {
    Changes changes = {0};
    for (int i = 0; i < painter->width * painter->height; i++) {
        if (frame[i].width && !looks_same(&frame[i], &painter->shown[i]))
            vec_push(&changes, &frame[i]);
        painter->shown[i] = frame[i];
    }
    if (!changes.count)
        return;
    qsort(changes.items, changes.count, sizeof *changes.items, by_pen_and_place);
    Output output = {.pen = blank.pen, .y = NONE};
    for (int i = 0; i < changes.count; i++)
        add_character(&output, changes.items[i], (int)(changes.items[i] - frame), painter->width);
    set_pen(&output, &blank.pen);
    move_to(&output, x, y);
    fwrite(output.text.data, 1, output.text.length, stdout);
    fflush(stdout);
    text_free(&output.text);
    vec_free(&changes);
}

#include "ui/tensor/palette.h"

#include "base/number.h"
#include "base/unicode.h"
#include "ui/screen.h"

#include <math.h>

enum { BLACK, RED, GREEN, MAGENTA = 5, CYAN };
enum { FINE = 3 }; /* true colours for each step */
enum { STEPS = 8, BEYOND = STEPS + 1, INK = 16, EXACTLY_ZERO = 232, CURSOR = 231 };

/* From zero to the limit, then beyond it. Brightness rises with magnitude on both sides, and every
 * cell is painted, so the terminal's own background does not matter. */
typedef struct {
    int of_256[BEYOND + 1], of_8;
    char glyphs[BEYOND + 2];
    int true_colours[STEPS + 1];
} Side;

static const Side positive = {
    {235, 238, 95, 131, 167, 173, 209, 215, 222, 226},
    RED,
    " ..++**##@",
    {0x262626, 0x4c3534, 0x724540, 0x98564b, 0xbd6953, 0xde8058, 0xf59d60, 0xfebe70, 0xffde90}};
static const Side negative = {
    {235, 238, 60, 61, 68, 74, 75, 117, 153, 51},
    CYAN,
    " ,,--==%%W",
    {0x262626, 0x333b52, 0x3e507c, 0x4667a4, 0x4b80c8, 0x519be3, 0x63b6f5, 0x8bcefd, 0xb8e4ff}};

struct Mark {
    const char *glyph;
    int of_256, of_8;
};

static const struct Mark nan_mark = {"N", 201, MAGENTA};
static const struct Mark inf_mark = {"I", 46, GREEN};

static const Side *side_of(double value) {
    return value < 0 ? &negative : &positive;
}

int palette_rows(void) {
    return terminal_colours() == 256 && unicode_available() ? 2 : 1;
}

static int step_of(const Pool *pool, double value) {
    if (fabs(value) > pool->limit)
        return BEYOND;
    return value == 0 ? 0 : (int)lround(fabs(value) / pool->limit * STEPS);
}

/* Between the two steps around the value. Finer would look the same, and take more bytes, since
 * fewer neighbours would share a colour. */
static int true_colour_of(const Pool *pool, double value) {
    int shade = (int)lround(fabs(value) / pool->limit * STEPS * FINE);
    int low = side_of(value)->true_colours[shade / FINE];
    int high = side_of(value)->true_colours[(shade + FINE - 1) / FINE];
    int colour = TRUE_COLOUR;
    for (int shift = 0; shift < 24; shift += 8) {
        int from = low >> shift & 255;
        int to = high >> shift & 255;
        colour |= (from + (to - from) * (shade % FINE) / FINE) << shift;
    }
    return colour;
}

static int colour_of(const Pool *pool, const Peak *peak) {
    if (!peak)
        return NONE;
    if (peak->value == 0)
        return EXACTLY_ZERO;
    int step = step_of(pool, peak->value);
    if (terminal_has_true_colour() && step != BEYOND)
        return true_colour_of(pool, peak->value);
    return side_of(peak->value)->of_256[step];
}

static const struct Mark *mark_of(const Peak *top, const Peak *bottom) {
    double lower = bottom ? bottom->value : 0;
    if (isnan(top->value) || isnan(lower))
        return &nan_mark;
    return isinf(top->value) || isinf(lower) ? &inf_mark : NULL;
}

static void put_glyph(const Pool *pool, int x, int y, double value, const struct Mark *mark,
                      bool cursor) {
    char own[2] = {0};
    if (!mark)
        own[0] = side_of(value)->glyphs[step_of(pool, value)];
    const char *glyph = mark ? mark->glyph : own;
    if (cursor) {
        Line line = {0};
        line_add(&line, STYLE_BOLD, glyph);
        terminal_put((Rect){x, y, 1, 1}, 0, &line, LOOK_CURSOR);
        line_free(&line);
    } else if (mark) {
        terminal_put_cell(x, y, glyph, BLACK, mark->of_8);
    } else {
        terminal_put_cell(x, y, glyph, side_of(value)->of_8, NONE);
    }
}

/* Many fonts leave a gap above the upper half block, so it serves only where there is no lower. */
static void put_halves(int x, int y, int upper, int lower) {
    if (upper == lower)
        terminal_put_pixels(x, y, " ", NONE, upper);
    else if (lower == NONE)
        terminal_put_pixels(x, y, "▀", upper, NONE);
    else
        terminal_put_pixels(x, y, "▄", lower, upper);
}

void palette_put(const Pool *pool, int x, int y, const Peak *top, const Peak *bottom, int cursor,
                 Rule rule) {
    if (!top)
        return;
    const struct Mark *mark = mark_of(top, bottom);
    const Peak *larger = bottom && fabs(bottom->value) > fabs(top->value) ? bottom : top;
    int step = mark ? 0 : step_of(pool, larger->value);
    if (terminal_colours() != 256) {
        put_glyph(pool, x, y, top->value, mark, cursor);
    } else if (mark) {
        terminal_put_pixels(x, y, mark->glyph, INK, cursor ? CURSOR : mark->of_256);
    } else if (cursor && (top == bottom || step == BEYOND)) { /* it must not hide an outlier */
        terminal_put_pixels(x, y, unicode_available() ? "●" : "+", step > STEPS / 2 ? INK : CURSOR,
                            colour_of(pool, larger));
    } else if (rule && !cursor && unicode_available()) {
        terminal_put_pixels(x, y, rule == RULE_LEFT ? "▏" : "▔", INK, colour_of(pool, larger));
    } else {
        put_halves(x, y, cursor & 1 ? CURSOR : colour_of(pool, top),
                   cursor & 2 ? CURSOR : colour_of(pool, bottom));
    }
}

static void put_text(Rect *row, Style style, const char *before, const char *text) {
    Line line = {0};
    line_addf(&line, style, "%s%s", before, text);
    screen_draw_left(row, &line);
}

static void put_swatch(const Pool *pool, Rect *row, double value) {
    Rect place = rect_take_left(row, 1);
    Peak peak = {value, 0};
    if (place.width && place.height)
        palette_put(pool, place.x, place.y, &peak, &peak, 0, RULE_NONE);
}

static void put_scale(const Pool *pool, Rect *row) {
    int stride = terminal_colours() == 256 ? 1 : 2;
    put_text(row, STYLE_PLAIN, "", number_rounded(pool->negative ? -pool->limit : 0, 3).text);
    rect_take_left(row, 1);
    int first = pool->negative ? -STEPS : 0;
    int last = pool->limit ? STEPS : 0;
    for (int step = first; step <= last; step += stride)
        put_swatch(pool, row, pool->limit / STEPS * step);
    if (pool->limit)
        put_text(row, STYLE_PLAIN, " ", number_rounded(pool->limit, 3).text);
}

static void put_mark(const Pool *pool, Rect *row, double value, const char *name) {
    rect_take_left(row, 2);
    put_swatch(pool, row, value);
    put_text(row, STYLE_ERROR, " ", name);
}

void palette_put_legend(const Pool *pool, Rect *row) {
    put_scale(pool, row);
    if (pool->clipped) {
        double beyond = nextafter(pool->limit, INFINITY);
        rect_take_left(row, 2);
        if (pool->negative)
            put_swatch(pool, row, -beyond);
        put_swatch(pool, row, beyond);
        put_text(row, STYLE_DIM, " ", "beyond");
    }
    if (pool->nan)
        put_mark(pool, row, NAN, "NaN");
    if (pool->inf)
        put_mark(pool, row, INFINITY, "Inf");
}

#include "ui/tensor/picture.h"

#include "base/number.h"
#include "report/ruler.h"
#include "ui/screen.h"
#include "ui/tensor/palette.h"

enum { LABEL_ROWS = 3, LABEL_GAP = 3, TOKEN_COLUMNS = 12 };

/* Characters that a head must take, down and across, to be ruled off. */
static const int rule_room[2] = {2, 3};

Rect picture_canvas(const Picture *picture, Rect area) {
    const Plane *plane = &picture->pool.plane;
    if (picture->guides.axes[ACROSS] != NONE)
        rect_spare_top(&area, 3);
    rect_take_left(&area, picture->guides.name_width);
    rect_spare_top(&area, 2);
    rect_spare_bottom(&area, 1);
    rect_take_right(&area, 1);
    long long last = plane_label(plane, DOWN, plane->sizes[DOWN] - 1);
    rect_take_left(&area, snprintf(NULL, 0, "%lld ", last));
    return area;
}

/* Of the upper or lower half of a character in the canvas; NULL where the picture has none. */
static const Peak *peak_at(const Picture *picture, int x, int y, bool lower) {
    int pixel = y * palette_rows();
    if (lower)
        pixel += palette_rows() - 1;
    int row = pixel / picture->pixels[DOWN];
    int column = x / picture->pixels[ACROSS];
    if (row >= picture->pool.cells[DOWN] || column >= picture->pool.cells[ACROSS])
        return NULL;
    const Peak *peak = pool_peak(&picture->pool, row, column);
    return peak->position == NONE ? NULL : peak;
}

int64_t picture_position_at(const Picture *picture, Rect area, int x, int y) {
    Rect canvas = picture_canvas(picture, area);
    Peak peak = {0, NONE};
    for (int half = 0; half < 2 && rect_holds(canvas, x, y); half++) {
        const Peak *own = peak_at(picture, x - canvas.x, y - canvas.y, half);
        if (own)
            peak_offer(&peak, *own);
    }
    return peak.position;
}

static int middle_pixel(const Picture *picture, int direction, int64_t cell) {
    return (int)cell * picture->pixels[direction] + (picture->pixels[direction] - 1) / 2;
}

typedef struct {
    int64_t next, step;
} Ticks;

/* Round rows or columns, at least `apart` pixels from each other. */
static Ticks ticks_of(const Picture *picture, int direction, int apart) {
    const Pool *pool = &picture->pool;
    int64_t least = ceil_div(apart, picture->pixels[direction]) * pool->per[direction];
    int64_t step = (int64_t)round_from((double)least);
    return (Ticks){ceil_div(pool->region.start[direction], step) * step, step};
}

static bool next_tick(const Picture *picture, int direction, Ticks *ticks, long long *label,
                      int *pixel) {
    const Pool *pool = &picture->pool;
    int64_t offset = ticks->next - pool->region.start[direction];
    *label = plane_label(&pool->plane, direction, ticks->next);
    ticks->next += ticks->step;
    if (offset >= pool->region.count[direction])
        return false;
    *pixel = middle_pixel(picture, direction, offset / pool->per[direction]);
    return true;
}

static void put_word(Rect area, int x, int y, Style style, const char *word) {
    Line line = {0};
    line_add(&line, style, word);
    if (x >= 0 && x + line.width <= area.width)
        terminal_put((Rect){area.x + x, area.y, line.width, area.height}, y, &line, LOOK_NORMAL);
    line_free(&line);
}

/* The first index under a row or column of characters, or NONE past the picture. */
static int64_t index_at(const Picture *picture, int direction, int character) {
    const Pool *pool = &picture->pool;
    int cell = character * (direction == DOWN ? palette_rows() : 1) / picture->pixels[direction];
    if (character < 0 || cell >= pool->cells[direction])
        return NONE;
    return plane_label(&pool->plane, direction,
                       pool->region.start[direction] + cell * pool->per[direction]);
}

static bool starts_head(const Picture *picture, int direction, int character) {
    int64_t index = index_at(picture, direction, character);
    const Meaning *heads = guides_heads(&picture->guides, direction);
    if (!heads || index == NONE)
        return false;
    return !character || meaning_divides(heads, index_at(picture, direction, character - 1), index);
}

/* Where heads are too narrow, only the queries, keys and values are ruled off from each other. */
static bool follows_rule(const Picture *picture, int direction, int character) {
    if (!character || !starts_head(picture, direction, character))
        return false;
    const Meaning *heads = guides_heads(&picture->guides, direction);
    HeadPlace place = meaning_head(heads, index_at(picture, direction, character));
    HeadPlace before = meaning_head(heads, index_at(picture, direction, character - 1));
    int64_t span = picture->guides.head_size;
    if (place.of && place.of != before.of)
        span *= place.of->group;
    int64_t room = index_at(picture, direction, rule_room[direction]);
    return room == NONE || span >= room - index_at(picture, direction, 0);
}

static void put_name(const Picture *picture, int direction, int64_t index, Rect place, int *end) {
    Line line = {0};
    int width = guides_heads(&picture->guides, ACROSS) ? INT32_MAX : TOKEN_COLUMNS;
    guides_add_name(&line, STYLE_TYPE, &picture->guides, direction, index,
                    direction == DOWN ? place.width - 1 : width);
    if (line.width <= place.width)
        terminal_put(place, 0, &line, LOOK_NORMAL);
    *end = place.x + line.width;
    line_free(&line);
}

/* A head is named where it starts. A row or column of several tokens is named by its first. */
static void draw_names(const Picture *picture, Rect area, Rect canvas) {
    int end = NONE;
    bool has_heads = guides_heads(&picture->guides, DOWN);
    for (int y = 0; picture->guides.name_width && y < canvas.height; y++) {
        int64_t index = index_at(picture, DOWN, y);
        bool is_new = index != NONE && index != index_at(picture, DOWN, y - 1);
        if (has_heads ? starts_head(picture, DOWN, y) : is_new)
            put_name(picture, DOWN, index,
                     (Rect){area.x, canvas.y + y, picture->guides.name_width, 1}, &end);
    }
    end = NONE;
    has_heads = guides_heads(&picture->guides, ACROSS);
    for (int x = 0; canvas.y - area.y > 1 && x < canvas.width; x++) {
        int64_t index = index_at(picture, ACROSS, x);
        bool is_new = index != NONE && index != index_at(picture, ACROSS, x - 1);
        if (canvas.x + x > end && (has_heads ? starts_head(picture, ACROSS, x) : is_new))
            put_name(picture, ACROSS, index, (Rect){canvas.x + x, area.y, canvas.width - x, 1},
                     &end);
    }
}

static Rule rule_at(const Picture *picture, int x, int y) {
    if (follows_rule(picture, ACROSS, x))
        return RULE_LEFT;
    return follows_rule(picture, DOWN, y) ? RULE_ABOVE : RULE_NONE;
}

static void draw_row_labels(const Picture *picture, Rect gutter, int cursor) {
    int rows = palette_rows();
    int pixel;
    long long label;
    char text[24];
    Ticks ticks = ticks_of(picture, DOWN, picture->pixels[DOWN] > 1 ? rows : LABEL_ROWS * rows);
    while (next_tick(picture, DOWN, &ticks, &label, &pixel)) {
        int length = snprintf(text, sizeof text, "%lld", label);
        put_word(gutter, gutter.width - 1 - length, pixel / rows, STYLE_DIM, text);
    }
    if (cursor != NONE)
        put_word(gutter, gutter.width - 1, cursor / rows, STYLE_ACCENT, "▸");
}

/* The cursor's mark takes the place of a label that it would cut. */
static void draw_column_labels(const Picture *picture, Rect row, int cursor) {
    const Plane *plane = &picture->pool.plane;
    const char *sign = plane_is_folded(plane) ? "+" : "";
    int pixel;
    long long label = plane->sizes[ACROSS] - 1;
    char text[24];
    Ticks ticks = ticks_of(picture, ACROSS, snprintf(NULL, 0, "%s%lld", sign, label) + LABEL_GAP);
    while (next_tick(picture, ACROSS, &ticks, &label, &pixel)) {
        int length = snprintf(text, sizeof text, "%s%lld", sign, label);
        int x = MAX(pixel - (length - 1) / 2, 0);
        if (cursor < x || cursor >= x + length)
            put_word(row, x, 0, STYLE_DIM, text);
    }
    put_word(row, cursor, 0, STYLE_ACCENT, "▾");
}

static void draw_legend(const Pool *pool, Rect row) {
    Line line = {0};
    palette_put_legend(pool, &row);
    rect_take_right(&row, 1);
    if (pool->plane.array->dtype->repr == REPR_C128)
        line_add_fact(&line, STYLE_DIM, "magnitudes");
    if (pool->per[DOWN] * pool->per[ACROSS] > 1)
        line_add_fact(&line, STYLE_DIM, "%slargest of %s×%s",
                      row.width - line.width > 42 ? "each cell is the " : "",
                      number_grouped(pool->per[DOWN]).text, number_grouped(pool->per[ACROSS]).text);
    rect_take_left(&row, 3);
    screen_draw_line(row, &line);
}

void picture_draw(const Picture *picture, Rect area, const Spot *cursor) {
    Rect canvas = picture_canvas(picture, area);
    int rows = palette_rows();
    int down = cursor ? middle_pixel(picture, DOWN, cursor->at[DOWN]) : NONE;
    int across = cursor ? middle_pixel(picture, ACROSS, cursor->at[ACROSS]) : NONE;
    for (int y = 0; y < canvas.height; y++)
        for (int x = 0; x < canvas.width; x++) {
            bool has_cursor = x == across && y == down / rows;
            int cursor_half = has_cursor ? 1 << (down % rows) : 0;
            palette_put(&picture->pool, canvas.x + x, canvas.y + y, peak_at(picture, x, y, false),
                        peak_at(picture, x, y, true), cursor_half, rule_at(picture, x, y));
        }
    draw_row_labels(picture, (Rect){area.x, canvas.y, canvas.x - area.x, canvas.height}, down);
    draw_column_labels(
        picture, (Rect){canvas.x, canvas.y - 1, canvas.width, MIN(canvas.y - area.y, 1)}, across);
    draw_names(picture, area, canvas);
    draw_legend(&picture->pool, rect_spare_bottom(&area, 1));
}

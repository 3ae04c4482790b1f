/* The Map's heading with its scale, the grid, the list of the worst, and the cursor's cell. */
#include "report/doubts.h"
#include "report/map/figures.h"
#include "ui/screens/map.h"

enum { INK = 16, PAPER = 231, QUIET = 250, BROKEN = 201, DARK_SHADES = 3 };
enum { NARROWEST_LIST = 13, WIDEST_LIST = 64 };

/* Every cell is painted, so the terminal's own background does not matter. */
static const int above[MAP_SHADES + 1] = {236, 238, 95, 131, 167, 173, 209, 215, 221};
static const int below[MAP_SHADES + 1] = {236, 238, 60, 61, 68, 74, 75, 117, 51};

static void paint(Rect place, const MapScore *score, const char *text, bool has_cursor) {
    Line line = {0};
    line_add_right(&line, has_cursor ? STYLE_BOLD : map_style(score), text, place.width);
    bool has_shade = score->state >= SCORE_KNOWN;
    if (terminal_colours() != 256 || !has_shade) {
        terminal_put(place, 0, &line, has_cursor ? LOOK_CURSOR : LOOK_NORMAL);
    } else if (has_cursor || score->state == SCORE_BROKEN) {
        terminal_put_cell(place.x, place.y, line.text.data, INK, has_cursor ? PAPER : BROKEN);
    } else {
        int shade = abs(score->shade);
        terminal_put_cell(place.x, place.y, line.text.data, shade > DARK_SHADES ? INK : QUIET,
                          score->shade < 0 ? below[shade] : above[shade]);
    }
    line_free(&line);
}

/* Colour says enough, but for what is no number, dead or the worst of all. */
static const char *glyph_of(const MapScores *scores, const Tile *tile) {
    const MapScore *score = &scores->cells[tile->cell];
    bool is_dead = score->value == 0 && score->shade < 0;
    if (terminal_colours() != 256 || score->state != SCORE_KNOWN || is_dead)
        return map_glyph(score);
    if (scores->worst_count && scores->worst[0] == tile->cell)
        return "●";
    return tile->has_cursor ? "○" : " ";
}

static void draw_tiles(const MapScreen *screen, int band, Rect row) {
    const MapScores *scores = screen->scores;
    Tiles tiles = {0};
    sheet_tiles(screen->sheet, band, screen->cursor, &tiles);
    for (const Tile *tile = tiles.items; tile < vec_end(&tiles); tile++) {
        int x = tile->x - screen->left;
        if (x < screen->sheet->label_width || x + tile->width > row.width)
            continue;
        Digits figure = map_figure(scores, tile->cell, tile->width - 1);
        paint((Rect){row.x + x, row.y, tile->width, 1}, &scores->cells[tile->cell],
              tile->has_figure ? figure.text : glyph_of(scores, tile), tile->has_cursor);
    }
    vec_free(&tiles);
}

static void draw_labels(const MapScreen *screen, const SheetBand *band, Rect row) {
    const MapSection *section = &screen->mapped->map->sections.items[band->section];
    bool scrolls = band->kind == BAND_HEADER || !section->title;
    int kept = scrolls && screen->left ? screen->sheet->label_width : 0;
    Line line = {0};
    sheet_add_labels(screen->sheet, band, &line);
    rect_take_left(&row, kept);
    terminal_put_from(row, 0, &line, scrolls ? screen->left + kept : 0, LOOK_NORMAL);
    line_free(&line);
}

static void draw_grid(const MapScreen *screen) {
    const Sheet *sheet = screen->sheet;
    Rect grid = screen->grid;
    for (int pane = 0; pane < sheet->panes; pane++) {
        Rect area = rect_take_left(&grid, sheet->pane_width);
        int end = MIN((pane + 1) * sheet->pane_height, sheet->bands.count);
        for (int at = pane * sheet->pane_height + screen->top; at < end && area.height; at++) {
            SheetBand band = sheet->bands.items[at];
            bool is_of_stack = screen->mapped->map->sections.items[band.section].title;
            bool is_covered = screen->top && at == screen->top && is_of_stack && area.height > 1;
            if (is_covered && band.kind == BAND_ROWS)
                band.kind = BAND_HEADER;
            Rect row = rect_take_top(&area, 1);
            draw_labels(screen, &band, row);
            if (band.kind == BAND_ROWS)
                draw_tiles(screen, at, row);
        }
    }
}

static void draw_worst(const MapScreen *screen) {
    const MapScores *scores = screen->scores;
    Rect list = screen->list;
    if (!list.width || !list.height || !scores->worst_count)
        return;
    Line line = {0};
    line_add(&line, STYLE_BOLD, map_worst_title(scores->metric));
    terminal_put((Rect){list.x, list.y - 1, list.width, 1}, 0, &line, LOOK_NORMAL);
    for (int i = 0; i < scores->worst_count; i++) {
        line_clear(&line);
        map_add_worst(&line, scores, scores->worst[i], list.width);
        terminal_put(list, i, &line,
                     scores->worst[i] == screen->cursor ? LOOK_CURSOR : LOOK_NORMAL);
    }
    line_free(&line);
}

static void put_swatch(Rect *row, int shade, const char *text) {
    MapScore score = {.value = 1, .shade = shade, .state = SCORE_KNOWN};
    if (!text)
        text = terminal_colours() == 256 ? " " : map_glyph(&score);
    if (row->height && text_columns(text) <= row->width)
        paint(rect_take_left(row, text_columns(text)), &score, text, false);
}

static void put_types(Rect *row, const MapScores *scores) {
    Line line = {0};
    for (const MapType *type = scores->types; type < scores->types + scores->type_count; type++) {
        rect_take_left(row, 2);
        put_swatch(row, type->shade, type->name);
        line_addf(&line, STYLE_PLAIN, " %s", map_number(METRIC_BITS, type->bits, 4).text);
        screen_draw_left(row, &line);
    }
}

static void put_scale(Rect *row, const MapScores *scores) {
    int digits = map_digits(scores).most;
    bool has_ends = !scores->by_column && scores->shared.count;
    bool is_size = metric_is_size(scores->metric);
    Line line = {0};
    line_space(&line, 2);
    if (has_ends)
        line_addf(&line, STYLE_PLAIN, "%s ",
                  map_number(scores->metric, scores->shared.low, digits).text);
    screen_draw_left(row, &line);
    for (int shade = is_size ? -MAP_SHADES : 0; shade <= MAP_SHADES; shade += is_size ? 2 : 1)
        put_swatch(row, shade, NULL);
    if (has_ends)
        line_addf(&line, STYLE_PLAIN, " %s",
                  map_number(scores->metric, scores->shared.high, digits).text);
    if (scores->by_column)
        line_add(&line, STYLE_PLAIN, " by column");
    screen_draw_left(row, &line);
}

static void describe_state(Line *line, const MapScreen *screen) {
    const MapReadings *readings = screen->scores->readings;
    const Error *failure = &screen->failures[readings->pass];
    const Model *second = screen->mapped->second;
    bool is_of_sample = readings->pass == MAP_PASS_SAMPLE;
    if (*failure->text)
        line_add_fact(line, STYLE_WARNING, "r reads again: %s", failure->text);
    else if (is_of_sample && !readings->done)
        line_add_fact(line, STYLE_WARNING, "waiting for a step");
    else if (screen->outdated && !is_of_sample && readings->pass != MAP_PASS_HEADERS)
        line_add_fact(line, STYLE_WARNING, "the process has moved on (r)");
    if (!screen->passes[readings->pass] && !*failure->text && readings->step != NONE)
        line_add_fact(line, STYLE_DIM, "step %s", number_grouped(readings->step).text);
    map_describe_gaps(line, screen->scores);
    Line doubts = {0};
    if (second)
        describe_doubts_briefly(&doubts, &second->doubts);
    if (doubts.width)
        line_add_fact(line, STYLE_WARNING, "the second: %s", text_string(&doubts.text));
    line_free(&doubts);
    sheet_describe_sharing(line, screen->sheet);
    map_describe_losses(line, screen->scores);
}

static void draw_heading(const MapScreen *screen, Rect row) {
    const MapScores *scores = screen->scores;
    Line line = {0};
    line_addf(&line, STYLE_BOLD, " %s", map_metric_title(scores->metric));
    if (screen->mapped->map->diff && metric_pass(scores->metric) != MAP_PASS_DIFF)
        line_addf(&line, STYLE_DIM, " of the %s",
                  scores->metric == METRIC_BITS ? "second" : "first");
    screen_draw_left(&row, &line);
    if (scores->metric == METRIC_BITS)
        put_types(&row, scores);
    else
        put_scale(&row, scores);
    rect_take_left(&row, 2);
    describe_state(&line, screen);
    screen_draw_line(row, &line);
}

void map_screen_lay_out(MapScreen *screen, Rect area) {
    rect_take_top(&area, 1);
    rect_take_bottom(&area, 1);
    sheet_free(screen->sheet);
    screen->sheet = sheet_new(screen->scores, (SheetOptions){screen->by_experts, screen->is_zoomed,
                                                             true, area.width, area.height});
    screen->grid = rect_take_left(&area, screen->sheet->panes * screen->sheet->pane_width);
    rect_take_left(&area, area.width > WIDEST_LIST / 2 ? 3 : 1);
    rect_take_top(&area, 1);
    screen->list = rect_take_left(&area, area.width < NARROWEST_LIST ? 0 : WIDEST_LIST);
    map_screen_settle_cursor(screen);
}

void map_screen_draw(MapScreen *screen, Rect area) {
    map_screen_lay_out(screen, area);
    draw_heading(screen, rect_take_top(&area, 1));
    draw_grid(screen);
    draw_worst(screen);
    Line line = {0};
    line_space(&line, 1);
    if (screen->cursor != NONE)
        map_describe_cell(&line, screen->scores, screen->cursor, area.width - 1);
    screen_draw_line(rect_take_bottom(&area, 1), &line);
}

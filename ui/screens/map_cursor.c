/* The Map's cursor is on a cell. It moves from tile to tile, and lands on the worst of each. */
#include "ui/screens/map.h"

static int distance_to(const Tile *tile, int x) {
    return x < tile->x ? tile->x - x : MAX(x - (tile->x + tile->width - 1), 0);
}

/* Its `cell` is NONE if the band has no tile. */
static Tile nearest_tile(const Sheet *sheet, int band, int x) {
    Tiles tiles = {0};
    Tile nearest = {.cell = NONE};
    sheet_tiles(sheet, band, NONE, &tiles);
    for (int i = 0; i < tiles.count; i++)
        if (!i || distance_to(&tiles.items[i], x) < distance_to(&nearest, x))
            nearest = tiles.items[i];
    vec_free(&tiles);
    return nearest;
}

/* The cursor's own tile, or one that is `steps` beside it. */
static Tile tile_beside(const MapScreen *screen, int band, int steps) {
    Tiles tiles = {0};
    Tile found = {.cell = NONE};
    sheet_tiles(screen->sheet, band, screen->cursor, &tiles);
    for (int i = 0; i < tiles.count; i++)
        if (tiles.items[i].has_cursor && i + steps >= 0 && i + steps < tiles.count)
            found = tiles.items[i + steps];
    vec_free(&tiles);
    return found;
}

/* Goes to the first band with a tile, from `band` on in that direction. */
static void land(MapScreen *screen, int band, int direction, int x) {
    const Sheet *sheet = screen->sheet;
    for (; band >= 0 && band < sheet->bands.count; band += direction) {
        Tile tile = nearest_tile(sheet, band, x);
        if (tile.cell != NONE) {
            screen->cursor = tile.cell;
            return;
        }
    }
}

static void move_down(MapScreen *screen, int from, int lines) {
    Tile own = tile_beside(screen, from, 0);
    int band = CLAMP(from + lines, 0, screen->sheet->bands.count - 1);
    bool is_cut_short = band != from + lines;
    land(screen, band, (lines > 0) != is_cut_short ? 1 : -1, own.x + own.width / 2);
}

static void move_across(MapScreen *screen, int from, int direction) {
    const Sheet *sheet = screen->sheet;
    Tile next = tile_beside(screen, from, direction);
    int pane = from / sheet->pane_height + direction;
    int band = MIN(from + direction * sheet->pane_height, sheet->bands.count - 1);
    if (next.cell != NONE)
        screen->cursor = next.cell;
    else if (pane >= 0 && pane * sheet->pane_height < sheet->bands.count)
        land(screen, band, 1, direction > 0 ? 0 : sheet->pane_width);
}

static void step_worst(MapScreen *screen, int direction) {
    const MapScores *scores = screen->scores;
    int next = 0;
    for (int i = 0; i < scores->worst_count; i++)
        if (scores->worst[i] == screen->cursor)
            next = (i + direction + scores->worst_count) % scores->worst_count;
    if (scores->worst_count)
        screen->cursor = scores->worst[next];
    if (sheet_find_band(screen->sheet, screen->cursor) == NONE)
        screen->by_experts = false;
}

static int lines_of(const MapScreen *screen, Action action) {
    int page = MAX(screen->grid.height - 1, 1);
    int all = screen->sheet->bands.count;
    const struct {
        Action up, down;
        int lines;
    } moves[] = {{ACTION_UP, ACTION_DOWN, 1},
                 {ACTION_WHEEL_UP, ACTION_WHEEL_DOWN, WHEEL_ROWS},
                 {ACTION_PAGE_UP, ACTION_PAGE_DOWN, page},
                 {ACTION_HOME, ACTION_END, all}};
    for (int i = 0; i < COUNT_OF(moves); i++)
        if (action == moves[i].up || action == moves[i].down)
            return action == moves[i].up ? -moves[i].lines : moves[i].lines;
    return 0;
}

bool map_screen_move(MapScreen *screen, Action action) {
    if (screen->cursor == NONE)
        return false;
    int band = sheet_find_band(screen->sheet, screen->cursor);
    if (lines_of(screen, action))
        move_down(screen, band, lines_of(screen, action));
    else if (action == ACTION_LEFT || action == ACTION_RIGHT)
        move_across(screen, band, action == ACTION_RIGHT ? 1 : -1);
    else if (action == ACTION_NEXT_MATCH || action == ACTION_PREVIOUS_MATCH)
        step_worst(screen, action == ACTION_NEXT_MATCH ? 1 : -1);
    else
        return false;
    screen->has_moved = true;
    return true;
}

static int cell_at(const MapScreen *screen, int x, int y) {
    const Sheet *sheet = screen->sheet;
    if (rect_holds(screen->list, x, y) && y - screen->list.y < screen->scores->worst_count)
        return screen->scores->worst[y - screen->list.y];
    if (!rect_holds(screen->grid, x, y))
        return NONE;
    int across = x - screen->grid.x + screen->left;
    int line = y - screen->grid.y + screen->top;
    int band = across / MAX(sheet->pane_width, 1) * sheet->pane_height + line;
    if (line >= sheet->pane_height || band >= sheet->bands.count)
        return NONE;
    return nearest_tile(sheet, band, across % MAX(sheet->pane_width, 1)).cell;
}

bool map_screen_point(MapScreen *screen, int x, int y) {
    int cell = cell_at(screen, x, y);
    if (cell == NONE)
        return false;
    screen->cursor = cell;
    screen->has_moved = true;
    if (sheet_find_band(screen->sheet, cell) == NONE)
        screen->by_experts = false;
    return true;
}

/* Scrolls on until no tile is cut on the left, since half a number would be a wrong one. */
static int to_whole_tile(const MapScreen *screen, int band) {
    int margin = screen->sheet->label_width;
    Tile first = nearest_tile(screen->sheet, band, screen->left + margin);
    if (screen->left <= 0)
        return 0;
    return first.x - margin + (first.x < screen->left + margin ? first.width : 0);
}

/* The top line and the labels on the left stay in view, and cover what scrolls under them. */
static void scroll_to_cursor(MapScreen *screen) {
    const Sheet *sheet = screen->sheet;
    int band = sheet_find_band(sheet, screen->cursor);
    Tile tile = tile_beside(screen, band, 0);
    int line = band % sheet->pane_height;
    screen->top = CLAMP(screen->top, line - screen->grid.height + 1, line - 1);
    screen->top = CLAMP(screen->top, 0, sheet->pane_height - screen->grid.height);
    screen->left = CLAMP(screen->left, tile.x + tile.width + 1 - screen->grid.width,
                         tile.x - sheet->label_width);
    screen->left = sheet->pane_width > screen->grid.width ? to_whole_tile(screen, band) : 0;
}

void map_screen_settle_cursor(MapScreen *screen) {
    const MapScores *scores = screen->scores;
    for (int i = scores->worst_count - 1; i >= 0 && !screen->has_moved; i--)
        if (sheet_find_band(screen->sheet, scores->worst[i]) != NONE)
            screen->cursor = scores->worst[i];
    if (screen->cursor == NONE || sheet_find_band(screen->sheet, screen->cursor) == NONE) {
        screen->cursor = NONE;
        land(screen, 0, 1, 0);
    }
    if (screen->cursor != NONE)
        scroll_to_cursor(screen);
}

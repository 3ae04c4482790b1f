/* A plane as a picture. A job pools the values in view; until it has, the last picture stays, with
 * its own labels and legend. */
#include "base/number.h"
#include "ui/palette.h"
#include "ui/plane_view.h"

/* At zoom level n a cell covers at most 2^n values each way; below 0, a value takes 2^-n pixels. */
enum { CLOSEST = -2, WHOLE = 62 };
enum { LARGEST_PIXELS = 12, LABEL_ROWS = 3, LABEL_GAP = 5 };

typedef struct {
    Pool pool;
    int pixels[2]; /* that a cell takes */
} Picture;

typedef struct {
    PlaneView view;
    Job *pooling;
    Picture picture;
    bool failed;
    Error error;
    int zoom;
    Spot corner;     /* in cells */
    int64_t arrival; /* where a move left the cursor, to go on to its cell's peak; or NONE */
    Rect canvas;
} Heatmap;

typedef struct {
    ViewJob base;
    Picture picture;
} PictureJob;

static bool run(Job *job) {
    return pool_fill(&((PictureJob *)job)->picture.pool, &job->progress, &job->error) ||
           view_job_blame(job);
}

static void deliver(Job *job) {
    Heatmap *map = job->owner;
    Picture old = map->picture;
    map->picture = ((PictureJob *)job)->picture;
    ((PictureJob *)job)->picture = old;
    map->failed = !job->ok;
    map->error = job->error;
}

static void done(Job *job) {
    pool_free(&((PictureJob *)job)->picture.pool);
    view_job_done(job);
}

/* A read is dropped only for another frame, never for newer values: they may never stop coming. */
static void request_picture(Heatmap *map, const Picture *wanted) {
    static const JobOps ops = {"reading", run, deliver, NULL, done};
    if (map->pooling && pool_same_frame(&((PictureJob *)map->pooling)->picture.pool, &wanted->pool))
        return;
    job_cancel(&map->pooling);
    if (pool_same_frame(&map->picture.pool, &wanted->pool)) {
        memcpy(map->picture.pixels, wanted->pixels, sizeof wanted->pixels);
        if (!map->view.stale)
            return;
    }
    PictureJob *job = view_job_new(&map->view.screen, sizeof *job, &ops, map->view.viewed);
    job->picture = *wanted;
    map->view.stale = false;
    job_start(&job->base.job, &map->pooling);
}

/* A long axis alone is folded into a picture that is wider than it is tall. */
static Plane plane_of(const Heatmap *map) {
    int64_t length = plane_view_plane(&map->view, 1).length, fold = 16;
    while (fold * fold < length)
        fold *= 2;
    return plane_view_plane(&map->view, fold);
}

/* Labels lie above it and on its left, and the legend below. */
static Rect canvas_of(const Heatmap *map, const Plane *plane) {
    Rect area = map->view.area;
    rect_take_top(&area, area.height > 2);
    rect_take_bottom(&area, area.height > 1);
    rect_take_right(&area, 1);
    long long last = plane_label(plane, DOWN, plane->sizes[DOWN] - 1);
    rect_take_left(&area, snprintf(NULL, 0, "%lld ", last));
    return area;
}

/* The picture at this zoom, without its region. `page` is how many cells fit. */
static Picture scale_picture(const Heatmap *map, int zoom, int64_t *page) {
    Picture picture = {.pool.plane = plane_of(map)};
    Rect canvas = canvas_of(map, &picture.pool.plane);
    int64_t room[2] = {MAX(canvas.height * palette_rows(), 1), MAX(canvas.width, 1)};
    for (int i = DOWN; i <= ACROSS; i++) {
        int64_t size = picture.pool.plane.sizes[i];
        bool tall = i == DOWN && palette_rows() == 1; /* such a pixel is as tall as two are wide */
        int64_t pixels = MAX(MIN(room[i] / size, LARGEST_PIXELS), INT64_C(1) << MAX(-zoom, 0));
        pixels =
            CLAMP(tall && zoom < 0 ? MAX(pixels / 2, MIN(room[i] / size, LARGEST_PIXELS)) : pixels,
                  1, room[i]);
        picture.pixels[i] =
            (int)(i == DOWN && pixels > 1 ? pixels - pixels % palette_rows() : pixels);
        picture.pool.per[i] = MIN(ceil_div(size, room[i]), INT64_C(1) << MAX(zoom, 0));
        page[i] = room[i] / picture.pixels[i];
    }
    return picture;
}

static Picture frame_picture(Heatmap *map) {
    int64_t page[2];
    Picture picture = scale_picture(map, map->zoom, page);
    Pool *pool = &picture.pool;
    Spot cursor = plane_spot(&pool->plane, map->view.viewed->cursor);
    for (int i = DOWN; i <= ACROSS; i++) {
        int64_t per = pool->per[i], size = pool->plane.sizes[i];
        map->corner.at[i] =
            plane_view_scroll(map->corner.at[i], cursor.at[i] / per, page[i], ceil_div(size, per));
        pool->region.start[i] = map->corner.at[i] * per;
        pool->region.count[i] = MIN(page[i] * per, size - pool->region.start[i]);
    }
    return picture;
}

/* False if the picture does not show the cursor. */
static bool find_cursor(const Heatmap *map, Spot *cell) {
    const Pool *pool = &map->picture.pool;
    if (!pool->peaks || map->failed)
        return false;
    Spot spot = plane_spot(&pool->plane, map->view.viewed->cursor);
    for (int i = DOWN; i <= ACROSS; i++)
        cell->at[i] = (spot.at[i] - pool->region.start[i]) / pool->per[i];
    return region_holds(&pool->region, spot) &&
           plane_position(&pool->plane, spot) == map->view.viewed->cursor;
}

/* The cursor rests on the value that gives its cell its colour, so zooming in closes in on that. */
static void settle_cursor(Heatmap *map) {
    Spot cell;
    Picture wanted = frame_picture(map);
    if (map->arrival != map->view.viewed->cursor) {
        map->arrival = NONE;
    } else if (pool_same_frame(&map->picture.pool, &wanted.pool) && find_cursor(map, &cell)) {
        map->view.viewed->cursor =
            pool_peak(&map->picture.pool, cell.at[DOWN], cell.at[ACROSS])->position;
        map->arrival = NONE;
    }
}

static const Peak *peak_at(const Picture *picture, int down, int across) {
    int row = down / picture->pixels[DOWN], column = across / picture->pixels[ACROSS];
    if (row >= picture->pool.cells[DOWN] || column >= picture->pool.cells[ACROSS])
        return NULL;
    const Peak *peak = pool_peak(&picture->pool, row, column);
    return peak->position == NONE ? NULL : peak;
}

/* `cursor` is a pixel. */
static void draw_pixels(const Heatmap *map, Spot cursor) {
    const Picture *picture = &map->picture;
    int rows = palette_rows();
    for (int y = 0; y < map->canvas.height; y++)
        for (int x = 0; x < map->canvas.width; x++) {
            bool here = x == cursor.at[ACROSS] && y == cursor.at[DOWN] / rows;
            palette_put(&picture->pool, map->canvas.x + x, map->canvas.y + y,
                        peak_at(picture, y * rows, x), peak_at(picture, y * rows + rows - 1, x),
                        here << (here ? cursor.at[DOWN] % rows : 0));
        }
}

static long long label_of(const Pool *pool, int direction, int cell) {
    return plane_label(&pool->plane, direction,
                       pool->region.start[direction] + cell * pool->per[direction]);
}

static void draw_row_labels(const Heatmap *map, Spot cursor) {
    const Picture *picture = &map->picture;
    Rect gutter = {map->view.area.x, map->canvas.y, map->canvas.x - map->view.area.x,
                   map->canvas.height};
    Line line = {0};
    for (int y = 0, next = 0; y < gutter.height; y++, line_clear(&line)) {
        int pixel = y * palette_rows(), row = pixel / picture->pixels[DOWN];
        if (y >= next && pixel % picture->pixels[DOWN] == 0 && row < picture->pool.cells[DOWN]) {
            line_addf(&line, STYLE_DIM, "%*lld", MAX(gutter.width - 1, 0),
                      label_of(&picture->pool, DOWN, row));
            next = y + (picture->pixels[DOWN] > palette_rows() ? 1 : LABEL_ROWS);
        }
        if (cursor.at[DOWN] != NONE && y == cursor.at[DOWN] / palette_rows())
            line_add_right(&line, STYLE_ACCENT, "▸", gutter.width);
        terminal_put(gutter, y, &line, LOOK_NORMAL);
    }
    line_free(&line);
}

/* The cursor's mark takes the place of a label that it would cut. */
static void draw_column_labels(const Heatmap *map, Spot cursor) {
    const Picture *picture = &map->picture;
    const Pool *pool = &picture->pool;
    Rect row = {map->canvas.x, map->view.area.y, map->canvas.width,
                map->canvas.y - map->view.area.y};
    const char *sign = plane_is_folded(&pool->plane) ? "+" : "";
    int widest = snprintf(NULL, 0, "%s%lld", sign, (long long)pool->plane.sizes[ACROSS] - 1);
    int pixels = picture->pixels[ACROSS], mark = (int)cursor.at[ACROSS];
    int stride = pixels > widest + 1 ? 1 : (int)ceil_div(widest + LABEL_GAP, pixels);
    Line line = {0};
    for (int column = 0; column < pool->cells[ACROSS]; column += stride, line_clear(&line)) {
        int x = column * pixels;
        line_addf(&line, STYLE_DIM, "%s%lld", sign, label_of(pool, ACROSS, column));
        if (x + line.width <= row.width && (mark < x || mark >= x + line.width))
            terminal_put((Rect){row.x + x, row.y, line.width, row.height}, 0, &line, LOOK_NORMAL);
    }
    line_add(&line, STYLE_ACCENT, "▾");
    if (mark != NONE && mark < row.width)
        terminal_put((Rect){row.x + mark, row.y, 1, row.height}, 0, &line, LOOK_NORMAL);
    line_free(&line);
}

static void draw_legend(const Heatmap *map) {
    const Pool *pool = &map->picture.pool;
    Rect area = map->view.area, row = rect_take_bottom(&area, area.height > 1);
    Line line = {0};
    palette_put_legend(pool, &row);
    rect_take_left(&row, 2);
    if (pool->plane.array->dtype->repr == REPR_C128)
        line_add_fact(&line, STYLE_DIM, "magnitudes");
    if (pool->per[DOWN] * pool->per[ACROSS] > 1)
        line_add_fact(&line, STYLE_DIM, "%slargest of %s×%s",
                      row.width > 48 ? "each cell is the " : "",
                      number_grouped(pool->per[DOWN]).text, number_grouped(pool->per[ACROSS]).text);
    terminal_put(row, 0, &line, LOOK_NORMAL);
    line_free(&line);
}

static void draw(Screen *screen, Rect area) {
    Heatmap *map = (Heatmap *)screen;
    settle_cursor(map);
    plane_view_draw(&map->view, area);
    Picture wanted = frame_picture(map);
    request_picture(map, &wanted);
    if (map->failed)
        tensor_draw_error(map->view.area, &map->error);
    if (map->failed || !map->picture.pool.peaks)
        return;
    map->canvas = canvas_of(map, &map->picture.pool.plane);
    Spot cursor;
    bool found = find_cursor(map, &cursor);
    for (int i = DOWN; i <= ACROSS; i++)
        cursor.at[i] =
            found ? cursor.at[i] * map->picture.pixels[i] + (map->picture.pixels[i] - 1) / 2 : NONE;
    draw_pixels(map, cursor);
    draw_row_labels(map, cursor);
    draw_column_labels(map, cursor);
    draw_legend(map);
}

static bool same_scale(const Picture *a, const Picture *b) {
    return memcmp(a->pixels, b->pixels, sizeof a->pixels) == 0 &&
           memcmp(a->pool.per, b->pool.per, sizeof a->pool.per) == 0;
}

/* To the next level that looks different, with the cursor in the middle. From the whole, that is
 * one whose cells are clearly smaller. */
static void zoom(Heatmap *map, int direction) {
    int64_t page[2];
    Picture before = scale_picture(map, map->zoom, page), whole = scale_picture(map, WHOLE, page);
    int64_t coarsest = MAX(whole.pool.per[DOWN], whole.pool.per[ACROSS]);
    for (int level = map->zoom + direction; level >= CLOSEST && level <= WHOLE;
         level += direction) {
        bool near_whole = level >= 0 && INT64_C(1) << level > coarsest * 3 / 4;
        Picture after = scale_picture(map, near_whole ? WHOLE : level, page);
        if (same_scale(&before, &after))
            continue;
        map->zoom = same_scale(&whole, &after) ? WHOLE : level;
        Spot cursor = plane_spot(&after.pool.plane, map->view.viewed->cursor);
        for (int i = DOWN; i <= ACROSS; i++)
            map->corner.at[i] = cursor.at[i] / after.pool.per[i] - page[i] / 2;
        return;
    }
}

static bool move(Heatmap *map, Action action) {
    int64_t page[2];
    Pool pool = scale_picture(map, map->zoom, page).pool;
    for (int i = DOWN; i <= ACROSS; i++) /* where it all fits, a page is a stride across it */
        if (page[i] * pool.per[i] >= pool.plane.sizes[i])
            page[i] = ceil_div(ceil_div(pool.plane.sizes[i], pool.per[i]), 8);
    if (!plane_view_move(&map->view, &pool.plane, action, pool.per, page, &map->corner))
        return false;
    map->arrival = map->view.viewed->cursor;
    return true;
}

static bool act(Screen *screen, Action action) {
    Heatmap *map = (Heatmap *)screen;
    settle_cursor(map);
    if (action == ACTION_ZOOM_IN || action == ACTION_WHEEL_UP)
        zoom(map, -1);
    else if (action == ACTION_ZOOM_OUT || action == ACTION_WHEEL_DOWN)
        zoom(map, 1);
    else if (action == ACTION_ZOOM_FIT)
        map->zoom = WHOLE;
    else
        return move(map, action) || plane_view_act(&map->view, action);
    return true;
}

/* A character may hold two cells: a click takes the larger, and a second one zooms in. */
static void click(Screen *screen, int x, int y) {
    Heatmap *map = (Heatmap *)screen;
    if (map->failed || !rect_holds(map->canvas, x, y))
        return;
    Peak peak = {0, NONE};
    for (int half = 0; half < palette_rows(); half++) {
        const Peak *own =
            peak_at(&map->picture, (y - map->canvas.y) * palette_rows() + half, x - map->canvas.x);
        if (own)
            peak_offer(&peak, *own);
    }
    if (peak.position == map->view.viewed->cursor)
        zoom(map, -1);
    else if (peak.position != NONE)
        map->view.viewed->cursor = peak.position;
}

static void close_view(Screen *screen) {
    job_cancel(&((Heatmap *)screen)->pooling);
    pool_free(&((Heatmap *)screen)->picture.pool);
    plane_view_close(screen);
}

Screen *heatmap_view_open(App *app, Viewed *viewed) {
    static const ScreenOps ops = {.draw = draw,
                                  .act = act,
                                  .click = click,
                                  .changed = plane_view_changed,
                                  .close = close_view};
    Heatmap *map = plane_view_new(app, sizeof *map, &ops, IN(HEATMAP), viewed);
    map->zoom = WHOLE;
    map->arrival = NONE;
    return &map->view.screen;
}

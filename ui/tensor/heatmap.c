/* A plane as a picture. A job pools the values in view; until it has, the last picture stays, with
 * its own labels and legend. */
#include "analysis/download/download.h"
#include "ui/list/waiting.h"
#include "ui/tensor/palette.h"
#include "ui/tensor/picture.h"
#include "ui/tensor/plane_view.h"

/* At zoom level n a cell covers at most 2^n values each way; below 0, a value takes 2^-n pixels. */
enum { CLOSEST = -2, WHOLE = 62 };
enum { LARGEST_PIXELS = 12 };

typedef struct {
    PlaneView view;
    Job *pooling;
    Picture picture;
    bool failed;
    Error error;
    int zoom;
    Spot corner;     /* in cells */
    int64_t arrival; /* where a move left the cursor, to go on to its cell's peak; or NONE */
} Heatmap;

typedef struct {
    ViewJob base;
    Picture picture;
} PictureJob;

static bool run(Job *job) {
    return pool_fill(&((PictureJob *)job)->picture.pool, &job->progress, &job->error) ||
           view_job_blame(job);
}

static int64_t download(const Job *job) {
    const Pool *pool = &((const PictureJob *)job)->picture.pool;
    return download_of_region(&pool->plane, &pool->region);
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
    static const JobOps ops = {"reading", run, deliver, NULL, done, download};
    if (map->pooling && pool_same_frame(&((PictureJob *)map->pooling)->picture.pool, &wanted->pool))
        return;
    job_cancel(&map->pooling);
    if (pool_same_frame(&map->picture.pool, &wanted->pool)) {
        memcpy(map->picture.pixels, wanted->pixels, sizeof wanted->pixels);
        map->picture.guides = wanted->guides;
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
    int64_t length = plane_view_plane(&map->view, 1).length;
    Guides guides = plane_view_guides(&map->view);
    int64_t fold = 16;
    if (guides_heads(&guides, DOWN) && guides.head_size >= fold / 2) /* a row for each head */
        return plane_view_plane(&map->view, guides.head_size);
    while (fold * fold < length)
        fold *= 2;
    return plane_view_plane(&map->view, fold);
}

/* Cells are made a little larger, if none then has values of two heads. */
static int64_t align_with_heads(int64_t per, int64_t head_size) {
    for (int64_t larger = per; larger <= per + per / 2; larger++)
        if (head_size % larger == 0 || larger % head_size == 0)
            return larger;
    return per;
}

/* The picture at this zoom, without its region. `page` is how many cells fit. */
static Picture scale_picture(const Heatmap *map, int zoom, int64_t *page) {
    Picture picture = {.pool.plane = plane_of(map)};
    picture.guides = plane_view_guides(&map->view);
    if (plane_is_folded(&picture.pool.plane) &&
        picture.pool.plane.sizes[ACROSS] != picture.guides.head_size)
        picture.guides = (Guides){.axes = {NONE, NONE}}; /* no one name fits a row */
    Rect canvas = picture_canvas(&picture, map->view.area);
    int64_t room[2] = {MAX(canvas.height * palette_rows(), 1), MAX(canvas.width, 1)};
    for (int i = DOWN; i <= ACROSS; i++) {
        int64_t size = picture.pool.plane.sizes[i];
        /* Pixels come in whole characters, once a value takes more than one. */
        int64_t in_character = i == DOWN ? palette_rows() : 1;
        int64_t magnified = (INT64_C(1) << MAX(-zoom, 0)) * in_character;
        if (i == DOWN)
            magnified /= 2; /* a character is twice as tall as it is wide */
        int64_t filling = MIN(room[i] / size, LARGEST_PIXELS);
        int64_t pixels = CLAMP(MAX(filling, magnified), 1, room[i]);
        picture.pixels[i] = (int)MAX(pixels - pixels % in_character, 1);
        int64_t fitting = ceil_div(size, room[i]);
        if (guides_heads(&picture.guides, i) && !plane_is_folded(&picture.pool.plane))
            fitting = align_with_heads(fitting, picture.guides.head_size);
        picture.pool.per[i] = MIN(fitting, INT64_C(1) << MAX(zoom, 0));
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
        int64_t per = pool->per[i];
        int64_t size = pool->plane.sizes[i];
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

static void draw(Screen *screen, Rect area) {
    Heatmap *map = (Heatmap *)screen;
    settle_cursor(map);
    plane_view_draw(&map->view, area);
    Picture wanted = frame_picture(map);
    request_picture(map, &wanted);
    if (waiting_draw_question(map->pooling, map->view.area, "the heatmap",
                              "Zooming in (+) or a slice (:) takes less."))
        return;
    if (map->failed)
        view_draw_error(map->view.area, &map->error);
    if (map->failed || !map->picture.pool.peaks)
        return;
    Spot cell;
    picture_draw(&map->picture, map->view.area, find_cursor(map, &cell) ? &cell : NULL);
}

static bool same_scale(const Picture *a, const Picture *b) {
    return memcmp(a->pixels, b->pixels, sizeof a->pixels) == 0 &&
           memcmp(a->pool.per, b->pool.per, sizeof a->pool.per) == 0;
}

/* To the next level that looks different, with the cursor in the middle. From the whole, that is
 * one whose cells are clearly smaller. */
static void zoom(Heatmap *map, int direction) {
    int64_t page[2];
    Picture before = scale_picture(map, map->zoom, page);
    Picture whole = scale_picture(map, WHOLE, page);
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

/* A second click zooms in. */
static void click(Screen *screen, int x, int y) {
    Heatmap *map = (Heatmap *)screen;
    if (map->failed || !map->picture.pool.peaks)
        return;
    int64_t position = picture_position_at(&map->picture, map->view.area, x, y);
    if (position == map->view.viewed->cursor)
        zoom(map, -1);
    else if (position != NONE)
        map->view.viewed->cursor = position;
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

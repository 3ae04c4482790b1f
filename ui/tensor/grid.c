/* A spreadsheet of values. A job reads the region around those in view; until it has, what was last
 * in view stays. */
#include "analysis/download/download.h"
#include "ui/tensor/plane_view.h"

#include <math.h>

enum { GAP = 2, NARROWEST_CELL = 4, WIDEST_TEXT = 24, NAMED_CELL = 8, SPARE_PAGES = 1 };

/* Where the largest value lies between these, `sci auto` writes them all in full. */
#define FIXED_FROM 0.01
#define FIXED_BELOW 1e6

typedef struct {
    Plane plane;
    Region region;
    void *values; /* NULL if they could not be read */
    Survey survey;
} Sheet;

typedef struct {
    PlaneView view;
    Job *reading;
    Sheet sheet;
    Error error;
    Spot corner;
    Region shown; /* of the sheet */
    Rect cells;   /* where they were drawn */
    int cell_width;
} Grid;

typedef struct {
    Plane plane;
    Notation notation;
    Guides guides;
    int gutter, cell_width;
    int head_rows;
    int64_t page[2];
} Layout;

typedef struct {
    ViewJob base;
    Sheet sheet;
} SheetJob;

static bool run(Job *job) {
    Sheet *sheet = &((SheetJob *)job)->sheet;
    Repr repr = sheet->plane.array->dtype->repr;
    int64_t count = sheet->region.count[DOWN] * sheet->region.count[ACROSS];
    sheet->values = mem_zeroed(count, repr_size(repr));
    if (!plane_read(&sheet->plane, &sheet->region, sheet->values, &job->error)) {
        free(sheet->values);
        sheet->values = NULL;
        return view_job_blame(job);
    }
    if (plane_is_folded(&sheet->plane)) /* it has whole rows, but for the very last */
        count = MIN(count, sheet->plane.length -
                               plane_label(&sheet->plane, DOWN, sheet->region.start[DOWN]));
    survey_add(&sheet->survey, repr, sheet->values, count);
    return true;
}

static int64_t download(const Job *job) {
    const Sheet *sheet = &((const SheetJob *)job)->sheet;
    return download_of_region(&sheet->plane, &sheet->region);
}

static void deliver(Job *job) {
    Grid *grid = job->owner;
    Sheet old = grid->sheet;
    grid->sheet = ((SheetJob *)job)->sheet;
    ((SheetJob *)job)->sheet = old;
    grid->error = job->error;
    if (!plane_equal(&old.plane, &grid->sheet.plane) ||
        !region_covers(&grid->sheet.region, &grid->shown))
        grid->shown = grid->sheet.region;
}

static void done(Job *job) {
    free(((SheetJob *)job)->sheet.values);
    view_job_done(job);
}

static bool sheet_covers(const Sheet *sheet, const Plane *plane, const Region *region) {
    return plane_equal(&sheet->plane, plane) && region_covers(&sheet->region, region);
}

/* The survey grows as the user scrolls, so that columns do not change width back and forth. */
static void request_sheet(Grid *grid, const Layout *layout, const Region *wanted) {
    static const JobOps ops = {"reading", run, deliver, NULL, done, download};
    const Plane *plane = &layout->plane;
    if (job_is_held(grid->reading) &&
        !sheet_covers(&((SheetJob *)grid->reading)->sheet, plane, wanted))
        job_cancel(&grid->reading);
    if (grid->reading || (!grid->view.stale && sheet_covers(&grid->sheet, plane, wanted)))
        return;
    SheetJob *job = view_job_new(&grid->view.screen, sizeof *job, &ops, grid->view.viewed);
    job->sheet.plane = *plane;
    if (!grid->view.stale)
        job->sheet.survey = grid->sheet.survey;
    for (int i = DOWN; i <= ACROSS; i++) {
        int64_t spare = SPARE_PAGES * layout->page[i];
        int64_t start = MAX(wanted->start[i] - spare, 0);
        int64_t end = MIN(wanted->start[i] + wanted->count[i] + spare, plane->sizes[i]);
        job->sheet.region.start[i] = start;
        job->sheet.region.count[i] = end - start;
    }
    grid->view.stale = false;
    job_start(&job->base.job, &grid->reading);
}

/* PyTorch's rule looks at the smallest value too, but among thousands one is always tiny. */
static Notation choose_notation(const Survey *survey, Repr repr, PrintOptions options) {
    double largest = 0;
    for (int part = 0; part < 2; part++)
        for (int i = 0; i < 2; i++)
            largest = fmax(largest, survey->parts[part].largest[i]);
    bool fits_fixed = largest >= FIXED_FROM && largest < FIXED_BELOW;
    if (options.sci == SCI_AUTO)
        options.sci = fits_fixed ? SCI_OFF : SCI_ON;
    return notation_choose(survey, repr, &options);
}

static int digits_of(int64_t number) {
    return snprintf(NULL, 0, "%lld", (long long)number);
}

/* True when rows of this many values of a folded axis have one name each. */
static bool keeps_names(const Guides *guides, int fold) {
    if (guides->axes[DOWN] == NONE || fold == 1)
        return true;
    return guides->head_size && guides->head_size % fold == 0;
}

static Layout lay_out(const Grid *grid) {
    static const int folds[] = {20, 10, 8, 5, 4, 2, 1};
    const PlaneView *view = &grid->view;
    Layout layout = {.plane = plane_view_plane(view, 1)};
    Repr repr = layout.plane.array->dtype->repr;
    layout.notation = choose_notation(&grid->sheet.survey, repr, view->screen.app->print);
    layout.guides = plane_view_guides(view);
    layout.gutter = layout.guides.name_width + digits_of(layout.plane.sizes[DOWN] - 1) + 2;
    layout.head_rows = 1;
    if (repr == REPR_TEXT)
        layout.notation.parts[0].width = MIN(layout.notation.parts[0].width, WIDEST_TEXT);
    int width = MAX(notation_width(&layout.notation), digits_of(layout.plane.sizes[ACROSS] - 1));
    if (layout.guides.axes[ACROSS] != NONE) {
        layout.head_rows++;
        width = MAX(width, NAMED_CELL);
    }
    int room = MAX(view->area.width - layout.gutter, 1);
    layout.cell_width = MIN(MAX(width, NARROWEST_CELL) + GAP, room);
    layout.page[DOWN] = MAX(view->area.height - layout.head_rows, 1);
    layout.page[ACROSS] = room / layout.cell_width;
    int fold = 0;
    while (folds[fold] > layout.page[ACROSS] || !keeps_names(&layout.guides, folds[fold]))
        fold++;
    layout.plane = plane_view_plane(view, folds[fold]);
    return layout;
}

/* Scrolls as little as it can; after a jump, the cursor is put in the middle. */
static Region follow_cursor(Grid *grid, const Layout *layout) {
    Spot cursor = plane_spot(&layout->plane, grid->view.viewed->cursor);
    Region region;
    for (int i = DOWN; i <= ACROSS; i++) {
        region.count[i] = MIN(layout->page[i], layout->plane.sizes[i]);
        region.start[i] = plane_view_scroll(grid->corner.at[i], cursor.at[i], region.count[i],
                                            layout->plane.sizes[i]);
        grid->corner.at[i] = region.start[i];
    }
    return region;
}

static Style style_of(double value) {
    if (!isfinite(value))
        return STYLE_ERROR;
    return value == 0 ? STYLE_DIM : STYLE_PLAIN;
}

/* True when a head ends before this row or column. */
static bool follows_rule(const Layout *layout, const Plane *plane, int direction, int64_t at) {
    return at > 0 && at < plane->sizes[direction] &&
           meaning_divides(guides_heads(&layout->guides, direction),
                           plane_label(plane, direction, at - 1),
                           plane_label(plane, direction, at));
}

static Emphasis look_of_row(const Layout *layout, const Plane *plane, int64_t row) {
    return follows_rule(layout, plane, DOWN, row + 1) ? LOOK_RULED : LOOK_NORMAL;
}

static void add_column_rule(Line *line, const Layout *layout, const Plane *plane, int64_t column) {
    if (follows_rule(layout, plane, ACROSS, column))
        line_add(line, STYLE_DIM, "│");
}

static void draw_cell(const Grid *grid, const Layout *layout, Spot spot, Rect place) {
    const Sheet *sheet = &grid->sheet;
    int64_t position = plane_position(&sheet->plane, spot);
    if (position == NONE)
        return;
    Text text = {0};
    Line line = {0};
    Repr repr = layout->notation.repr;
    int64_t offset = plane_offset(&sheet->plane, &sheet->region, spot);
    double value = repr == REPR_TEXT ? 1 : repr_real(repr, sheet->values, offset);
    notation_add(&text, &layout->notation, sheet->values, offset);
    const char *trimmed = text_string(&text) + strspn(text_string(&text), " ");
    add_column_rule(&line, layout, &sheet->plane, spot.at[ACROSS]);
    line_add_right(&line, style_of(value), trimmed, place.width - 1);
    Emphasis look = look_of_row(layout, &sheet->plane, spot.at[DOWN]);
    terminal_put(place, 0, &line, position == grid->view.viewed->cursor ? LOOK_CURSOR : look);
    line_free(&line);
    text_free(&text);
}

/* Every token is named, and a head where it comes into view. */
static void add_name(Line *line, const Grid *grid, const Layout *layout, int direction, int64_t at,
                     int width) {
    const Plane *plane = &grid->sheet.plane;
    if (!guides_heads(&layout->guides, direction) || at == grid->shown.start[direction] ||
        follows_rule(layout, plane, direction, at))
        guides_add_name(line, STYLE_TYPE, &layout->guides, direction,
                        plane_label(plane, direction, at), width);
}

static void draw_column_name(const Grid *grid, const Layout *layout, int64_t at, Rect place) {
    Line line = {0};
    Line name = {0};
    add_name(&name, grid, layout, ACROSS, at, place.width - GAP);
    add_column_rule(&line, layout, &grid->sheet.plane, at);
    line_pad(&line, place.width - 1 - name.width);
    line_add_line(&line, &name);
    screen_draw_line(place, &line);
    line_free(&name);
}

static void draw_label(const Grid *grid, const Layout *layout, int direction, int64_t at,
                       Rect place) {
    const Plane *plane = &grid->sheet.plane;
    bool current = plane_spot(plane, grid->view.viewed->cursor).at[direction] == at;
    Line line = {0};
    char text[24];
    bool is_offset = direction == ACROSS && plane_is_folded(plane);
    snprintf(text, sizeof text, "%s%lld", is_offset ? "+" : "",
             (long long)plane_label(plane, direction, at));
    Style style = current ? STYLE_ACCENT : STYLE_DIM;
    Emphasis look = LOOK_NORMAL;
    if (direction == DOWN) {
        look = look_of_row(layout, plane, at);
        add_name(&line, grid, layout, DOWN, at, layout->guides.name_width - 1);
        line_add_right(&line, style, text, place.width - 2);
        line_add(&line, STYLE_DIM, " │");
    } else {
        add_column_rule(&line, layout, plane, at);
        line_add_right(&line, style, text, place.width - 1);
    }
    terminal_put(place, 0, &line, look);
    line_free(&line);
}

static void draw_sheet(Grid *grid, const Layout *layout) {
    const Region *shown = &grid->shown;
    Rect area = grid->view.area;
    Rect names = layout->head_rows > 1 ? rect_spare_top(&area, 2) : (Rect){0};
    Rect head = rect_spare_top(&area, 1);
    Rect gutter = rect_take_left(&area, layout->gutter);
    int width = layout->cell_width;
    grid->cell_width = width;
    int rows = (int)MIN(shown->count[DOWN], area.height);
    int columns = (int)MIN(shown->count[ACROSS], area.width / width);
    grid->cells = (Rect){area.x, area.y, columns * width, rows};
    for (int column = 0; column < columns; column++) {
        int64_t at = shown->start[ACROSS] + column;
        int x = area.x + column * width;
        draw_column_name(grid, layout, at, (Rect){x, names.y, width, names.height});
        draw_label(grid, layout, ACROSS, at, (Rect){x, head.y, width, head.height});
    }
    for (int row = 0; row < rows; row++) {
        draw_label(grid, layout, DOWN, shown->start[DOWN] + row,
                   (Rect){gutter.x, area.y + row, gutter.width, 1});
        for (int column = 0; column < columns; column++)
            draw_cell(grid, layout,
                      (Spot){{shown->start[DOWN] + row, shown->start[ACROSS] + column}},
                      (Rect){area.x + column * width, area.y + row, width, 1});
    }
}

static bool same_axes(const Plane *a, const Plane *b) {
    return a->axes.of[DOWN] == b->axes.of[DOWN] && a->axes.of[ACROSS] == b->axes.of[ACROSS];
}

static void draw(Screen *screen, Rect area) {
    Grid *grid = (Grid *)screen;
    plane_view_draw(&grid->view, area);
    Layout layout = lay_out(grid);
    Region wanted = follow_cursor(grid, &layout);
    request_sheet(grid, &layout, &wanted);
    if (sheet_covers(&grid->sheet, &layout.plane, &wanted))
        grid->shown = wanted;
    grid->cells = (Rect){0};
    if (grid->sheet.values && !same_axes(&grid->sheet.plane, &layout.plane))
        layout.guides = (Guides){.axes = {NONE, NONE}}; /* they are not of what is still shown */
    if (grid->sheet.values)
        draw_sheet(grid, &layout);
    else if (grid->sheet.plane.array)
        view_draw_error(grid->view.area, &grid->error);
}

static bool act(Screen *screen, Action action) {
    Grid *grid = (Grid *)screen;
    Layout layout = lay_out(grid);
    return plane_view_move(&grid->view, &layout.plane, action, (int64_t[]){1, 1}, layout.page,
                           &grid->corner) ||
           plane_view_act(&grid->view, action);
}

static void click(Screen *screen, int x, int y) {
    Grid *grid = (Grid *)screen;
    if (!rect_holds(grid->cells, x, y))
        return;
    Spot spot = {{grid->shown.start[DOWN] + y - grid->cells.y,
                  grid->shown.start[ACROSS] + (x - grid->cells.x) / grid->cell_width}};
    if (region_holds(&grid->shown, spot) && plane_position(&grid->sheet.plane, spot) != NONE)
        grid->view.viewed->cursor = plane_position(&grid->sheet.plane, spot);
}

static void add_footer(Screen *screen, Line *line, int width) {
    const PrintOptions *options = &screen->app->print;
    if (width >= 100) {
        keys_add_hint(line, "pP", "precision");
        line_addf(line, STYLE_PLAIN, " %d", (int)options->precision);
        keys_add_hint(line, "x", "sci");
        line_addf(line, STYLE_PLAIN, " %s", sci_mode_names[options->sci]);
    }
    keys_add_hints(line, screen->scopes | IN(TENSOR), width);
}

static void close_view(Screen *screen) {
    job_cancel(&((Grid *)screen)->reading);
    free(((Grid *)screen)->sheet.values);
    plane_view_close(screen);
}

Screen *grid_view_open(App *app, Viewed *viewed) {
    static const ScreenOps ops = {.draw = draw,
                                  .act = act,
                                  .click = click,
                                  .changed = plane_view_changed,
                                  .close = close_view,
                                  .footer = add_footer};
    return plane_view_new(app, sizeof(Grid), &ops, IN(PRINTED), viewed);
}

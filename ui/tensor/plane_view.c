#include "ui/tensor/plane_view.h"

#include "analysis/download/download.h"
#include "analysis/values/nonfinite.h"
#include "analysis/values/scan.h"
#include "report/describe.h"
#include "report/tensor/element.h"
#include "report/tensor/labels.h"
#include "tensor/slice.h"
#include "ui/tensor/go_token.h"

static const Array *array_of(const PlaneView *view) {
    return view->viewed->selection.array;
}

static bool is_other_axis(const Viewed *viewed, int axis) {
    return axis != viewed->axes.of[DOWN] && axis != viewed->axes.of[ACROSS] &&
           viewed->selection.array->shape[axis] > 1;
}

/* The nearest axis from `stepped` back that is not in view, or NONE. */
static int stepped_axis(const Viewed *viewed) {
    int rank = viewed->selection.array->rank;
    for (int i = 0; i < rank; i++) {
        int axis = (viewed->stepped + rank - i) % rank;
        if (is_other_axis(viewed, axis))
            return axis;
    }
    return NONE;
}

static void deliver_labels(Job *job) {
    ((PlaneView *)job->owner)->probe_stale = true;
    if (!job->ok)
        app_say(job->app, STYLE_WARNING, "tokens have no labels: %s", job->error.text);
}

/* The values are shown meanwhile, without their labels. */
static void request_labels(PlaneView *view) {
    static const JobOps ops = {"reading the tokenizer", view_job_read_labels,
                               deliver_labels,          NULL,
                               view_job_done,           view_job_download_of_labels};
    if (labels_are_unread(viewed_whole(view->viewed)->selection.meanings))
        job_start(view_job_new(&view->screen, sizeof(ViewJob), &ops, view->viewed),
                  &view->labelling);
}

void *plane_view_new(App *app, size_t size, const ScreenOps *ops, unsigned scopes, Viewed *viewed) {
    PlaneView *view = screen_new(app, size, ops, scopes | IN(PLANE));
    view->viewed = viewed;
    view->probed = NONE;
    view->area = app->size; /* for keys that come before the first frame */
    if (!viewed->has_axes) {
        viewed->has_axes = true;
        viewed->axes = axes_choose(array_of(view));
        viewed->stepped = array_of(view)->rank - 1;
    }
    request_labels(view);
    return view;
}

void plane_view_changed(Screen *screen, Change change) {
    PlaneView *view = (PlaneView *)screen;
    if (change == CHANGE_VALUES) {
        view->stale = true;
        view->probe_stale = true;
    }
}

void plane_view_close(Screen *screen) {
    PlaneView *view = (PlaneView *)screen;
    job_cancel(&view->probing);
    job_cancel(&view->seeking);
    job_cancel(&view->labelling);
    line_free(&view->element);
    free(view);
}

Plane plane_view_plane(const PlaneView *view, int64_t fold) {
    return plane_through(array_of(view), view->viewed->axes, view->viewed->cursor, fold);
}

Guides plane_view_guides(const PlaneView *view) {
    return guides_of(view->viewed->selection.meanings, view->viewed->axes, view->area.width);
}

typedef struct {
    ViewJob base;
    int64_t position;
    Line line;
} ProbeJob;

/* The views count within a slice, so this says where the value lies in all of the tensor. */
static void add_whole_index(Line *line, const Viewed *viewed, int64_t position) {
    Text index = {0};
    describe_position(&index, viewed->base->selection.array,
                      slice_position_in_base(viewed->selection.array, position));
    line_add(line, STYLE_DIM, "tensor ");
    line_add(line, STYLE_SHAPE, text_string(&index));
    line_add(line, STYLE_DIM, "  slice ");
    text_free(&index);
}

/* By the whole tensor, since a slice may have dropped the axis that names the value. */
static void add_labels(Line *line, Viewed *viewed, int64_t position) {
    const Selection *whole = &viewed_whole(viewed)->selection;
    if (viewed->base)
        position = slice_position_in_base(viewed->selection.array, position);
    Text labels = {0};
    if (labels_add_all(&labels, whole->meanings, whole->array, position))
        line_addf(line, STYLE_TYPE, "%s  ", text_string(&labels));
    text_free(&labels);
}

static bool run_probe(Job *job) {
    ProbeJob *probe = (ProbeJob *)job;
    add_labels(&probe->line, probe->base.viewed, probe->position);
    if (probe->base.viewed->base)
        add_whole_index(&probe->line, probe->base.viewed, probe->position);
    return element_describe(&probe->line, view_job_array(job), probe->position, &job->error);
}

static void deliver_probe(Job *job) {
    PlaneView *view = job->owner;
    view->probed = ((ProbeJob *)job)->position;
    line_clear(&view->element);
    line_add_line(&view->element, &((ProbeJob *)job)->line);
    if (!job->ok)
        line_add(&view->element, STYLE_ERROR, "could not be read");
}

static void probe_done(Job *job) {
    line_free(&((ProbeJob *)job)->line);
    view_job_done(job);
}

static void request_element(PlaneView *view) {
    static const JobOps ops = {NULL, run_probe, deliver_probe, NULL, probe_done, NULL};
    bool up_to_date = view->probed == view->viewed->cursor && !view->probe_stale;
    if (view->probing || up_to_date)
        return;
    ProbeJob *probe = view_job_new(&view->screen, sizeof *probe, &ops, view->viewed);
    probe->position = view->viewed->cursor;
    view->probe_stale = false;
    job_start(&probe->base.job, &view->probing);
}

/* "[:, :, 0, 2] · axis 0 down, 1 across", where that is not plain to see. */
static void add_place(const Viewed *viewed, Line *line) {
    const Array *array = viewed->selection.array;
    int down = viewed->axes.of[DOWN];
    int across = viewed->axes.of[ACROSS];
    int stepped = stepped_axis(viewed);
    if (stepped == NONE && down <= across)
        return;
    int64_t index[LIMIT_RANK];
    array_unravel(array, viewed->cursor, index);
    for (int axis = 0; axis < array->rank; axis++) {
        line_add(line, STYLE_PLAIN, axis ? ", " : "[");
        if (axis == down || axis == across)
            line_add(line, STYLE_PLAIN, ":");
        else
            line_addf(line, axis == stepped ? STYLE_ACCENT : STYLE_PLAIN, "%lld",
                      (long long)index[axis]);
    }
    line_add(line, STYLE_PLAIN, "]");
    if (down == NONE)
        line_addf(line, STYLE_DIM, "  along axis %d", across);
    else
        line_addf(line, STYLE_DIM, "  axis %d down, %d across", down, across);
    keys_add_hint(line, "a", "axes");
    if (stepped != NONE) {
        keys_add_hint(line, "[]", "step along axis");
        line_addf(line, STYLE_DIM, " %d", stepped);
    }
    int others = 0;
    for (int axis = 0; axis < array->rank; axis++)
        if (is_other_axis(viewed, axis))
            others++;
    if (others > 1)
        keys_add_hint(line, "A", "another");
}

void plane_view_draw(PlaneView *view, Rect area) {
    Line place = {0};
    request_element(view);
    add_place(view->viewed, &place);
    rect_take_left(&area, 1);
    terminal_put(rect_spare_bottom(&area, 1), 0, &view->element, LOOK_NORMAL);
    if (place.width)
        terminal_put(rect_spare_top(&area, 4), 0, &place, LOOK_NORMAL);
    view->area = area;
    line_free(&place);
}

/* A folded axis flows on into the next row. */
static int64_t position_beside(const Plane *plane, int64_t position, int64_t down, int64_t across) {
    Spot spot = plane_spot(plane, position);
    int64_t width = plane->sizes[ACROSS];
    int64_t column = spot.at[ACROSS] + across;
    int64_t row = CLAMP(spot.at[DOWN] + down, 0, plane->sizes[DOWN] - 1);
    if (!plane_is_folded(plane))
        column = CLAMP(column, 0, width - 1);
    int64_t along = CLAMP(row * width + column, 0, plane->length - 1);
    return plane_position(plane, (Spot){{along / width, along % width}});
}

bool plane_view_move(PlaneView *view, const Plane *plane, Action action, const int64_t *step,
                     const int64_t *page, Spot *corner) {
    int64_t rows = ceil_div(plane->sizes[DOWN], step[DOWN]);
    int64_t columns = ceil_div(plane->sizes[ACROSS], step[ACROSS]);
    const struct {
        Action action;
        bool scrolls;
        int64_t down, across;
    } moves[] = {
        {ACTION_UP, false, -1, 0},
        {ACTION_DOWN, false, 1, 0},
        {ACTION_LEFT, false, 0, -1},
        {ACTION_RIGHT, false, 0, 1},
        {ACTION_WHEEL_UP, true, -WHEEL_ROWS, 0},
        {ACTION_WHEEL_DOWN, true, WHEEL_ROWS, 0},
        {ACTION_PAGE_UP, true, -page[DOWN], 0},
        {ACTION_PAGE_DOWN, true, page[DOWN], 0},
        {ACTION_PAGE_LEFT, true, 0, -page[ACROSS]},
        {ACTION_PAGE_RIGHT, true, 0, page[ACROSS]},
        {ACTION_HOME, true, -rows, -columns},
        {ACTION_END, true, rows, columns},
    };
    for (int i = 0; i < COUNT_OF(moves); i++)
        if (moves[i].action == action) {
            view->viewed->cursor =
                position_beside(plane, view->viewed->cursor, moves[i].down * step[DOWN],
                                moves[i].across * step[ACROSS]);
            if (moves[i].scrolls) {
                corner->at[DOWN] += moves[i].down;
                corner->at[ACROSS] += moves[i].across;
            }
            return true;
        }
    return false;
}

int64_t plane_view_scroll(int64_t start, int64_t cursor, int64_t page, int64_t size) {
    start = CLAMP(start, 0, size - page);
    int64_t nearest = CLAMP(start, cursor - page + 1, cursor);
    bool jumped = llabs(nearest - start) > page / 2 + 1;
    int64_t wanted = jumped ? cursor - page / 2 : nearest;
    return CLAMP(wanted, 0, size - page);
}

typedef struct {
    ViewJob base;
    Action action;
    int64_t position; /* the cursor, and then what was found or NONE */
} SeekJob;

static bool run_seek(Job *job) {
    SeekJob *seek = (SeekJob *)job;
    if (seek->action == ACTION_NEXT_NAN)
        return nonfinite_next(view_job_array(job), seek->position, &seek->position, &job->progress,
                              &job->error);
    Stats stats = stats_none();
    bool ok = scan_stats(view_job_array(job), &stats, &job->progress, &job->error);
    seek->position = seek->action == ACTION_GO_MIN ? stats.min_at : stats.max_at;
    return ok;
}

static int64_t download_of_seek(const Job *job) {
    return download_of_array(view_job_array(job));
}

static void deliver_seek(Job *job) {
    SeekJob *seek = (SeekJob *)job;
    if (!job->ok)
        app_say(job->app, STYLE_ERROR, "%s", job->error.text);
    else if (seek->position != NONE)
        seek->base.viewed->cursor = seek->position;
    else
        app_say(job->app, STYLE_PLAIN,
                seek->action == ACTION_NEXT_NAN ? "no NaN or Inf" : "no finite values");
}

static void start_seek(PlaneView *view, Action action) {
    static const JobOps ops = {"searching", run_seek,      deliver_seek,
                               NULL,        view_job_done, download_of_seek};
    SeekJob *seek = view_job_new(&view->screen, sizeof *seek, &ops, view->viewed);
    seek->action = action;
    seek->position = view->viewed->cursor;
    job_start(&seek->base.job, &view->seeking);
}

static bool accept_index(Screen *screen, const char *text, Error *error) {
    PlaneView *view = (PlaneView *)screen;
    if (go_token_is_meant(view, text))
        return go_token(view, text, error);
    return !*text || position_parse(array_of(view), text, &view->viewed->cursor, error);
}

static bool accept_axes(Screen *screen, const char *text, Error *error) {
    PlaneView *view = (PlaneView *)screen;
    return !*text || axes_parse(array_of(view), text, &view->viewed->axes, error);
}

static void step_other_axis(PlaneView *view, Action action) {
    Viewed *viewed = view->viewed;
    const Array *array = array_of(view);
    int axis = stepped_axis(viewed);
    if (axis == NONE) {
        app_say(view->screen.app, STYLE_DIM, "it has no other axis");
    } else if (action == ACTION_OTHER_AXIS) {
        viewed->stepped = (axis + array->rank - 1) % array->rank;
    } else {
        int64_t index[LIMIT_RANK];
        array_unravel(array, viewed->cursor, index);
        int direction = action == ACTION_STEP_ON ? 1 : -1;
        index[axis] += direction;
        if (index[axis] >= 0 && index[axis] < array->shape[axis])
            viewed->cursor = array_ravel(array, index);
    }
}

bool plane_view_act(PlaneView *view, Action action) {
    static const PromptOps index = {.label = "go to: ",
                                    .example = "an index on each axis, as in 3, -1",
                                    .accept = accept_index};
    static const PromptOps token = {.label = "go to: ",
                                    .example =
                                        "a token, as in \" Paris\", or an index, as in 3, -1",
                                    .accept = accept_index};
    static const PromptOps axes = {
        .label = "axes: ", .example = "down and across, as in 1, 0", .accept = accept_axes};
    if (action == ACTION_GO_MIN || action == ACTION_GO_MAX || action == ACTION_NEXT_NAN) {
        start_seek(view, action);
    } else if ((action == ACTION_GO_TO || action == ACTION_AXES) && !array_of(view)->rank) {
        prompt_refuse(&view->screen, "a scalar has no axes");
    } else if (action == ACTION_GO_TO && labels_may_exist(view->viewed->selection.meanings)) {
        prompt_open(&view->screen, &token, "");
    } else if (action == ACTION_GO_TO || action == ACTION_AXES) {
        prompt_open(&view->screen, action == ACTION_GO_TO ? &index : &axes, "");
    } else if (action == ACTION_STEP_BACK || action == ACTION_STEP_ON ||
               action == ACTION_OTHER_AXIS) {
        step_other_axis(view, action);
    } else if (action == ACTION_BACK && view->seeking) {
        job_cancel(&view->seeking);
        app_say(view->screen.app, STYLE_PLAIN, "search stopped");
    } else {
        return false;
    }
    return true;
}

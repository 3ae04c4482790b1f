/* Each row's or column's largest magnitude and RMS. Its cursor is the one of the grid and the
 * heatmap, and rests on the largest value of its row or column. */
#include "analysis/download/download.h"
#include "report/tensor/labels.h"
#include "report/tensor/plot.h"
#include "ui/list/waiting.h"
#include "ui/tensor/plane_view.h"

enum { WIDEST_BAR = 8, PAGE_BARS = 10, ZOOM_STEP = 4 };

typedef struct {
    Screen screen;
    Viewed *viewed;
    Job *measuring;
    Profile *profile;
    bool stale, failed;
    bool seeks_peak; /* once it is measured */
    Error error;
    int per;        /* the most bands that a bar may stand for */
    int64_t corner; /* the first bar in view */
    Rect area;
} ProfileView;

typedef struct {
    ViewJob base;
    int axis;
    Profile *profile;
} ProfileJob;

static bool is_of_tokens(const ProfileJob *job) {
    return meanings_find(job->base.viewed->selection.meanings, AXIS_TOKENS) == job->axis;
}

/* A tokenizer that cannot be read costs only the labels; the grid tells why. */
static bool run(Job *job) {
    ProfileJob *own = (ProfileJob *)job;
    own->profile = profile_scan(view_job_array(job), own->axis, &job->progress, &job->error);
    if (own->profile && is_of_tokens(own))
        labels_read(own->base.viewed->selection.meanings, &(Error){0});
    return own->profile || view_job_blame(job);
}

static int64_t download(const Job *job) {
    int64_t labels = is_of_tokens((const ProfileJob *)job) ? view_job_download_of_labels(job) : 0;
    return capped_add(download_in_order(view_job_array(job)), labels);
}

static void go_to(ProfileView *view, int band) {
    if (band != NONE)
        view->viewed->cursor = band_position(&view->profile->bands[band]);
}

static void go_to_peak(ProfileView *view) {
    go_to(view, view->profile->leaders[view->viewed->profile.gauge][0]);
}

static void deliver(Job *job) {
    ProfileView *view = job->owner;
    Profile *old = view->profile;
    view->profile = ((ProfileJob *)job)->profile;
    ((ProfileJob *)job)->profile = old;
    view->failed = !job->ok;
    view->error = job->error;
    if (view->profile && view->seeks_peak) {
        go_to_peak(view);
        view->seeks_peak = false;
    }
}

static void done(Job *job) {
    profile_free(((ProfileJob *)job)->profile);
    view_job_done(job);
}

/* The nearest axis from `axis` back that has several indices, or else that one. */
static int wide_axis(const Array *array, int axis) {
    for (int i = 0; i < array->rank; i++)
        if (array->shape[(axis + array->rank - i) % array->rank] > 1)
            return (axis + array->rank - i) % array->rank;
    return axis;
}

static int axis_of(const Viewed *viewed) {
    const Array *array = viewed->selection.array;
    return array->rank ? wide_axis(array, array->rank - 1 - viewed->profile.from_last % array->rank)
                       : 0;
}

static void start(ProfileView *view) {
    static const JobOps ops = {"measuring", run, deliver, NULL, done, download};
    ProfileJob *job = view_job_new(&view->screen, sizeof *job, &ops, view->viewed);
    job->axis = axis_of(view->viewed);
    view->stale = false;
    job_start(&job->base.job, &view->measuring);
}

static Plot frame_plot(ProfileView *view) {
    const Profile *profile = view->profile;
    int room = plot_room(view->area.width);
    Plot plot = {.profile = profile,
                 .selection = &view->viewed->selection,
                 .gauge = view->viewed->profile.gauge,
                 .cursor = profile_band_at(profile, view->viewed->cursor),
                 .width = view->area.width,
                 .per = (int)MIN(view->per, ceil_div(profile->count, room))};
    int bars = (int)ceil_div(profile->count, plot.per);
    plot.bars = MIN(bars, room);
    plot.bar_width = MIN(room / plot.bars, WIDEST_BAR);
    view->corner = plane_view_scroll(view->corner, plot.cursor / plot.per, plot.bars, bars);
    plot.first = (int)view->corner * plot.per;
    return plot;
}

static void draw(Screen *screen, Rect area) {
    ProfileView *view = (ProfileView *)screen;
    if (view->stale && !view->measuring)
        start(view);
    rect_take_left(&area, 1);
    view->area = area;
    if (view->failed)
        view_draw_error(area, &view->error);
    if (!view->profile) {
        waiting_draw_question(view->measuring, area, "the profile", "A slice (:) takes less.");
        return;
    }
    Plot plot = frame_plot(view);
    screen_draw_page(area, plot_page(&plot, area.height));
}

static void next_axis(ProfileView *view) {
    const Array *array = view->viewed->selection.array;
    int axis = axis_of(view->viewed);
    int next = array->rank ? wide_axis(array, (axis + array->rank - 1) % array->rank) : 0;
    if (next == axis || array->shape[next] < 2) {
        app_say(view->screen.app, STYLE_DIM, "it has no other axis");
        return;
    }
    view->viewed->profile.from_last = array->rank - 1 - next;
    job_cancel(&view->measuring);
    profile_free(view->profile);
    view->profile = NULL;
    view->stale = true;
    view->seeks_peak = true;
    view->per = INT32_MAX;
}

static bool move(ProfileView *view, const Plot *plot, Action action) {
    int bars = (int)ceil_div(view->profile->count, plot->per);
    const struct {
        Action action;
        int bars;
    } moves[] = {
        {ACTION_LEFT, -1},
        {ACTION_RIGHT, 1},
        {ACTION_WHEEL_UP, -1},
        {ACTION_WHEEL_DOWN, 1},
        {ACTION_PAGE_LEFT, -PAGE_BARS},
        {ACTION_PAGE_RIGHT, PAGE_BARS},
        {ACTION_PAGE_UP, -plot->bars},
        {ACTION_PAGE_DOWN, plot->bars},
        {ACTION_HOME, -bars},
        {ACTION_END, bars},
    };
    for (int i = 0; i < COUNT_OF(moves); i++)
        if (moves[i].action == action) {
            int bar = plot->cursor / plot->per + moves[i].bars;
            go_to(view, plot_bar_leader(plot, CLAMP(bar, 0, bars - 1)));
            return true;
        }
    return false;
}

static void zoom(ProfileView *view, int per) {
    view->per = per;
    Plot plot = frame_plot(view);
    view->corner = plot.cursor / plot.per - plot.bars / 2;
}

static bool accept_index(Screen *screen, const char *text, Error *error) {
    ProfileView *view = (ProfileView *)screen;
    const Profile *profile = view->profile;
    if (!*text || !profile)
        return true;
    char *end;
    int64_t index = strtoll(text, &end, 10);
    if (*end || index < -profile->length || index >= profile->length)
        return fail(error, "write an index from 0 to %lld", (long long)profile->length - 1);
    go_to(view, (int)((index < 0 ? index + profile->length : index) / profile->per));
    return true;
}

static bool act_on_plot(ProfileView *view, Action action) {
    Plot plot = frame_plot(view);
    if (action == ACTION_SORT) {
        view->viewed->profile.gauge = (plot.gauge + 1) % GAUGES;
        go_to_peak(view);
    } else if (action == ACTION_GO_MAX) {
        go_to_peak(view);
    } else if (action == ACTION_NEXT_MATCH || action == ACTION_PREVIOUS_MATCH) {
        int direction = action == ACTION_NEXT_MATCH ? 1 : -1;
        go_to(view, profile_next(view->profile, plot.gauge, plot.cursor, direction));
    } else if (action == ACTION_OPEN) {
        go_to(view, plot.cursor);
    } else if (action == ACTION_ZOOM_IN) {
        zoom(view, (int)ceil_div(plot.per, ZOOM_STEP));
    } else if (action == ACTION_ZOOM_OUT) {
        zoom(view, plot.per * ZOOM_STEP);
    } else if (action == ACTION_ZOOM_FIT) {
        zoom(view, INT32_MAX);
    } else {
        return move(view, &plot, action);
    }
    return true;
}

static bool act(Screen *screen, Action action) {
    static const PromptOps index = {
        .label = "go to: ", .example = "an index on this axis", .accept = accept_index};
    ProfileView *view = (ProfileView *)screen;
    if (action == ACTION_AXES)
        next_axis(view);
    else if (action == ACTION_GO_TO && view->profile)
        prompt_open(screen, &index, "");
    else
        return view->profile && act_on_plot(view, action);
    return true;
}

static void click(Screen *screen, int x, int y) {
    ProfileView *view = (ProfileView *)screen;
    int column = x - view->area.x - PLOT_GUTTER;
    if (!view->profile || !rect_holds(view->area, x, y) || column < 0)
        return;
    Plot plot = frame_plot(view);
    if (column / plot.bar_width < plot.bars)
        go_to(view, plot_bar_leader(&plot, (int)view->corner + column / plot.bar_width));
}

static bool is_loading(const Screen *screen) {
    const ProfileView *view = (const ProfileView *)screen;
    return !view->profile && !view->failed && !job_is_held(view->measuring);
}

static void changed(Screen *screen, Change change) {
    if (change == CHANGE_VALUES)
        ((ProfileView *)screen)->stale = true;
}

static void close_view(Screen *screen) {
    ProfileView *view = (ProfileView *)screen;
    job_cancel(&view->measuring);
    profile_free(view->profile);
    free(view);
}

Screen *profile_view_open(App *app, Viewed *viewed) {
    static const ScreenOps ops = {.draw = draw,
                                  .act = act,
                                  .click = click,
                                  .changed = changed,
                                  .is_loading = is_loading,
                                  .close = close_view};
    ProfileView *view = screen_new(app, sizeof *view, &ops, IN(PROFILE));
    view->viewed = viewed;
    view->stale = true;
    view->seeks_peak = !viewed->cursor;
    view->per = INT32_MAX;
    view->area = app->size;
    return &view->screen;
}

/* The whole model as a grid. One job makes the map, and opens the second source if there is one.
 * Then a job for each pass fills in the cells, once a metric asks for it. */
#include "ui/screens/map.h"

#include "report/map/figures.h"
#include "ui/list/waiting.h"
#include "ui/live/attachment.h"
#include "ui/tensor/tensor.h"

typedef struct {
    Job job;
    Mapped *mapped;
    MapReadings *readings; /* to fill in; NULL for the job that opens */
    Arena arena;
    const char *source; /* the second, or NULL */
    SourceOptions options;
} MapJob;

static void mapped_release(Mapped *mapped) {
    if (!mapped || --mapped->references)
        return;
    for (int pass = 0; pass < MAP_PASSES; pass++)
        map_readings_free(mapped->readings[pass]);
    model_map_free(mapped->map);
    model_release(mapped->first);
    model_release(mapped->second);
    free(mapped);
}

static void done(Job *job) {
    mapped_release(((MapJob *)job)->mapped);
    arena_free(&((MapJob *)job)->arena);
}

static void forget_scores(MapScreen *screen) {
    sheet_free(screen->sheet);
    map_scores_free(screen->scores);
    screen->sheet = NULL;
    screen->scores = NULL;
}

static void forget(MapScreen *screen) {
    job_cancel(&screen->opening);
    for (int pass = 0; pass < MAP_PASSES; pass++) {
        job_cancel(&screen->passes[pass]);
        screen->failures[pass] = (Error){0};
    }
    forget_scores(screen);
    mapped_release(screen->mapped);
    screen->mapped = NULL;
}

static bool run_opening(Job *job) {
    MapJob *own = (MapJob *)job;
    Mapped *mapped = own->mapped;
    mapped->map = model_map_new(mapped->first);
    if (!own->source)
        return true;
    mapped->second = source_open(own->source, &own->options, &job->progress, &job->error);
    return mapped->second &&
           model_map_pair(mapped->map, mapped->second, &(DiffOptions){0}, &job->error);
}

/* Without the second source, the first still has its metrics. */
static void deliver_opening(Job *job) {
    MapScreen *screen = job->owner;
    screen->mapped = ((MapJob *)job)->mapped;
    screen->mapped->references++;
    const ModelMap *map = screen->mapped->map;
    if (!job->ok)
        app_say(job->app, STYLE_ERROR, "%s", job->error.text);
    else if (map->diff && map->diff->second->problems.count)
        app_say(job->app, STYLE_ERROR, "%s", map->diff->second->problems.items[0]);
    if (!metric_applies(screen->metric, map))
        screen->metric = METRIC_RMS;
    if (screen->cursor >= map->cells.count)
        screen->cursor = NONE;
    screen->by_experts &= map->has_experts;
}

static void start_opening(MapScreen *screen) {
    static const JobOps ops = {"opening", run_opening, deliver_opening, NULL, done, NULL};
    App *app = screen->screen.app;
    forget(screen);
    MapJob *job = job_new(app, sizeof *job, &ops, screen);
    job->mapped = mem_new(Mapped);
    *job->mapped = (Mapped){.references = 1, .first = model_retain(app->subject.model)};
    job->source = app->other ? arena_string(&job->arena, app->other) : NULL;
    job->options = app_options_of_other(app, &job->arena);
    screen->wanted = false;
    screen->outdated = false;
    job_start(&job->job, &screen->opening);
}

static bool run_pass(Job *job) {
    return map_read(((MapJob *)job)->readings, &job->progress, &job->error);
}

static int64_t download(const Job *job) {
    return map_readings_download(((const MapJob *)job)->readings);
}

static void deliver_pass(Job *job) {
    MapScreen *screen = job->owner;
    if (!job->ok)
        screen->failures[((MapJob *)job)->readings->pass] = job->error;
}

static void start_pass(MapScreen *screen, MapPass pass) {
    static const JobOps ops = {"reading", run_pass, deliver_pass, NULL, done, download};
    MapJob *job = job_new(screen->screen.app, sizeof *job, &ops, screen);
    job->mapped = screen->mapped;
    job->mapped->references++;
    job->readings = screen->mapped->readings[pass];
    job_start(&job->job, &screen->passes[pass]);
}

static void follow_samples(MapScreen *screen) {
    const History *history = &attachment_state(screen->screen.app)->history;
    MapReadings **readings = &screen->mapped->readings[MAP_PASS_SAMPLE];
    if (!history->modules.count || (*readings)->step == history->sample_step)
        return;
    forget_scores(screen);
    map_readings_free(*readings);
    *readings = map_readings_new(screen->mapped->map, MAP_PASS_SAMPLE);
    map_read_sample(*readings, history);
}

/* Starts what the metric needs, and scores what has been read. False while there is no map. */
static bool catch_up(MapScreen *screen) {
    if (screen->wanted)
        start_opening(screen);
    if (!screen->mapped)
        return false;
    MapPass pass = metric_pass(screen->metric);
    MapReadings **readings = &screen->mapped->readings[pass];
    if (!*readings)
        *readings = map_readings_new(screen->mapped->map, pass);
    bool is_unread = !(*readings)->done && !screen->passes[pass] && !*screen->failures[pass].text;
    if (pass == MAP_PASS_SAMPLE)
        follow_samples(screen);
    else if (is_unread && screen->mapped->map->cells.count)
        start_pass(screen, pass);
    if (screen->scores && screen->scores->done < (*readings)->done)
        forget_scores(screen);
    if (!screen->scores)
        screen->scores = map_scores_new(*readings, screen->metric, screen->by_column);
    return true;
}

static void draw(Screen *own, Rect area) {
    MapScreen *screen = (MapScreen *)own;
    bool has_map = catch_up(screen);
    const Job *reading = screen->passes[metric_pass(screen->metric)];
    if (!has_map && screen->opening)
        waiting_draw(screen->opening, area, "Opening");
    else if (!has_map)
        screen_draw_notice(area, STYLE_WARNING, "Stopped.\n\nPress Enter to start again.");
    else if (!screen->mapped->map->cells.count)
        screen_draw_notice(area, STYLE_PLAIN, "The model has no tensors.");
    else if (!waiting_draw_question(reading, area, "Reading every value",
                                    "Or press m for bits and params, which need no download."))
        map_screen_draw(screen, area);
}

/* Of two sources, the losses and the recipe are one key apart. */
static Metric metric_beside(Metric metric, int direction, bool of_two) {
    static const Metric order[METRIC_COUNT] = {
        METRIC_ERROR,    METRIC_BITS,  METRIC_COSINE, METRIC_RMS,      METRIC_ABSMAX,
        METRIC_KURTOSIS, METRIC_ZEROS, METRIC_PARAMS, METRIC_GRADIENT, METRIC_UPDATE};
    if (!of_two)
        return (metric + direction + METRIC_COUNT) % METRIC_COUNT;
    int at = 0;
    while (order[at] != metric)
        at++;
    return order[(at + direction + METRIC_COUNT) % METRIC_COUNT];
}

/* A question is about one pass, so it leaves with its metric, and so do that pass's others. */
static void step_metric(MapScreen *screen, int direction) {
    MapPass pass = metric_pass(screen->metric);
    bool is_held = job_is_held(screen->passes[pass]);
    if (is_held)
        job_cancel(&screen->passes[pass]);
    do
        screen->metric = metric_beside(screen->metric, direction, screen->mapped->map->diff);
    while (!metric_applies(screen->metric, screen->mapped->map) ||
           (is_held && metric_pass(screen->metric) != MAP_PASS_HEADERS));
}

static bool change_view(MapScreen *screen, Action action) {
    if (action == ACTION_NEXT_METRIC || action == ACTION_PREVIOUS_METRIC)
        step_metric(screen, action == ACTION_NEXT_METRIC ? 1 : -1);
    else if (action == ACTION_SCALE)
        screen->by_column = !screen->by_column;
    else if (action == ACTION_ZOOM_IN || action == ACTION_ZOOM_OUT)
        screen->is_zoomed = action == ACTION_ZOOM_IN;
    else if (action == ACTION_LAYOUT && screen->mapped->map->has_experts)
        screen->by_experts = !screen->by_experts;
    else if (action == ACTION_LAYOUT)
        app_say(screen->screen.app, STYLE_DIM, "no layer of this model has experts");
    else
        return false;
    forget_scores(screen);
    return true;
}

static void name(Screen *own, Text *text) {
    MapScreen *screen = (MapScreen *)own;
    if (screen->mapped && screen->cursor != NONE)
        map_add_cell_name(text, screen->mapped->map, screen->cursor);
}

static void open_cell(MapScreen *screen) {
    App *app = screen->screen.app;
    Text path = {0};
    name(&screen->screen, &path);
    if (path.length)
        app_push(app, tensor_screen_open(app, text_string(&path), NONE));
    text_free(&path);
}

static bool stop(MapScreen *screen) {
    MapPass pass = metric_pass(screen->metric);
    if (job_is_held(screen->passes[pass])) {
        app_show_tab(screen->screen.app, TAB_TREE); /* the question stays for the next visit */
        return true;
    }
    if (!screen->opening && !screen->passes[pass])
        return false;
    job_cancel(&screen->opening);
    job_cancel(&screen->passes[pass]);
    error_set(&screen->failures[pass], "stopped");
    return true;
}

static bool act(Screen *own, Action action) {
    MapScreen *screen = (MapScreen *)own;
    if (action == ACTION_BACK)
        return stop(screen);
    if (!catch_up(screen)) {
        screen->wanted = action == ACTION_OPEN && !screen->opening;
        return screen->wanted;
    }
    if (change_view(screen, action))
        return true;
    Rect body = own->app->size;
    rect_take_top(&body, 2);
    rect_take_bottom(&body, 1);
    map_screen_lay_out(screen, body); /* keys may come faster than frames */
    if (action != ACTION_OPEN)
        return map_screen_move(screen, action);
    open_cell(screen);
    return true;
}

static void click(Screen *own, int x, int y) {
    MapScreen *screen = (MapScreen *)own;
    int before = screen->cursor;
    if (screen->sheet && map_screen_point(screen, x, y) && screen->cursor == before)
        open_cell(screen);
}

static void changed(Screen *own, Change change) {
    MapScreen *screen = (MapScreen *)own;
    if (change == CHANGE_VALUES)
        screen->outdated = true;
    if (change == CHANGE_MODEL) {
        forget(screen);
        screen->wanted = true;
    }
}

static bool is_loading(const Screen *own) {
    const MapScreen *screen = (const MapScreen *)own;
    return screen->wanted || screen->opening;
}

static Target target(Screen *own) {
    const MapScreen *screen = (MapScreen *)own;
    if (!screen->mapped || screen->cursor == NONE)
        return (Target){0};
    return TARGET(TENSOR, screen->mapped->map->cells.items[screen->cursor].tensor);
}

static void command(Screen *own, Text *text) {
    const MapScreen *screen = (MapScreen *)own;
    const Model *second = screen->mapped ? screen->mapped->second : NULL;
    app_add_command(own->app, "map", text);
    if (second && (metric_pass(screen->metric) == MAP_PASS_DIFF || screen->metric == METRIC_BITS)) {
        bool is_picked = own->app->other_variant && second->files.count;
        command_add_source(text, is_picked ? second->files.items[0].path : own->app->other);
    }
    text_addf(text, " --metric %s", metric_names[screen->metric]);
    text_add(text, screen->by_experts ? " --experts" : "");
}

static void close_screen(Screen *screen) {
    forget((MapScreen *)screen);
    free(screen);
}

bool map_screen_wants_samples(const App *app) {
    const MapScreen *screen = (const MapScreen *)app->tabs[TAB_MAP];
    return app->tab == TAB_MAP && screen && screen->metric == METRIC_UPDATE;
}

Screen *map_screen_open(App *app) {
    static const ScreenOps ops = {.draw = draw,
                                  .act = act,
                                  .click = click,
                                  .changed = changed,
                                  .is_loading = is_loading,
                                  .close = close_screen,
                                  .target = target,
                                  .name = name,
                                  .command = command};
    MapScreen *screen = screen_new(app, sizeof *screen, &ops, IN(MAP));
    screen->wanted = true;
    screen->metric = app->other ? METRIC_ERROR : METRIC_RMS;
    screen->cursor = NONE;
    return &screen->screen;
}

#include "ui/tensor/tensor.h"

#include "architecture/axes/layers.h"
#include "architecture/axes/selection.h"
#include "report/describe.h"
#include "report/run/live.h"
#include "report/tensor/labels.h"
#include "tensor/named.h"
#include "tensor/slice.h"
#include "ui/tensor/print_options.h"

enum { VIEW_TEXT, VIEW_GRID, VIEW_HEATMAP, VIEW_HISTOGRAM, VIEW_PROFILE, VIEW_COUNT };

static const char *const view_names[VIEW_COUNT] = {"Text", "Grid", "Heatmap", "Histogram",
                                                   "Profile"};
static Screen *(*const view_openers[VIEW_COUNT])(App *, Viewed *) = {
    text_view_open, grid_view_open, heatmap_view_open, histogram_view_open, profile_view_open};

typedef struct {
    Screen screen;
    char *path;     /* NULL for values that are no tensor of the model */
    Viewed *viewed; /* NULL until it is found, or if that failed */
    Error error;
    Job *finding;
    Job *slicing; /* by a token, once the tokenizer has been fetched */
    int64_t element;
    Screen *views[VIEW_COUNT];
    int view;
    Rect tabs;
} TensorScreen;

static void set_viewed(TensorScreen *tensor, Viewed *viewed) {
    for (int i = 0; i < VIEW_COUNT; i++) {
        if (tensor->views[i] && tensor->screen.app->prompt.screen == tensor->views[i])
            prompt_abandon(&tensor->screen.app->prompt, "the tensor has changed");
        if (tensor->views[i])
            tensor->views[i]->ops->close(tensor->views[i]);
        tensor->views[i] = NULL;
    }
    viewed_release(tensor->viewed);
    tensor->viewed = viewed;
}

/* Fails, with the reason, if the current view has nothing to show of the array. */
static bool check_view(const TensorScreen *tensor, Error *error) {
    const Array *array = tensor->viewed->selection.array;
    if (tensor->view == VIEW_TEXT)
        return true;
    if (!array_check_readable(array, error))
        return false;
    if (!array->count)
        return fail(error, "it is empty");
    if (array->dtype->repr == REPR_TEXT && tensor->view != VIEW_GRID)
        return fail(error, "its values are text, which only Text and Grid can show");
    return true;
}

static Screen *current_view(TensorScreen *tensor) {
    Screen **view = &tensor->views[tensor->view];
    if (!*view && tensor->viewed && check_view(tensor, &tensor->error))
        *view = view_openers[tensor->view](tensor->screen.app, tensor->viewed);
    tensor->screen.scopes = IN(TENSOR) | (*view ? (*view)->scopes : 0);
    return *view;
}

static bool apply_slice(Screen *screen, const char *text, Error *error) {
    TensorScreen *tensor = (TensorScreen *)screen;
    if (!tensor->viewed)
        return true;
    Viewed *whole = viewed_whole(tensor->viewed);
    Viewed *part = viewed_new(whole->model);
    part->base = viewed_retain(whole);
    const Meanings *meanings = whole->selection.meanings;
    const Array *sliced = slice_parse(&part->arena, whole->selection.array, text, &meanings, error);
    const char *bracketed =
        arena_printf(&part->arena, text[named_span(text, "[")] ? "%s" : "[%s]", text);
    part->selection = (Selection){whole->selection.tensor, sliced, bracketed, meanings};
    bool takes_all = sliced == whole->selection.array;
    if (sliced)
        set_viewed(tensor, viewed_retain(takes_all ? whole : part));
    viewed_release(part);
    return sliced;
}

typedef struct {
    ViewJob base;
    char text[];
} SliceJob;

static void deliver_slicing(Job *job) {
    if (!job->ok || !apply_slice(job->owner, ((SliceJob *)job)->text, &job->error))
        app_say(job->app, STYLE_ERROR, "%s", job->error.text);
}

/* The loop must not wait for a download. */
static bool accept_token_slice(Screen *screen, const char *text, Error *error) {
    static const JobOps ops = {"reading the tokenizer", view_job_read_labels,
                               deliver_slicing,         NULL,
                               view_job_done,           view_job_download_of_labels};
    TensorScreen *tensor = (TensorScreen *)screen;
    Viewed *whole = tensor->viewed ? viewed_whole(tensor->viewed) : NULL;
    job_cancel(&tensor->slicing);
    if (!whole || !strpbrk(text, "\"'") || !labels_are_unread(whole->selection.meanings) ||
        !whole->model->store->is_remote)
        return apply_slice(screen, text, error);
    SliceJob *job = view_job_new(screen, sizeof *job + strlen(text) + 1, &ops, whole);
    memcpy(job->text, text, strlen(text) + 1);
    job_start(&job->base.job, &tensor->slicing);
    return true;
}

typedef struct {
    ViewJob base;
    const char *path;
} FindJob;

static bool run_find(Job *job) {
    FindJob *find = (FindJob *)job;
    Viewed *viewed = find->base.viewed;
    return select_tensor(job->model, find->path, &viewed->arena, &viewed->selection, &job->error);
}

/* The slice, the cursor and the axes carry over to the new tensor, if they fit it. */
static void take_found(TensorScreen *tensor, Viewed *found) {
    Viewed *old = tensor->viewed ? viewed_retain(tensor->viewed) : NULL;
    Error ignored;
    set_viewed(tensor, found);
    if (old && *old->selection.slice)
        apply_slice(&tensor->screen, old->selection.slice, &ignored);
    Viewed *viewed = tensor->viewed;
    if (viewed && old && array_same_shape(viewed->selection.array, old->selection.array)) {
        viewed->cursor = old->cursor;
        viewed->has_axes = old->has_axes;
        viewed->axes = old->axes;
        viewed->stepped = old->stepped;
        viewed->profile = old->profile;
    } else if (viewed && !old && tensor->element < viewed->selection.array->count) {
        viewed->cursor = MAX(tensor->element, 0);
    }
    viewed_release(old);
}

static void deliver_find(Job *job) {
    ((TensorScreen *)job->owner)->error = job->error;
    take_found(job->owner, job->ok ? viewed_retain(((ViewJob *)job)->viewed) : NULL);
}

static void start_finding(TensorScreen *tensor, const JobOps *ops, Viewed *viewed) {
    FindJob *job = job_new(tensor->screen.app, sizeof *job, ops, tensor);
    job->base.viewed = viewed;
    job->path = arena_string(&viewed->arena, tensor->path);
    job_start(&job->base.job, &tensor->finding);
}

/* A listed tensor is there at once. Any other may have to wait for a live process. */
static void find(TensorScreen *tensor) {
    static const JobOps ops = {
        "waiting for the next step", run_find, deliver_find, NULL, view_job_done, NULL};
    Viewed *viewed = viewed_new(tensor->screen.app->subject.model);
    job_cancel(&tensor->finding);
    if (model_find_named(viewed->model, tensor->path) == NONE) {
        start_finding(tensor, &ops, viewed);
        return;
    }
    select_tensor(viewed->model, tensor->path, &viewed->arena, &viewed->selection, &tensor->error);
    take_found(tensor, viewed);
}

static void tell_views(TensorScreen *tensor) {
    for (int i = 0; i < VIEW_COUNT; i++)
        if (tensor->views[i] && tensor->views[i]->ops->changed)
            tensor->views[i]->ops->changed(tensor->views[i], CHANGE_VALUES);
}

/* A capture of the same shape takes the place of the last, so that the views keep theirs. That one
 * is the screen's own copy, and can change while no job reads it. */
static void deliver_again(Job *job) {
    TensorScreen *tensor = job->owner;
    Viewed *found = ((ViewJob *)job)->viewed;
    Viewed *whole = viewed_whole(tensor->viewed);
    if (!job->ok || jobs_are_running(job->app))
        return;
    const Array *before = tensor_array(whole->selection.tensor);
    const Array *now = tensor_array(found->selection.tensor);
    if (before->dtype == now->dtype && array_same_shape(before, now)) {
        /* The views and any slice point into its traits, so those are what must change. */
        *tensor_edit((Tensor *)whole->selection.tensor) = *tensor_traits(found->selection.tensor);
        viewed_release(whole->newer);
        whole->newer = viewed_retain(found);
        tell_views(tensor);
    } else if (!job->app->prompt.ops) {
        take_found(tensor, viewed_retain(found));
    }
}

/* What was captured, such as PATH@grad, has to be captured again; a fault's tensors never change.
 */
static void refresh(TensorScreen *tensor) {
    static const JobOps ops = {
        "waiting for the next step", run_find, deliver_again, NULL, view_job_done, NULL};
    App *app = tensor->screen.app;
    if (!tensor->path || model_find_named(app->subject.model, tensor->path) != NONE)
        tell_views(tensor);
    else if (tensor->viewed && !tensor->finding && app_screen(app) == &tensor->screen &&
             !text_starts(tensor->path, "@fault"))
        start_finding(tensor, &ops, viewed_new(app->subject.model));
}

static void step_tensor(TensorScreen *tensor, int direction) {
    const Model *model = tensor->screen.app->subject.model;
    int index = tensor->path ? model_find_named(model, tensor->path) : NONE;
    if (index == NONE)
        return;
    int at = 0;
    while (model->order[at] != index)
        at++;
    int next = at + direction;
    if (next < 0 || next >= model_tensor_count(model))
        return;
    prompt_keep(&tensor->path, tensor_path(model_tensor(model, model->order[next])));
    find(tensor);
}

static void step_layer(TensorScreen *tensor, int direction) {
    App *app = tensor->screen.app;
    const Model *model = app->subject.model;
    int index = model_find_named(model, tensor->path);
    Text name = {0};
    Text next = {0};
    Error error;
    const char *own =
        index == NONE ? tensor->path : tensor_add_name(&name, model_tensor(model, index));
    if (layers_add_neighbour(&next, model, own, direction, &error)) {
        prompt_keep(&tensor->path, text_string(&next));
        find(tensor);
    } else {
        app_say(app, STYLE_DIM, "%s", error.text);
    }
    text_free(&next);
    text_free(&name);
}

static void add_name(Screen *screen, Text *text) {
    TensorScreen *tensor = (TensorScreen *)screen;
    if (tensor->viewed) {
        tensor_add_name(text, tensor->viewed->selection.tensor);
        text_add(text, tensor->viewed->selection.slice);
    } else if (tensor->path) {
        text_add(text, tensor->path);
    }
}

static Tabs tabs_of(const TensorScreen *tensor) {
    return (Tabs){.names = view_names, .count = VIEW_COUNT, .current = tensor->view};
}

static void draw_heading(Screen *screen, Rect title, Rect tabs) {
    TensorScreen *tensor = (TensorScreen *)screen;
    Line line = {0};
    Line facts = {0};
    Text name = {0};
    add_name(screen, &name);
    if (tensor->viewed) {
        const Tensor *own = tensor->viewed->selection.tensor;
        describe_array(&facts, tensor->viewed->selection.array);
        if (tensor_device(own) && !text_equal(tensor_device(own), "cpu"))
            line_add_fact(&facts, STYLE_PLAIN, "%s", tensor_device(own));
        /* Such a note says what the values are, so the name gives way to it. */
        if (!tensor->path && tensor_note(own))
            line_add_fact(&facts, STYLE_ACCENT, "%s", tensor_note(own));
    }
    line_space(&line, 1);
    line_add_tail(&line, STYLE_BOLD, text_string(&name),
                  MAX(title.width - facts.width - 4, title.width / 2));
    line_space(&line, 2);
    line_add_line(&line, &facts);
    if (tensor->path && tensor->viewed && tensor_note(tensor->viewed->selection.tensor))
        line_add_fact(&line, STYLE_DIM, "%s", tensor_note(tensor->viewed->selection.tensor));
    terminal_put(title, 0, &line, LOOK_NORMAL);
    Tabs views = tabs_of(tensor);
    tensor->tabs = tabs;
    rect_take_left(&tabs, tabs_draw(&views, tabs));
    line_clear(&line);
    if (tensor->viewed)
        live_add_stamp(&line, " from ", live_stamp(tensor->viewed->selection.tensor));
    if (!line.width) {
        line_space(&line, 1);
        keys_add_fitting_hint(&line, "Tab", "view", tabs.width);
        keys_add_fitting_hint(&line, ":", "slice", tabs.width);
        keys_add_fitting_hint(&line, "Esc", "back", tabs.width);
    }
    screen_draw_line(tabs, &line);
    text_free(&name);
    line_free(&facts);
}

static void draw(Screen *screen, Rect area) {
    TensorScreen *tensor = (TensorScreen *)screen;
    Screen *view = current_view(tensor);
    if (view) {
        view->ops->draw(view, area);
        downloads_ask(screen->app, view);
    } else if (tensor->viewed) {
        screen_draw_notice(area, STYLE_DIM, tensor->error.text);
    } else if (!tensor->finding) {
        view_draw_error(area, &tensor->error);
    }
}

static void add_footer(Screen *screen, Line *line, int width) {
    Screen *view = current_view((TensorScreen *)screen);
    if (view && view->ops->footer)
        view->ops->footer(view, line, width);
    else
        keys_add_hints(line, screen->scopes, width);
}

/* The example is of the names that this tensor takes. */
static void ask_for_slice(TensorScreen *tensor) {
    static const PromptOps prompts[] = {
        [AXIS_PLAIN] = {.label = "slice: ", .example = "0, :8, ::-1", .accept = apply_slice},
        [AXIS_HEADS] = {.label = "slice: ", .example = "head=3, :8", .accept = apply_slice},
        [AXIS_EXPERTS] = {.label = "slice: ", .example = "expert=3, :8", .accept = apply_slice},
        [AXIS_TOKENS] = {.label = "slice: ",
                         .example = "\" Paris\", :8",
                         .accept = accept_token_slice},
    };
    const Meanings *meanings = viewed_whole(tensor->viewed)->selection.meanings;
    int kind = COUNT_OF(prompts) - 1;
    while (kind != AXIS_PLAIN && meanings_find(meanings, kind) == NONE)
        kind--;
    const char *text = tensor->viewed->selection.slice;
    char *inside = mem_string(text + strspn(text, " ["));
    inside[named_span(inside, "]")] = '\0';
    prompt_open(&tensor->screen, &prompts[kind], inside);
    free(inside);
}

static bool is_loading(const Screen *screen) {
    const TensorScreen *tensor = (const TensorScreen *)screen;
    const Screen *view = tensor->views[tensor->view];
    return view && view->ops->is_loading && view->ops->is_loading(view);
}

static bool act(Screen *screen, Action action) {
    TensorScreen *tensor = (TensorScreen *)screen;
    Screen *view = current_view(tensor);
    if (action == ACTION_NEXT_VIEW || action == ACTION_PREVIOUS_VIEW) {
        int direction = action == ACTION_NEXT_VIEW ? 1 : -1;
        tensor->view = (tensor->view + direction + VIEW_COUNT) % VIEW_COUNT;
        current_view(tensor);
    } else if (action == ACTION_SLICE && tensor->viewed) {
        ask_for_slice(tensor);
    } else if (action == ACTION_OPEN &&
               (tensor->view == VIEW_HEATMAP || tensor->view == VIEW_PROFILE)) {
        if (is_loading(screen))
            return false;
        if (view) /* to settle its cursor */
            view->ops->act(view, action);
        tensor->view = VIEW_GRID;
        current_view(tensor);
    } else if (action == ACTION_NEXT_TENSOR || action == ACTION_PREVIOUS_TENSOR) {
        step_tensor(tensor, action == ACTION_NEXT_TENSOR ? 1 : -1);
    } else if ((action == ACTION_NEXT_LAYER || action == ACTION_PREVIOUS_LAYER) && tensor->path) {
        step_layer(tensor, action == ACTION_NEXT_LAYER ? 1 : -1);
    } else if ((action == ACTION_NEXT_SNAPSHOT || action == ACTION_PREVIOUS_SNAPSHOT) &&
               !tensor->path) {
        app_say(screen->app, STYLE_DIM,
                "these values cannot follow to another step; go back first");
    } else {
        bool taken = view && view->ops->act(view, action);
        return taken || print_options_act(screen->app, action);
    }
    return true;
}

static void click(Screen *screen, int x, int y) {
    TensorScreen *tensor = (TensorScreen *)screen;
    Screen *view = current_view(tensor);
    Tabs views = tabs_of(tensor);
    int clicked = rect_holds(tensor->tabs, x, y) ? tabs_at(&views, tensor->tabs, x) : NONE;
    if (clicked != NONE)
        tensor->view = clicked;
    else if (view && view->ops->click)
        view->ops->click(view, x, y);
}

static void changed(Screen *screen, Change change) {
    TensorScreen *tensor = (TensorScreen *)screen;
    if (change == CHANGE_MODEL && tensor->path)
        find(tensor);
    if (change == CHANGE_VALUES)
        refresh(tensor);
}

static Target target_of(Screen *screen) {
    const char *path = ((TensorScreen *)screen)->path;
    int index = path ? model_find_named(screen->app->subject.model, path) : NONE;
    return index == NONE ? (Target){0} : TARGET(TENSOR, index);
}

static void command(Screen *screen, Text *text) {
    if (!((TensorScreen *)screen)->path)
        return;
    Text name = {0};
    add_name(screen, &name);
    app_add_command(screen->app, "show", text);
    print_options_add_flags(&screen->app->print, text);
    command_add_name(text, text_string(&name));
    text_free(&name);
}

static void close_screen(Screen *screen) {
    TensorScreen *tensor = (TensorScreen *)screen;
    job_cancel(&tensor->slicing);
    job_cancel(&tensor->finding);
    set_viewed(tensor, NULL);
    free(tensor->path);
    free(tensor);
}

static TensorScreen *new_screen(App *app) {
    static const ScreenOps ops = {.draw = draw,
                                  .act = act,
                                  .click = click,
                                  .changed = changed,
                                  .is_loading = is_loading,
                                  .close = close_screen,
                                  .heading = draw_heading,
                                  .footer = add_footer,
                                  .target = target_of,
                                  .name = add_name,
                                  .command = command};
    return screen_new(app, sizeof(TensorScreen), &ops, IN(TENSOR));
}

Screen *tensor_screen_open(App *app, const char *path, int64_t element) {
    TensorScreen *tensor = new_screen(app);
    tensor->path = mem_string(path);
    tensor->element = element;
    tensor->view = element == NONE ? VIEW_TEXT : VIEW_GRID;
    find(tensor);
    current_view(tensor);
    return &tensor->screen;
}

Screen *tensor_screen_open_viewed(App *app, Viewed *viewed) {
    TensorScreen *tensor = new_screen(app);
    tensor->viewed = viewed;
    tensor->view = VIEW_HEATMAP;
    current_view(tensor);
    return &tensor->screen;
}

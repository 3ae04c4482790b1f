#include "ui/snapshots.h"

#include "base/number.h"
#include "source/run/run.h"

static const char *noun_of(const Model *model) {
    return source_has_checkpoints(model) ? "checkpoint" : "snapshot";
}

/* A model that is no snapshot comes after them all. */
static int place_of(const Model *model) {
    return model->snapshot == NONE ? model->snapshots.count : model->snapshot;
}

/* Keys may come faster than checkpoints open, and each counts. */
static int place_aimed_at(const App *app) {
    const Model *model = app->subject.model;
    int64_t step;
    if (!app_is_opening_step(app, &step))
        return place_of(model);
    return step == NONE ? model->snapshots.count : snapshot_nearest(model, step);
}

void snapshots_move(App *app, int direction) {
    const Model *model = app->subject.model;
    int place = place_aimed_at(app) + direction;
    if (!model->snapshots.count)
        app_say(app, STYLE_DIM, "this takes a folder of checkpoints, or a saved run");
    else if (place < 0)
        app_say(app, STYLE_DIM, "this is the first %s", noun_of(model));
    else
        app_open_step(app,
                      place < model->snapshots.count ? model->snapshots.items[place].step : NONE);
}

bool snapshots_go_near(App *app, int64_t step) {
    const Model *model = app->subject.model;
    int nearest = snapshot_nearest(model, step);
    if (nearest != NONE && nearest != place_aimed_at(app))
        app_open_step(app, model->snapshots.items[nearest].step);
    return nearest != NONE;
}

static int64_t step_of(const Model *model) {
    return model->snapshot == NONE ? INT64_MAX : model->snapshots.items[model->snapshot].step;
}

bool snapshots_tell_end(App *app, const Model *opened) {
    if (step_of(opened) > step_of(app->subject.model))
        return false;
    app_say(app, STYLE_DIM, "this is the last %s", noun_of(app->subject.model));
    return true;
}

void snapshots_add_place(Line *line, const Model *model) {
    if (model->snapshot != NONE) {
        line_addf(line, STYLE_ACCENT, " step %s", number_grouped(step_of(model)).text);
        line_addf(line, STYLE_DIM, " (%d/%d)", model->snapshot + 1, model->snapshots.count);
    } else if (model->snapshots.count) {
        line_addf(line, STYLE_DIM, " beside %s",
                  number_counted(model->snapshots.count, noun_of(model)).text);
    }
}

#include "run/run.h"

#include "base/limits.h"
#include "base/number.h"
#include "run/axis.h"

enum { LONGEST_NAME = 1024 };

const char *const phase_names[] = {"data", "forward", "backward", "optimizer", "other", NULL};

int run_add_step(Run *run, int64_t step) {
    int last = run->steps.count - 1;
    if (last != NONE && run->steps.items[last] == step)
        return last;
    if (last == NONE)
        vec_push(&run->stretches, {0, 0});
    else if (step < run->steps.items[last])
        vec_push(&run->stretches, {last + 1, run_place(run, last) + 1 - (double)step});
    vec_push(&run->steps, step);
    return last + 1;
}

static void set_latest(const Run *run, RunSeries *series, double value) {
    int row = run->steps.count - 1;
    if (series->points.count && vec_last(&series->points)->row == row)
        series->points.count--;
    vec_push(&series->points, {row, value});
    series_sum_up(series);
}

const RunSeries *run_find_scalar(const Run *run, const char *name) {
    for (int i = 0; i < run->scalars.count; i++)
        if (text_equal(run->scalars.items[i].name, name))
            return &run->scalars.items[i];
    return NULL;
}

static bool has_room_for(Run *run, const char *name) {
    if (run->scalars.count == LIMIT_LIVE_SCALARS)
        return fail(&run->left_out, "the scalars past the limit of %s are left out",
                    number_grouped(LIMIT_LIVE_SCALARS).text);
    if (strlen(name) > LONGEST_NAME)
        return fail(&run->left_out,
                    "scalars whose names are over the limit of %s bytes are left out",
                    number_grouped(LONGEST_NAME).text);
    return true;
}

void run_set_scalar(Run *run, const char *name, double value) {
    const RunSeries *known = run_find_scalar(run, name);
    if (!known && !has_room_for(run, name))
        return;
    int index = known ? (int)(known - run->scalars.items) : run->scalars.count;
    if (!known)
        vec_push(&run->scalars, {.name = arena_string(&run->arena, name)});
    set_latest(run, &run->scalars.items[index], value);
}

void run_add_event(Run *run, int64_t step, const char *kind, const char *text) {
    vec_push(&run->events,
             {step, arena_string(&run->arena, kind), arena_string(&run->arena, text)});
}

bool run_event_continues(const Run *run, int index) {
    enum { STEPS_APART = 3 };
    if (index < 1 || index >= run->events.count)
        return false;
    const RunEvent *event = &run->events.items[index];
    double apart = (double)event->step - (double)event[-1].step;
    return apart > 0 && apart <= STEPS_APART && text_equal(event->kind, "spike") &&
           text_equal(event[-1].kind, "spike");
}

void run_add_figures(Run *run, int64_t step, const cJSON *record) {
    run_add_step(run, step);
    const cJSON *item;
    double number;
    cJSON_ArrayForEach(item, record) {
        if (item->string && !text_equal(item->string, "step") && json_to_real(item, &number))
            run_set_scalar(run, item->string, number);
    }
    run->host_time |= cJSON_IsTrue(json_get(record, "host_time"));
    const cJSON *phases = json_get(record, "phases");
    for (Phase phase = 0; phase < PHASE_COUNT; phase++)
        if (json_to_real(json_get(phases, phase_names[phase]), &number))
            set_latest(run, &run->phases[phase], number);
}

bool run_add_record(Run *run, const cJSON *record) {
    int64_t step;
    if (!json_to_int(json_get(record, "step"), &step))
        return false;
    const char *kind = json_string(record, "kind");
    const char *text = json_string(record, "text");
    if (kind && text)
        run_add_event(run, step, kind, text);
    else
        run_add_figures(run, step, record);
    return true;
}

void run_add_records(Run *run, const cJSON *json) {
    const cJSON *record;
    cJSON_ArrayForEach(record, json_get(json, "steps")) {
        run_add_record(run, record);
    }
    cJSON_ArrayForEach(record, json_get(json, "events")) {
        run_add_record(run, record);
    }
    run->thinned_before = json_int(json, "thinned_before", run->thinned_before);
}

static void add_row(Run *run, const Run *from, int row, int *next) {
    run_add_step(run, from->steps.items[row]);
    for (int i = 0; i < run_series_count(from); i++) {
        const RunSeries *series = run_series(from, i);
        while (next[i] < series->points.count && series->points.items[next[i]].row < row)
            next[i]++;
        if (next[i] == series->points.count || series->points.items[next[i]].row != row)
            continue;
        double value = series->points.items[next[i]].value;
        if (series->name)
            run_set_scalar(run, series->name, value);
        else
            set_latest(run, &run->phases[i - from->scalars.count], value);
    }
}

void run_append(Run *run, const Run *more, const bool *keep) {
    int next[LIMIT_LIVE_SCALARS + PHASE_COUNT] = {0};
    for (int row = 0; row < more->steps.count; row++)
        if (!keep || keep[row])
            add_row(run, more, row, next);
    run->host_time |= more->host_time;
    for (int i = 0; i < more->events.count; i++) {
        const RunEvent *event = &more->events.items[i];
        run_add_event(run, event->step, event->kind, event->text);
    }
    if (more->thinned_before)
        run->thinned_before = more->thinned_before;
    if (*more->left_out.text)
        run->left_out = more->left_out;
}

static void series_free(RunSeries *series) {
    vec_free(&series->points);
    for (int level = 0; level < RUN_LEVELS; level++)
        vec_free(&series->blocks[level]);
}

void run_free(Run *run) {
    for (int i = 0; i < run->scalars.count; i++)
        series_free(&run->scalars.items[i]);
    for (Phase phase = 0; phase < PHASE_COUNT; phase++)
        series_free(&run->phases[phase]);
    vec_free(&run->scalars);
    vec_free(&run->steps);
    vec_free(&run->stretches);
    vec_free(&run->events);
    arena_free(&run->arena);
    *run = (Run){0};
}

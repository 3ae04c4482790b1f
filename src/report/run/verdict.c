#include "report/run/verdict.h"

#include "report/describe.h"
#include "report/run/phases.h"
#include "run/turns.h"
#include "source/run/run.h"

#include <math.h>

enum { LABEL_COLUMNS = 12 };

typedef struct {
    Page *page;
    int start; /* how many lines it had before, for a gap after them; or NONE */
    const char *source;
} Verdicts;

static Line *add_row(const Verdicts *verdicts, Style style, const char *label) {
    if (verdicts->page->entries.count == verdicts->start)
        page_add(verdicts->page);
    Line *line = page_add(verdicts->page);
    line_addf(line, style, "%-*s", LABEL_COLUMNS, label);
    return line;
}

static void add_next(const Verdicts *verdicts, const char *command, const char *source,
                     const char *options, const char *purpose) {
    Text word = {0};
    text_add_shell_word(&word, source);
    Line *line = add_row(verdicts, STYLE_DIM, "next");
    line_addf(line, STYLE_BOLD, "tenscope %s %s%s", command, word.data, options);
    line_addf(line, STYLE_DIM, "  # %s", purpose);
    text_free(&word);
}

static bool has_nan(const Run *run) {
    for (int i = 0; i < run->events.count; i++)
        if (text_equal(run->events.items[i].kind, "nan"))
            return true;
    return false;
}

static void add_rate(const Verdicts *verdicts, const Run *run, int64_t step) {
    const RunSeries *rate = run_find_scalar(run, "lr");
    int rise = rate ? run_find_rise_before(run, rate, step) : NONE;
    if (rise == NONE)
        return;
    line_addf(add_row(verdicts, STYLE_WARNING, "just before"), STYLE_PLAIN,
              "the learning rate rose from %s to %s at step %s",
              number_rounded(series_value(rate, rise - 1), 3).text,
              number_rounded(series_value(rate, rise), 3).text,
              number_grouped(run->steps.items[rate->points.items[rise].row]).text);
}

static bool add_blow_up(const Verdicts *verdicts, const Run *run) {
    BlowUp blow_up = run_find_blow_up(run);
    if (!blow_up.found)
        return false;
    Text text = {0};
    blow_up_describe(&text, &blow_up);
    line_add(add_row(verdicts, STYLE_ERROR, "went bad"), STYLE_PLAIN, text.data);
    text_free(&text);
    add_rate(verdicts, run, blow_up.step);
    return true;
}

static void add_slowdown(const Verdicts *verdicts, const Slowdown *slowdown) {
    Line *line = add_row(verdicts, STYLE_WARNING, "slower");
    line_addf(line, STYLE_PLAIN, "from step %s on: %s a step, up from %s",
              number_grouped(slowdown->step).text, phases_duration(slowdown->since.seconds).text,
              phases_duration(slowdown->before.seconds).text);
    if (slowdown->phase != NONE)
        line_addf(line, STYLE_PLAIN, ", mostly in %s", phase_names[slowdown->phase]);
}

/* True if the model's own passes are worth a closer look. */
static bool add_time(const Verdicts *verdicts, const Chart *chart) {
    const Run *run = chart->run;
    Slowdown slowdown = run_find_slowdown(run);
    PhaseSplit split = slowdown.found ? slowdown.since : split_of_rows(run, 0, run->steps.count);
    if (slowdown.found)
        add_slowdown(verdicts, &slowdown);
    if (phases_wait_for_data(&split))
        line_addf(add_row(verdicts, STYLE_WARNING, "waiting"), STYLE_PLAIN,
                  "%.0f%% of a step goes to the data loader, logging or saving",
                  100 * split.phases[PHASE_DATA] / split.seconds);
    double in_model = split.phases[PHASE_FORWARD] + split.phases[PHASE_BACKWARD];
    bool is_live = !chart->model;
    return split.steps && in_model > split.seconds / 2 && (is_live || slowdown.found);
}

static void add_damage(const Verdicts *verdicts, const Model *model) {
    if (model && source_has_checkpoints(model) && model->unfinished)
        line_add(add_row(verdicts, STYLE_ERROR, "damaged"), STYLE_PLAIN, model->unfinished);
}

static void add_checkpoints(const Verdicts *verdicts, const Chart *chart, bool has_blown_up) {
    const Model *model = chart->model;
    bool has_no_log = !run_find_scalar(chart->run, "loss");
    if (has_blown_up || has_nan(chart->run) || model->unfinished)
        add_next(verdicts, "check", verdicts->source, "", "the last sound checkpoint");
    else if (has_no_log)
        add_next(verdicts, "check", verdicts->source, "", "NaN and damage");
    if (model->snapshots.count > 1 && (has_blown_up || has_no_log))
        add_next(verdicts, "history", verdicts->source, " --modules", "which weights jumped");
}

void verdict_add_lines(Page *page, const Chart *chart, const char *source) {
    Verdicts verdicts = {page, page->entries.count, source};
    bool has_blown_up = add_blow_up(&verdicts, chart->run);
    bool wants_profile = add_time(&verdicts, chart);
    add_damage(&verdicts, chart->model);
    if (chart->model && source_has_checkpoints(chart->model))
        add_checkpoints(&verdicts, chart, has_blown_up);
    if (wants_profile)
        add_next(&verdicts, "tree", chart->model ? "live:PID" : source, " --profile",
                 "each module's time");
}

Page *verdict_brief_new(const Chart *chart) {
    Verdicts verdicts = {.page = page_new(NULL), .start = NONE};
    add_damage(&verdicts, chart->model);
    add_blow_up(&verdicts, chart->run);
    Slowdown slowdown = run_find_slowdown(chart->run);
    if (slowdown.found)
        add_slowdown(&verdicts, &slowdown);
    return verdicts.page;
}

static void add_checkpoint(Line *line, const Drift *drift, int snapshot) {
    line_add(line, STYLE_BOLD, text_after_last(drift->model->snapshots.items[snapshot].path, '/'));
}

Page *verdict_of_drift_new(const Drift *drift) {
    Verdicts verdicts = {.page = page_new(NULL)};
    DriftJump jump = drift_find_jump(drift);
    if (jump.modules) {
        Line *line = add_row(&verdicts, STYLE_ERROR, "first jump");
        add_checkpoint(line, drift, jump.snapshot);
        Text text = {0};
        drift_describe_jump(&text, drift->model, &jump);
        line_addf(line, STYLE_PLAIN, "  %s", text.data);
        text_free(&text);
        add_checkpoint(add_row(&verdicts, STYLE_GOOD, "before it"), drift, jump.snapshot - 1);
    }
    outline_refresh(&verdicts.page->outline);
    return verdicts.page;
}

static void jump_to_json(JsonWriter *writer, const Drift *drift) {
    DriftJump jump = drift_find_jump(drift);
    if (!jump.modules)
        return;
    cJSON *json = cJSON_CreateObject();
    json_add_int(json, "step", drift->model->snapshots.items[jump.snapshot].step);
    json_add(json, "path", module_path_to_json(drift->model, jump.module));
    json_add_int(json, "modules", jump.modules);
    json_write(writer, "first_jump", json);
}

void verdict_to_json(JsonWriter *writer, const Run *run, const Drift *drift) {
    BlowUp blow_up = run_find_blow_up(run);
    if (blow_up.found) {
        cJSON *json = cJSON_CreateObject();
        json_add_int(json, "step", blow_up.step);
        json_add_real(json, "loss_before", blow_up.usual);
        json_add_real(json, "last_loss", blow_up.last);
        json_write(writer, "blow_up", json);
    }
    Slowdown slowdown = run_find_slowdown(run);
    if (slowdown.found) {
        cJSON *json = cJSON_CreateObject();
        json_add_int(json, "step", slowdown.step);
        json_add_real(json, "seconds_before", slowdown.before.seconds);
        json_add_real(json, "seconds", slowdown.since.seconds);
        json_add_text(json, "phase", slowdown.phase == NONE ? NULL : phase_names[slowdown.phase]);
        json_write(writer, "slowdown", json);
    }
    if (drift)
        jump_to_json(writer, drift);
}

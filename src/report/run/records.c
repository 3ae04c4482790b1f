#include "report/run/records.h"

#include "base/limits.h"
#include "base/number.h"
#include "report/run/chart.h"

enum { FIGURE_COLUMNS = 12, STEP_COLUMNS = 8 };

/* Goes through the rows in order. The scalars come first, and then the phases. */
typedef struct {
    const Run *run;
    int count;
    int next[LIMIT_LIVE_SCALARS + PHASE_COUNT]; /* each one's point */
} Walk;

static Walk walk_of(const Run *run) {
    return (Walk){.run = run, .count = run_series_count(run)};
}

static bool is_phase(const Walk *walk, int column) {
    return column >= walk->run->scalars.count;
}

static const char *name_of(const Walk *walk, int column) {
    return is_phase(walk, column) ? phase_names[column - walk->run->scalars.count]
                                  : run_series(walk->run, column)->name;
}

/* NULL if the row has no such figure. */
static const RunPoint *take(Walk *walk, int column, int row) {
    const RunSeries *series = run_series(walk->run, column);
    int *next = &walk->next[column];
    if (*next == series->points.count || series->points.items[*next].row != row)
        return NULL;
    return &series->points.items[(*next)++];
}

static cJSON *step_to_json(Walk *walk, int row) {
    cJSON *json = cJSON_CreateObject();
    cJSON *phases = NULL;
    json_add_int(json, "step", walk->run->steps.items[row]);
    for (int column = 0; column < walk->count; column++) {
        const RunPoint *point = take(walk, column, row);
        if (point && is_phase(walk, column) && !phases)
            phases = json_add(json, "phases", cJSON_CreateObject());
        if (point)
            json_add_real(phases ? phases : json, name_of(walk, column), point->value);
    }
    if (phases && walk->run->host_time)
        json_add_bool(json, "host_time", true);
    return json;
}

void run_write_json(JsonWriter *writer, const Run *run) {
    Walk walk = walk_of(run);
    if (run->thinned_before)
        json_write(writer, "thinned_before", json_new_int(run->thinned_before));
    json_begin_array(writer, "steps");
    for (int row = 0; row < run->steps.count; row++)
        json_write(writer, NULL, step_to_json(&walk, row));
    json_end(writer);
    json_begin_array(writer, "events");
    for (int i = 0; i < run->events.count; i++) {
        const RunEvent *event = &run->events.items[i];
        cJSON *json = cJSON_CreateObject();
        json_add_int(json, "step", event->step);
        json_add_text(json, "kind", event->kind);
        json_add_text(json, "text", event->text);
        json_write(writer, NULL, json);
    }
    json_end(writer);
}

/* A dash stands for what is unknown, so that each line has as many words as the titles. */
static void add_cells(Walk *walk, int row, Line *line) {
    int end = STEP_COLUMNS;
    Text title = {0};
    for (int column = 0; column < walk->count; column++) {
        if (!run_series(walk->run, column)->points.count)
            continue;
        text_clear(&title);
        chart_add_name(walk->run, column, &title);
        end += 1 + MAX(FIGURE_COLUMNS, text_columns(text_string(&title)));
        const RunPoint *point = row == NONE ? NULL : take(walk, column, row);
        line_space(line, 1);
        if (point)
            line_add_right(line, STYLE_PLAIN, number_rounded(point->value, 6).text, end);
        else
            line_add_right(line, STYLE_DIM, row == NONE ? text_string(&title) : "-", end);
    }
    text_free(&title);
}

void run_list_steps(const Run *run, bool (*put)(Line *line)) {
    Walk walk = walk_of(run);
    Line line = {0};
    line_add_right(&line, STYLE_DIM, "step", STEP_COLUMNS);
    add_cells(&walk, NONE, &line);
    for (int row = 0; put(&line) && row < run->steps.count; row++) {
        line_addf(&line, STYLE_BOLD, "%*lld", STEP_COLUMNS, (long long)run->steps.items[row]);
        add_cells(&walk, row, &line);
    }
    line_free(&line);
}

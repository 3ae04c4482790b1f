#include "analysis/health/outliers.h"

#include <math.h>

enum { LEAST_PEERS = 3, LEAST_HISTORY = 4 };

/* Factors that stand out; 0 where none does. Gradients shrink as a model learns, and updates follow
 * the schedule, so those are judged against the other modules alone. */
static const struct {
    double from_peers, rise, fall;
} alarms[MEASURE_COUNT] = {
    [MEASURE_WEIGHT] = {0, 10, 10},
    [MEASURE_GRADIENT] = {100, 30, 0},
    [MEASURE_UPDATE] = {1000, 0, 0},
    [MEASURE_ACTIVATION] = {300, 10, 10},
};

/* Of the positive ones, which it moves to the front; NaN for fewer than `least`. */
static double median(double *numbers, int count, int least) {
    int kept = 0;
    for (int i = 0; i < count; i++)
        if (isfinite(numbers[i]) && numbers[i] > 0)
            numbers[kept++] = numbers[i];
    sort_reals(numbers, kept);
    return kept < least ? NAN : numbers[kept / 2];
}

static double usual_of(const Series *series) {
    double values[SERIES_LENGTH];
    for (int i = 0; i < series->count; i++)
        values[i] = series->values[i];
    return median(values, series->count, LEAST_HISTORY);
}

/* The latest figure, in a form that does not depend on the module's size. */
static double comparable(const Module *module, const Series *series, Measure measure) {
    if (measure == MEASURE_UPDATE && !module->totals->trainable && module->totals->frozen)
        return NAN;
    double count = (double)MAX(module->totals->by_kind[KIND_PARAMETER] + module->totals->tied, 1);
    return measure == MEASURE_GRADIENT ? series->latest / sqrt(count) : series->latest;
}

static Outlier judge(const Series *series, Measure measure, double against_peers) {
    if (!isfinite(series->latest))
        return (Outlier){OUTLIER_NOT_FINITE, NAN};
    double against_past = series->latest / usual_of(series);
    const struct {
        Outlier outlier;
        double alarm;
    } tests[] = {
        {{OUTLIER_RISEN, against_past}, alarms[measure].rise},
        {{OUTLIER_FALLEN, 1 / against_past}, alarms[measure].fall},
        {{OUTLIER_ABOVE_PEERS, against_peers}, alarms[measure].from_peers},
        {{OUTLIER_BELOW_PEERS, 1 / against_peers}, alarms[measure].from_peers},
    };
    for (int i = 0; i < COUNT_OF(tests); i++)
        if (tests[i].alarm > 0 && tests[i].outlier.factor >= tests[i].alarm)
            return tests[i].outlier;
    return (Outlier){0};
}

/* NULL unless it is in the latest sample. */
static const Series *current(const History *history, const Standing *standing, Measure measure) {
    if (standing->history == NONE)
        return NULL;
    const Series *series = &history->modules.items[standing->history].measures[measure];
    bool is_latest = series->step == history->sample_step || history->pending_ranks;
    return series->count && is_latest ? series : NULL;
}

static void judge_all(const Model *model, const History *history, Measure measure,
                      Standing *standings) {
    double *peers = mem_array(double, model_module_count(model));
    for (int i = 0; i < model_module_count(model); i++) {
        const Series *series = current(history, &standings[i], measure);
        if (series && !model_module(model, i)->child_count)
            peers[i] = comparable(model_module(model, i), series, measure);
    }
    double typical = median(peers, model_module_count(model), LEAST_PEERS);
    free(peers);
    for (int i = 0; i < model_module_count(model); i++) {
        const Series *series = current(history, &standings[i], measure);
        if (!series)
            continue;
        Outlier *outlier = &standings[i].measures[measure];
        *outlier =
            judge(series, measure, comparable(model_module(model, i), series, measure) / typical);
        standings[i].worst = MAX(standings[i].worst, outlier->kind);
    }
}

/* Offers a module, or a more alarming one inside it, to its parent as the worst inside. */
static void pass_up(Standing *standings, int module, int parent) {
    int worst = module;
    int inside = standings[module].worst_inside;
    if (inside != NONE && standings[inside].worst >= standings[module].worst)
        worst = inside;
    if (standings[worst].worst == OUTLIER_NONE)
        return;
    int held = standings[parent].worst_inside;
    if (held == NONE || standings[worst].worst >= standings[held].worst)
        standings[parent].worst_inside = worst;
}

void outliers_find(const Model *model, const History *history, Standing *standings) {
    Text path = {0};
    for (int i = 0; i < model_module_count(model); i++) {
        text_clear(&path);
        model_add_path(&path, model, ROOT_MODULE, i);
        standings[i] = (Standing){.history = map_get(&history->paths, text_string(&path)),
                                  .worst_inside = NONE};
    }
    text_free(&path);
    for (Measure measure = 0; measure < MEASURE_COUNT; measure++)
        judge_all(model, history, measure, standings);
    for (int i = model_module_count(model) - 1; i > ROOT_MODULE; i--)
        pass_up(standings, i, model_module(model, i)->parent);
}

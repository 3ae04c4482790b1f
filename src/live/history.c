#include "live/history.h"

#include "live/frame.h"

#include <float.h>
#include <math.h>

enum { LONGEST_NAME = 1024 };

const char *const measure_names[] = {"weight", "gradient", "update", "activation", NULL};

static void series_add(Series *series, int64_t step, double value) {
    if (series->count == SERIES_LENGTH)
        memmove(series->values, series->values + 1, --series->count * sizeof *series->values);
    series->values[series->count++] = isfinite(value) ? CLAMP(value, -FLT_MAX, FLT_MAX) : value;
    series->latest = value;
    series->step = step;
}

static Series *scalar_named(History *history, const char *name) {
    for (int i = 0; i < history->scalars.count; i++)
        if (text_equal(history->scalars.items[i].name, name))
            return &history->scalars.items[i].series;
    if (history->scalars.count == LIMIT_LIVE_SCALARS || strlen(name) > LONGEST_NAME)
        return NULL;
    vec_push(&history->scalars, {.name = arena_string(&history->arena, name)});
    return &vec_last(&history->scalars)->series;
}

void history_add_step(History *history, const cJSON *event) {
    const cJSON *status = json_get(event, "status"), *scalar;
    int64_t step = history->step = json_int(status, "step", 0);
    double number;
    if (frame_real(json_get(status, "seconds"), &number) && number > 0)
        series_add(&history->rate, step, 1 / number);
    cJSON_ArrayForEach(scalar, json_get(event, "scalars")) {
        bool sound = scalar->string && frame_real(scalar, &number);
        Series *series = sound ? scalar_named(history, scalar->string) : NULL;
        if (series)
            series_add(series, step, number);
    }
}

const ModuleHistory *history_module(const History *history, const char *path) {
    int index = map_get(&history->paths, path);
    return index == NONE ? NULL : &history->modules.items[index];
}

static void add_row(History *history, const cJSON *path, bool own) {
    if (!cJSON_IsString(path) || strlen(path->valuestring) > LONGEST_NAME)
        return;
    int index = map_get(&history->paths, path->valuestring);
    if (index == NONE && history->modules.count == LIMIT_LIVE_MODULES)
        return;
    if (index == NONE) {
        vec_push(&history->modules, {.path = arena_string(&history->arena, path->valuestring)});
        index = history->modules.count - 1;
        *map_at(&history->paths, history->modules.items[index].path) = index;
    }
    ModuleHistory *module = &history->modules.items[index];
    const cJSON *item = path->next;
    for (int measure = 0; item && measure < MEASURE_COUNT; measure++, item = item->next) {
        double square;
        if (frame_real(item, &square) && (own || measure != MEASURE_ACTIVATION)) {
            module->squares[measure] =
                square + (module->known[measure] ? module->squares[measure] : 0);
            module->known[measure] = true;
        }
    }
}

static void finish_sample(ModuleHistory *module, int64_t step) {
    double weight = module->known[MEASURE_WEIGHT] ? module->squares[MEASURE_WEIGHT] : 0;
    if (module->known[MEASURE_UPDATE] && weight != 0)
        module->squares[MEASURE_UPDATE] /= weight;
    else
        module->known[MEASURE_UPDATE] = false;
    for (int measure = 0; measure < MEASURE_COUNT; measure++)
        if (module->known[measure])
            series_add(&module->measures[measure], step, sqrt(module->squares[measure]));
}

bool history_add_sample(History *history, const cJSON *event, bool own, int ranks) {
    bool sharded = cJSON_IsTrue(json_get(event, "sharded"));
    int64_t step = json_int(event, "step", 0);
    if (!own && !sharded)
        return false;
    if (step != history->sample_step || !history->pending_ranks) {
        for (int i = 0; i < history->modules.count; i++)
            memset(history->modules.items[i].known, 0, sizeof history->modules.items[i].known);
        history->sample_step = step;
        history->pending_ranks = 0;
    }
    const cJSON *row;
    cJSON_ArrayForEach(row, json_get(event, "modules")) {
        add_row(history, row->child, own);
    }
    if (sharded && ++history->pending_ranks < ranks)
        return false;
    for (int i = 0; i < history->modules.count; i++)
        finish_sample(&history->modules.items[i], step);
    history->ranks_merged = sharded ? history->pending_ranks : 0;
    history->pending_ranks = 0;
    return true;
}

void history_free(History *history) {
    vec_free(&history->scalars);
    vec_free(&history->modules);
    map_free(&history->paths);
    arena_free(&history->arena);
    *history = (History){0};
}

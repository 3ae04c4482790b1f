#include "live/history.h"

#include "base/number.h"
#include "live/frame.h"

#include <float.h>
#include <math.h>

enum { LONGEST_NAME = 1024 };

const char *const measure_names[] = {"weight", "gradient", "update", "activation", NULL};

static float narrowed(double value) {
    return (float)(isfinite(value) ? CLAMP(value, -FLT_MAX, FLT_MAX) : value);
}

static void series_add(Series *series, int64_t step, double value) {
    if (series->count == SERIES_LENGTH) {
        series->count--;
        memmove(series->values, series->values + 1, series->count * sizeof *series->values);
    }
    series->values[series->count++] = narrowed(value);
    series->latest = value;
    series->step = step;
}

/* Whether one more of the `count` may be followed. */
static bool has_room(History *history, const char *name, int count, int limit, const char *what) {
    if (count == limit)
        return fail(&history->left_out, "the %s past the limit of %s are left out", what,
                    number_grouped(limit).text);
    return strlen(name) <= LONGEST_NAME ||
           fail(&history->left_out, "%s whose names are over the limit of %s bytes are left out",
                what, number_grouped(LONGEST_NAME).text);
}

static NamedSeries *scalar_named(History *history, NamedSeriesVec *scalars, const char *name) {
    for (int i = 0; i < scalars->count; i++)
        if (text_equal(scalars->items[i].name, name))
            return &scalars->items[i];
    if (!has_room(history, name, scalars->count, LIMIT_LIVE_SCALARS, "scalars"))
        return NULL;
    vec_push(scalars, {.name = arena_string(&history->arena, name)});
    return vec_last(scalars);
}

static void add_scalars(History *history, NamedSeriesVec *scalars, const cJSON *numbers) {
    const cJSON *item;
    cJSON_ArrayForEach(item, numbers) {
        double number;
        bool sound = item->string && json_to_real(item, &number);
        NamedSeries *scalar = sound ? scalar_named(history, scalars, item->string) : NULL;
        if (scalar)
            series_add(&scalar->series, history->step, number);
    }
}

void history_add_earlier_step(History *history, const cJSON *item) {
    history->step = json_int(item, "step", 0);
    add_scalars(history, &history->scalars, json_get(item, "scalars"));
}

void history_add_step(History *history, const cJSON *event) {
    const cJSON *status = json_get(event, "status");
    history->step = json_int(status, "step", 0);
    double seconds;
    if (json_to_real(json_get(status, "seconds"), &seconds) && seconds > 0)
        series_add(&history->rate, history->step, 1 / seconds);
    add_scalars(history, &history->scalars, json_get(event, "scalars"));
}

void history_add_survey(History *history, const cJSON *event) {
    add_scalars(history, &history->memory, json_get(event, "memory"));
}

static void add_row(History *history, const cJSON *path, bool own) {
    if (!cJSON_IsString(path))
        return;
    int index = map_get(&history->paths, path->valuestring);
    if (index == NONE) {
        if (!has_room(history, path->valuestring, history->modules.count, LIMIT_LIVE_MODULES,
                      "modules"))
            return;
        vec_push(&history->modules, {.path = arena_string(&history->arena, path->valuestring)});
        index = history->modules.count - 1;
        *map_at(&history->paths, history->modules.items[index].path) = index;
    }
    ModuleHistory *module = &history->modules.items[index];
    const cJSON *item = path->next;
    for (int measure = 0; item && measure < MEASURE_COUNT; measure++) {
        double square;
        bool counts = own || measure != MEASURE_ACTIVATION;
        if (counts && json_to_real(item, &square)) {
            double so_far = module->known[measure] ? module->squares[measure] : 0;
            module->squares[measure] = so_far + square;
            module->known[measure] = true;
        }
        item = item->next;
    }
    double trained;
    if (json_to_real(item, &trained) || json_to_real(path->next, &trained))
        module->trained_square += trained;
}

static void finish_sample(ModuleHistory *module, int64_t step) {
    double weight = module->known[MEASURE_WEIGHT] ? module->squares[MEASURE_WEIGHT] : 0;
    if (module->trained_square != 0)
        weight = module->trained_square;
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
        for (int i = 0; i < history->modules.count; i++) {
            ModuleHistory *module = &history->modules.items[i];
            memset(module->known, 0, sizeof module->known);
            module->trained_square = 0;
        }
        history->sample_step = step;
        history->pending_ranks = 0;
    }
    if (own) {
        history->clipped = cJSON_IsTrue(json_get(event, "clipped"));
        history->evaluation = cJSON_IsTrue(json_get(event, "evaluation"));
        const char *unread = json_string(event, "left_out");
        history->unread = (Error){0};
        if (unread)
            error_set(&history->unread, "%s", unread);
    }
    const cJSON *row;
    cJSON_ArrayForEach(row, json_get(event, "modules")) {
        add_row(history, row->child, own);
    }
    if (sharded) {
        history->pending_ranks++;
        if (history->pending_ranks < ranks)
            return false;
    }
    for (int i = 0; i < history->modules.count; i++)
        finish_sample(&history->modules.items[i], step);
    history->ranks_merged = sharded ? history->pending_ranks : 0;
    history->pending_ranks = 0;
    return true;
}

void history_free(History *history) {
    vec_free(&history->scalars);
    vec_free(&history->memory);
    vec_free(&history->modules);
    map_free(&history->paths);
    arena_free(&history->arena);
    *history = (History){0};
}

#include "analysis/map/readings.h"

#include "analysis/download/download.h"
#include "analysis/values/scan.h"
#include "live/live.h"
#include "source/run/saved.h"

#include <math.h>

const char *const metric_names[] = {"error", "cosine", "rms",      "absmax", "kurtosis", "zeros",
                                    "bits",  "params", "gradient", "update", NULL};

static const Metric first_metrics[MAP_PASSES] = {[MAP_PASS_HEADERS] = METRIC_BITS,
                                                 [MAP_PASS_STATS] = METRIC_RMS,
                                                 [MAP_PASS_DIFF] = METRIC_ERROR,
                                                 [MAP_PASS_GRADIENTS] = METRIC_GRADIENT,
                                                 [MAP_PASS_SAMPLE] = METRIC_UPDATE};

static const char undecoded_note[] = "packed, and not decoded";

MapPass metric_pass(Metric metric) {
    static const MapPass passes[METRIC_COUNT] = {
        [METRIC_ERROR] = MAP_PASS_DIFF,         [METRIC_COSINE] = MAP_PASS_DIFF,
        [METRIC_RMS] = MAP_PASS_STATS,          [METRIC_ABSMAX] = MAP_PASS_STATS,
        [METRIC_KURTOSIS] = MAP_PASS_STATS,     [METRIC_ZEROS] = MAP_PASS_STATS,
        [METRIC_BITS] = MAP_PASS_HEADERS,       [METRIC_PARAMS] = MAP_PASS_HEADERS,
        [METRIC_GRADIENT] = MAP_PASS_GRADIENTS, [METRIC_UPDATE] = MAP_PASS_SAMPLE};
    return passes[metric];
}

bool metric_applies(Metric metric, const ModelMap *map) {
    if (metric_pass(metric) == MAP_PASS_DIFF)
        return map->diff;
    if (metric == METRIC_GRADIENT && saved_has_gradients(map->model))
        return true;
    return metric < METRIC_GRADIENT || model_is_live(map->model);
}

double map_reading_value(const MapReading *reading, Metric metric) {
    return reading->values[metric - first_metrics[metric_pass(metric)]];
}

static void set_value(MapReading *reading, Metric metric, double value) {
    reading->values[metric - first_metrics[metric_pass(metric)]] = value;
}

static void finish_cell(MapReadings *readings, int cell, const char *note) {
    readings->cells[cell].note = note;
    readings->cells[cell].is_done = true;
    readings->done++;
}

static void finish_the_rest(MapReadings *readings, const char *note) {
    for (int cell = 0; cell < readings->map->cells.count; cell++)
        if (!readings->cells[cell].is_done)
            finish_cell(readings, cell, note);
}

const Tensor *map_typed_tensor(const ModelMap *map, int cell) {
    int partner = map->cells.items[cell].partner;
    if (!map->diff)
        return model_map_tensor(map, cell);
    return partner == NONE ? NULL : model_tensor(map->diff->second, partner);
}

static void read_header(MapReadings *readings, int cell) {
    const Tensor *tensor = model_map_tensor(readings->map, cell);
    const Tensor *typed = map_typed_tensor(readings->map, cell);
    MapReading *reading = &readings->cells[cell];
    int64_t count = tensor_form(tensor)->count / model_map_shares(readings->map, cell);
    if (tensor_form(tensor)->rank != NONE && !tensor->undecoded)
        set_value(reading, METRIC_PARAMS, (double)count);
    if (typed && !typed->undecoded && tensor_is_sized(typed) && tensor_form(typed)->count)
        set_value(reading, METRIC_BITS,
                  8 * (double)tensor_bytes(typed) / (double)tensor_form(typed)->count);
    if (!typed)
        finish_cell(readings, cell, "only in the first");
    else
        finish_cell(readings, cell, tensor->undecoded || typed->undecoded ? undecoded_note : NULL);
}

MapReadings *map_readings_new(const ModelMap *map, MapPass pass) {
    MapReadings *readings = mem_new(MapReadings);
    readings->map = map;
    readings->pass = pass;
    readings->step = NONE;
    readings->cells = mem_array(MapReading, map->cells.count);
    for (int cell = 0; cell < map->cells.count; cell++) {
        for (int i = 0; i < COUNT_OF(readings->cells->values); i++)
            readings->cells[cell].values[i] = NAN;
        if (pass == MAP_PASS_HEADERS)
            read_header(readings, cell);
    }
    return readings;
}

void map_readings_free(MapReadings *readings) {
    if (!readings)
        return;
    free(readings->cells);
    arena_free(&readings->arena);
    free(readings);
}

int64_t map_readings_download(const MapReadings *readings) {
    const ModelMap *map = readings->map;
    if (readings->pass == MAP_PASS_DIFF)
        return download_of_diff(map->diff);
    IntVec tensors = {0};
    for (int i = 0; readings->pass == MAP_PASS_STATS && i < model_tensor_count(map->model); i++)
        if (map->first_cell[i] != NONE && !model_tensor(map->model, i)->undecoded)
            vec_push(&tensors, i);
    int64_t size = download_of_tensors(map->model, tensors.items, tensors.count);
    vec_free(&tensors);
    return size;
}

/* Statistics, of the cells' own values or of their gradients. */

typedef struct {
    MapReadings *readings;
    VEC(const Array *) arrays;
    IntVec cells; /* by array */
} Scanning;

static void keep_stats(MapReading *reading, MapPass pass, const Stats *stats) {
    int64_t finite = stats_finite(stats);
    double rms = finite ? stats->l2 / sqrt((double)finite) : NAN;
    reading->is_broken = stats->nan || stats->inf;
    if (pass == MAP_PASS_GRADIENTS) {
        set_value(reading, METRIC_GRADIENT, rms);
        return;
    }
    set_value(reading, METRIC_RMS, rms);
    set_value(reading, METRIC_ABSMAX, stats->absmax);
    set_value(reading, METRIC_KURTOSIS, stats->kurtosis);
    if (stats->count)
        set_value(reading, METRIC_ZEROS, (double)stats->zeros / (double)stats->count);
}

static void keep_scanned(void *context, int index, const Scanned *scanned) {
    const Scanning *scanning = context;
    MapReadings *readings = scanning->readings;
    int cell = scanning->cells.items[index];
    const char *note = NULL;
    if (readings->pass == MAP_PASS_GRADIENTS && readings->map->cells.items[cell].is_stacked)
        note = "of all its experts together";
    readings->cells[cell].failed = scanned->failure;
    if (scanned->failure)
        note = arena_string(&readings->arena, scanned->failure);
    else
        keep_stats(&readings->cells[cell], readings->pass, &scanned->stats);
    finish_cell(readings, cell, note);
}

static bool scan(Scanning *scanning, Progress *progress, Error *error) {
    bool ok = scan_arrays(scanning->arrays.items, scanning->arrays.count, false, keep_scanned,
                          scanning, progress, error);
    vec_free(&scanning->arrays);
    vec_free(&scanning->cells);
    return ok;
}

static bool read_stats(MapReadings *readings, Progress *progress, Error *error) {
    const ModelMap *map = readings->map;
    Scanning scanning = {.readings = readings};
    for (int cell = 0; cell < map->cells.count; cell++) {
        const Tensor *tensor = model_map_tensor(map, cell);
        if (tensor->undecoded) {
            finish_cell(readings, cell, undecoded_note);
            continue;
        }
        vec_push(&scanning.cells, cell);
        vec_push(&scanning.arrays,
                 model_map_share_of(&readings->arena, tensor_array(tensor),
                                    map->cells.items[cell].expert, model_map_shares(map, cell)));
    }
    return scan(&scanning, progress, error);
}

/* All are from one step. The process sends their statistics, and not their values. */
static bool read_gradients(MapReadings *readings, Progress *progress, Error *error) {
    const ModelMap *map = readings->map;
    char *globs[] = {"*@grad"};
    bool is_saved = model_is_saved(map->model);
    Model *gradients = is_saved ? saved_select(map->model, globs, 1, error)
                                : live_select(map->model, globs, 1, progress, error);
    if (!gradients)
        return false;
    Scanning scanning = {.readings = readings};
    Text path = {0};
    for (int cell = 0; cell < map->cells.count; cell++) {
        text_clear(&path);
        tensor_add_path(&path, model_map_tensor(map, cell));
        text_add(&path, "@grad");
        int found = model_find_tensor(gradients, text_string(&path));
        const Array *array = found == NONE ? NULL : tensor_array(model_tensor(gradients, found));
        if (!array || !array->reader) {
            finish_cell(readings, cell, "it has no gradient");
            continue;
        }
        vec_push(&scanning.cells, cell);
        vec_push(&scanning.arrays, array);
    }
    bool ok = scan(&scanning, progress, error);
    readings->step = is_saved ? saved_step(gradients) : live_model_stamp(gradients).last;
    text_free(&path);
    model_release(gradients);
    return ok;
}

/* A cell may have several entries of the diff, as a fused gate and up has against GGUF. */

typedef struct {
    int waiting; /* entries that are yet to be compared */
    DiffChange change;
    const char *fault; /* why it has no figure, or NULL */
} Tally;

typedef struct {
    MapReadings *readings;
    Tally *tallies; /* by cell */
} Comparing;

static const char *fault_of(const DiffEntry *entry) {
    if (entry->status == DIFF_RESHAPED)
        return "its shape differs";
    if (entry->status == DIFF_REMOVED)
        return entry->note ? entry->note : "only in the first";
    return entry->status == DIFF_UNREADABLE ? entry->note : NULL;
}

static void keep_compared(void *context, const DiffEntry *entry) {
    const Comparing *comparing = context;
    const ModelMap *map = comparing->readings->map;
    int cell = map->entry_cells[entry - map->diff->entries.items];
    if (cell == NONE)
        return;
    Tally *tally = &comparing->tallies[cell];
    MapReading *reading = &comparing->readings->cells[cell];
    bool is_padding = entry->harmless && entry->parts[0];
    change_merge(&tally->change, &entry->change);
    reading->failed |= entry->status == DIFF_UNREADABLE && entry->other;
    if (!is_padding && fault_of(entry))
        tally->fault = fault_of(entry);
    if (--tally->waiting)
        return;
    if (!tally->fault) {
        set_value(reading, METRIC_ERROR, change_error(&tally->change));
        set_value(reading, METRIC_COSINE, change_cosine(&tally->change));
        reading->is_broken = tally->change.broken;
    }
    bool is_of_codes = !tally->fault && model_map_tensor(map, cell)->undecoded;
    finish_cell(comparing->readings, cell, is_of_codes ? "as stored" : tally->fault);
}

static bool read_diff(MapReadings *readings, Progress *progress, Error *error) {
    const ModelMap *map = readings->map;
    Comparing comparing = {readings, mem_array(Tally, map->cells.count)};
    for (int i = 0; i < map->diff->entries.count; i++)
        if (map->entry_cells[i] != NONE)
            comparing.tallies[map->entry_cells[i]].waiting++;
    map->diff->on_entry = keep_compared;
    map->diff->context = &comparing;
    bool ok = diff_compare(map->diff, progress, error);
    map->diff->context = NULL;
    if (ok)
        finish_the_rest(readings, "not paired");
    free(comparing.tallies);
    return ok;
}

bool map_read(MapReadings *readings, Progress *progress, Error *error) {
    if (readings->pass == MAP_PASS_STATS)
        return read_stats(readings, progress, error);
    if (readings->pass == MAP_PASS_DIFF)
        return read_diff(readings, progress, error);
    return readings->pass != MAP_PASS_GRADIENTS || read_gradients(readings, progress, error);
}

/* A process samples whole modules, so a weight and its bias have one figure. */
void map_read_sample(MapReadings *readings, const History *history) {
    const ModelMap *map = readings->map;
    Text path = {0};
    readings->step = history->sample_step;
    for (int cell = 0; cell < map->cells.count; cell++) {
        const Tensor *tensor = model_map_tensor(map, cell);
        if (tensor->kind != KIND_PARAMETER || tensor->trainable == TRAINABLE_NO) {
            finish_cell(readings, cell, "it is not trained");
            continue;
        }
        text_clear(&path);
        model_add_path(&path, map->model, ROOT_MODULE, tensor->module);
        int found = map_get(&history->paths, text_string(&path));
        const Series *series =
            found == NONE ? NULL : &history->modules.items[found].measures[MEASURE_UPDATE];
        if (!series || !series->count || model_module(map->model, tensor->module)->child_count)
            continue;
        readings->cells[cell].is_broken = !isfinite(series->latest);
        set_value(&readings->cells[cell], METRIC_UPDATE, series->latest);
        finish_cell(readings, cell, "estimated, for its whole module");
    }
    finish_the_rest(readings, "it is sampled only with its module");
    text_free(&path);
}

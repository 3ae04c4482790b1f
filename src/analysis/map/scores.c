#include "analysis/map/scores.h"

#include <float.h>
#include <math.h>

/* No scale is narrower than this factor, so that noise does not look like a pattern. */
enum { LEAST_FACTOR = 2 };
enum { MOST_FACTOR = 100 }; /* nor does one wild size make all others look alike */
enum { FEWEST_PEERS = 3 };  /* in a column, for its median to mean something */

typedef VEC(double) Reals;

typedef struct {
    MapScale scale;
    double median;
} Peers;

bool metric_is_size(Metric metric) {
    return metric == METRIC_RMS || metric == METRIC_ABSMAX || metric == METRIC_GRADIENT ||
           metric == METRIC_UPDATE;
}

static bool is_logarithmic(Metric metric) {
    return metric_is_size(metric) || metric == METRIC_KURTOSIS || metric == METRIC_PARAMS;
}

bool map_score_is_worse(const MapScore *one, const MapScore *other) {
    if (one->state != other->state)
        return one->state > other->state;
    return one->state == SCORE_KNOWN && one->badness > other->badness;
}

/* Sorts the values, which are finite. */
static Peers peers_of(Metric metric, Reals *values) {
    if (!values->count)
        return (Peers){0};
    sort_reals(values->items, values->count);
    double median = values->items[values->count / 2];
    double most = *vec_last(values);
    int first = 0;
    while (first < values->count - 1 && values->items[first] <= 0)
        first++;
    double least = values->items[first];
    MapScale scale = {0, most, values->count};
    if (metric == METRIC_COSINE) {
        scale = (MapScale){1, values->items[0], values->count};
    } else if (metric_is_size(metric) && most > 0) {
        double middle = median > 0 ? median : least;
        double factor = CLAMP(fmax(most / middle, middle / least), LEAST_FACTOR, MOST_FACTOR);
        scale = (MapScale){middle / factor, middle * factor, values->count};
    } else if (is_logarithmic(metric)) {
        scale = (MapScale){least, fmax(most, least * LEAST_FACTOR), values->count};
    }
    return (Peers){scale, median};
}

static int shade_of(Metric metric, MapScale scale, double value) {
    if (isinf(value))
        return MAP_SHADES;
    if (scale.low == scale.high)
        return 0;
    double place = is_logarithmic(metric)
                       ? (log(value) - log(scale.low)) / (log(scale.high) - log(scale.low))
                       : (value - scale.low) / (scale.high - scale.low);
    place = fmin(fmax(place, 0), 1);
    return (int)lround(MAP_SHADES * (metric_is_size(metric) ? 2 * place - 1 : place));
}

/* A size is bad by the factor between it and the median of its peers, so a dead expert is too. */
static double badness_of(Metric metric, const Peers *peers, double value) {
    if (metric == METRIC_COSINE)
        return 1 - value;
    if (metric == METRIC_BITS)
        return -value;
    if (!metric_is_size(metric))
        return value;
    if (!peers || peers->median == 0)
        return 0;
    double distance = log(fmax(value, DBL_MIN)) - log(peers->median);
    bool is_only_mild = metric == METRIC_ABSMAX && value > 0 && distance < 0;
    return is_only_mild ? 0 : fabs(distance);
}

static void copy_readings(MapScores *scores) {
    const MapReadings *readings = scores->readings;
    for (int i = 0; i < readings->map->cells.count; i++) {
        const MapReading *reading = &readings->cells[i];
        MapScore *score = &scores->cells[i];
        if (!reading->is_done)
            continue;
        scores->done++;
        score->value = map_reading_value(reading, scores->metric);
        score->state = isnan(score->value) ? SCORE_UNKNOWN : SCORE_KNOWN;
        if (reading->is_broken)
            score->state = SCORE_BROKEN;
        if (score->state == SCORE_UNKNOWN)
            scores->unknown++;
    }
}

/* Beside a norm's weights, a bias or a mask, all matrices would look alike. */
static bool stands_apart(const MapScores *scores, int column) {
    const MapColumn *own = &scores->readings->map->columns.items[column];
    return is_logarithmic(scores->metric) && (own->is_vector || own->is_buffer);
}

/* By column, and then those of the shared scale. */
static Peers *find_peers(const MapScores *scores) {
    const ModelMap *map = scores->readings->map;
    int shared = map->columns.count;
    Reals *values = mem_array(Reals, shared + 1);
    for (int i = 0; i < map->cells.count; i++) {
        const MapScore *score = &scores->cells[i];
        int column = map->cells.items[i].column;
        if (score->state != SCORE_KNOWN || !isfinite(score->value))
            continue;
        vec_push(&values[column], score->value);
        if (!stands_apart(scores, column))
            vec_push(&values[shared], score->value);
    }
    Peers *peers = mem_array(Peers, shared + 1);
    for (int i = 0; i <= shared; i++) {
        peers[i] = peers_of(scores->metric, &values[i]);
        vec_free(&values[i]);
    }
    free(values);
    return peers;
}

/* So that a shade means no smaller a factor on a logarithmic scale than it does on `other`. */
static MapScale widen(Metric metric, MapScale scale, MapScale other) {
    if (scale.low <= 0 || other.low <= 0)
        return scale;
    double factor = fmax((other.high / other.low) / (scale.high / scale.low), 1);
    if (metric_is_size(metric))
        return (MapScale){scale.low / sqrt(factor), scale.high * sqrt(factor), scale.count};
    return (MapScale){scale.low, scale.high * factor, scale.count};
}

static void score_cell(MapScores *scores, const Peers *all, int cell) {
    const ModelMap *map = scores->readings->map;
    int column = map->cells.items[cell].column;
    const Peers *own = &all[column];
    const Peers *shared = &all[map->columns.count];
    bool is_apart = stands_apart(scores, column);
    bool has_peers = own->scale.count >= FEWEST_PEERS;
    MapScore *score = &scores->cells[cell];
    const Peers *peers = has_peers ? own : shared;
    score->badness =
        badness_of(scores->metric, is_apart && !has_peers ? NULL : peers, score->value);
    MapScale scale = shared->scale;
    if (scores->by_column && (has_peers || is_apart))
        scale = own->scale;
    else if (is_apart)
        scale = widen(scores->metric, own->scale, shared->scale);
    score->shade = shade_of(scores->metric, scale, score->value);
}

static void rank_cell(MapScores *scores, int cell) {
    const MapScore *score = &scores->cells[cell];
    if (score->state != SCORE_BROKEN && (score->state != SCORE_KNOWN || score->badness <= 0))
        return;
    int at = scores->worst_count;
    for (; at && map_score_is_worse(score, &scores->cells[scores->worst[at - 1]]); at--)
        if (at < MAP_WORST)
            scores->worst[at] = scores->worst[at - 1];
    if (at < MAP_WORST)
        scores->worst[at] = cell;
    scores->worst_count = MIN(scores->worst_count + 1, MAP_WORST);
}

static const char *type_name(const MapScores *scores, int cell) {
    return dtype_name(tensor_form(map_typed_tensor(scores->readings->map, cell))->dtype);
}

static int find_type(const MapScores *scores, const char *name) {
    for (int i = 0; i < scores->type_count; i++)
        if (text_equal(scores->types[i].name, name))
            return i;
    return NONE;
}

/* Types are shaded by their rank, since those of one recipe are close in bits. */
static void shade_types(MapScores *scores) {
    int count = scores->readings->map->cells.count;
    for (int i = 0; i < count && scores->type_count < MAP_TYPES; i++) {
        if (scores->cells[i].state != SCORE_KNOWN ||
            find_type(scores, type_name(scores, i)) != NONE)
            continue;
        int at = scores->type_count++;
        for (; at && scores->types[at - 1].bits > scores->cells[i].value; at--)
            scores->types[at] = scores->types[at - 1];
        scores->types[at] = (MapType){type_name(scores, i), scores->cells[i].value, 0};
    }
    int last = scores->type_count - 1;
    for (int i = 0; i < last; i++)
        scores->types[i].shade = MAP_SHADES * (last - i) / last;
    for (int i = 0; i < count; i++) {
        if (scores->cells[i].state != SCORE_KNOWN)
            continue;
        int type = find_type(scores, type_name(scores, i));
        scores->cells[i].shade = type == NONE ? 0 : scores->types[type].shade;
    }
}

static int by_loss(const void *a, const void *b) {
    return COMPARE(((const MapLoss *)b)->median, ((const MapLoss *)a)->median);
}

static void find_losses(MapScores *scores) {
    const ModelMap *map = scores->readings->map;
    Reals errors[MAP_TYPES] = {0};
    for (int i = 0; i < map->cells.count; i++) {
        const MapScore *score = &scores->cells[i];
        if (score->state != SCORE_KNOWN || !map_typed_tensor(map, i))
            continue;
        const char *type = type_name(scores, i);
        if (text_equal(type, dtype_name(tensor_form(model_map_tensor(map, i))->dtype)))
            continue;
        int at = 0;
        while (at < scores->loss_count && !text_equal(scores->losses[at].type, type))
            at++;
        if (at == MAP_TYPES)
            continue;
        scores->losses[at].type = type;
        scores->loss_count = MAX(scores->loss_count, at + 1);
        vec_push(&errors[at], score->value);
    }
    for (int i = 0; i < scores->loss_count; i++) {
        sort_reals(errors[i].items, errors[i].count);
        const double *sorted = errors[i].items;
        int count = errors[i].count;
        scores->losses[i].median = (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
        vec_free(&errors[i]);
    }
    qsort(scores->losses, scores->loss_count, sizeof *scores->losses, by_loss);
}

MapScores *map_scores_new(const MapReadings *readings, Metric metric, bool by_column) {
    const ModelMap *map = readings->map;
    MapScores *scores = mem_new(MapScores);
    *scores = (MapScores){.readings = readings,
                          .metric = metric,
                          .by_column = by_column,
                          .cells = mem_array(MapScore, map->cells.count)};
    copy_readings(scores);
    Peers *peers = find_peers(scores);
    scores->shared = peers[map->columns.count].scale;
    for (int i = 0; i < map->cells.count; i++) {
        if (scores->cells[i].state == SCORE_KNOWN)
            score_cell(scores, peers, i);
        rank_cell(scores, i);
    }
    if (metric == METRIC_BITS)
        shade_types(scores);
    if (metric == METRIC_ERROR && scores->done == map->cells.count)
        find_losses(scores);
    free(peers);
    return scores;
}

void map_scores_free(MapScores *scores) {
    if (scores)
        free(scores->cells);
    free(scores);
}

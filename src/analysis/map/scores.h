/* How each cell of a map stands among the others, by one metric. It is a copy of the readings as
 * they were, so it stays as it is while they fill in. */
#pragma once

#include "analysis/map/readings.h"

enum { MAP_SHADES = 8, MAP_WORST = 10, MAP_TYPES = 16 };

typedef enum { SCORE_PENDING, SCORE_UNKNOWN, SCORE_KNOWN, SCORE_BROKEN } ScoreState;

typedef struct {
    double value;
    double badness; /* higher is worse, whatever the metric and the scale */
    int shade;      /* up to MAP_SHADES; negative for a size that is below the usual */
    ScoreState state;
} MapScore;

/* The values at the ends of a scale. A size has its median in the middle. */
typedef struct {
    double low, high;
    int count; /* of the values that it was made from */
} MapScale;

typedef struct {
    const char *name;
    double bits;
    int shade;
} MapType;

/* What the tensors lost that have this type in the second model, and another in the first. */
typedef struct {
    const char *type;
    double median;
} MapLoss;

typedef struct {
    const MapReadings *readings;
    Metric metric;
    bool by_column;
    MapScore *cells;
    MapScale shared;
    int worst[MAP_WORST], worst_count; /* cells, the worst first */
    MapType types[MAP_TYPES];          /* for METRIC_BITS, the narrowest first */
    int type_count;
    MapLoss losses[MAP_TYPES]; /* for METRIC_ERROR, the highest first */
    int loss_count;
    int done, unknown; /* cells */
} MapScores;

/* The readings must outlive them. */
MapScores *map_scores_new(const MapReadings *readings, Metric metric, bool by_column);
void map_scores_free(MapScores *scores); /* takes NULL */

/* True for a metric that is bad far below the usual as well as far above it. */
bool metric_is_size(Metric metric);

bool map_score_is_worse(const MapScore *one, const MapScore *other);

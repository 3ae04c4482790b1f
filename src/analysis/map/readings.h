/* The figures of a map's cells. A *pass* over the values gives several metrics at once. */
#pragma once

#include "analysis/map/map.h"
#include "live/history.h"

typedef enum {
    METRIC_ERROR,
    METRIC_COSINE,
    METRIC_RMS,
    METRIC_ABSMAX,
    METRIC_KURTOSIS,
    METRIC_ZEROS,
    METRIC_BITS, /* of the second model, if there is one */
    METRIC_PARAMS,
    METRIC_GRADIENT,
    METRIC_UPDATE,
    METRIC_COUNT
} Metric;

extern const char *const metric_names[]; /* ends with NULL */

typedef enum {
    MAP_PASS_HEADERS,
    MAP_PASS_STATS,
    MAP_PASS_DIFF,
    MAP_PASS_GRADIENTS,
    MAP_PASS_SAMPLE,
    MAP_PASSES
} MapPass;

MapPass metric_pass(Metric metric);

/* False for one that needs a second model or a live process, if the map has none. */
bool metric_applies(Metric metric, const ModelMap *map);

typedef struct {
    atomic_bool is_done; /* then the rest may be read, while the pass goes on */
    bool failed;
    bool is_broken;   /* it has a NaN or an infinity; the figures are of the other values */
    double values[4]; /* of the pass's metrics, in their order; NaN where not known */
    const char *note; /* why it has no figure, or what the figure is really of; or NULL */
} MapReading;

typedef struct {
    const ModelMap *map;
    MapPass pass;
    MapReading *cells;
    atomic_int done; /* how many of them are */
    int64_t step;    /* of a process's gradients or sample, or NONE; valid once the pass is over */
    Arena arena;
} MapReadings;

/* Those of the headers are done at once. The map must outlive them. */
MapReadings *map_readings_new(const ModelMap *map, MapPass pass);
void map_readings_free(MapReadings *readings); /* takes NULL */

/* What map_read would download. */
int64_t map_readings_download(const MapReadings *readings);

/* Makes the pass, but for MAP_PASS_SAMPLE. A map's diff can be read only once. A cell that cannot
 * be read says so, and the rest go on. */
bool map_read(MapReadings *readings, Progress *progress, Error *error);

/* Fills MAP_PASS_SAMPLE from a process's latest sample. */
void map_read_sample(MapReadings *readings, const History *history);

/* Of a reading that is done. */
double map_reading_value(const MapReading *reading, Metric metric);

/* The tensor whose type METRIC_BITS shows, or NULL. */
const Tensor *map_typed_tensor(const ModelMap *map, int cell);

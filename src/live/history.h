/* The recent numbers of a live process, for sparklines. Its size is bounded. */
#pragma once

#include "base/limits.h"
#include "base/map.h"
#include "io/json.h"

enum { SERIES_LENGTH = 128 };

/* All zeros is an empty one. A NaN in it is the process's own. */
typedef struct {
    float values[SERIES_LENGTH]; /* oldest first */
    int count;
    double latest; /* with every digit */
    int64_t step;  /* of the latest */
} Series;

typedef enum {
    MEASURE_WEIGHT,     /* the 2-norm of all parameters inside the module */
    MEASURE_GRADIENT,   /* the same of their gradients, after any clipping */
    MEASURE_UPDATE,     /* |change in one step| / |trained weights|; from a sample of each */
    MEASURE_ACTIVATION, /* the root mean square of its output; not for compiled models */
    MEASURE_COUNT
} Measure;

extern const char *const measure_names[]; /* ends with NULL */

typedef struct {
    const char *name;
    Series series;
} NamedSeries;

typedef VEC(NamedSeries) NamedSeriesVec;

typedef struct {
    const char *path;               /* as model_find_module takes it; "" for the root */
    Series measures[MEASURE_COUNT]; /* empty for what it lacks */
    double squares[MEASURE_COUNT];  /* private: the sample being put together */
    bool known[MEASURE_COUNT];
    double trained_square;
} ModuleHistory;

/* All zeros is an empty one. Items keep their index, but move in memory as more are added. */
typedef struct {
    NamedSeriesVec scalars;     /* as the step events give them; a Run has their course */
    VEC(ModuleHistory) modules; /* in the order of the tree, as first seen */
    NamedSeriesVec memory;      /* bytes in use, by device */
    Error left_out;             /* the limit that the process has gone past, or "" */
    int64_t step;               /* that the latest scalars are from */
    Series rate;                /* steps a second */
    int ranks_merged;           /* in the latest sample if the model is sharded; else 0 */
    bool clipped;               /* the latest sample's gradients were made smaller by clipping */
    bool evaluation;            /* its activations are those of an evaluation batch */
    Error unread;               /* which weight it leaves out, and why; or "" */

    int64_t sample_step; /* of the latest sample, or of the one being put together */
    int pending_ranks;
    Map paths;
    Arena arena;
} History;

/* Each takes an event of the protocol, whatever it holds. The items of a step event's "earlier"
 * come before the event itself. */
void history_add_earlier_step(History *history, const cJSON *item);
void history_add_step(History *history, const cJSON *event);
void history_add_survey(History *history, const cJSON *event);

/* A sharded model's sample is whole once `ranks` have given theirs. `own` marks the rank whose
 * activations are wanted. True if the series have grown. */
bool history_add_sample(History *history, const cJSON *event, bool own, int ranks);

void history_free(History *history);

/* Which modules of a live model stand out: those that vanish, explode, or are not finite. */
#pragma once

#include "live/history.h"
#include "model/model.h"

/* From the least alarming. */
typedef enum {
    OUTLIER_NONE,
    OUTLIER_BELOW_PEERS, /* the median of the modules that hold no others */
    OUTLIER_ABOVE_PEERS,
    OUTLIER_FALLEN, /* against the median of its own history */
    OUTLIER_RISEN,
    OUTLIER_NOT_FINITE,
} OutlierKind;

typedef struct {
    OutlierKind kind;
    double factor; /* how many times above or below; infinite for a zero */
} Outlier;

typedef struct {
    int history; /* in History.modules, or NONE */
    Outlier measures[MEASURE_COUNT];
    OutlierKind worst;
    int worst_inside; /* the most alarming module inside it, or NONE */
} Standing;

/* Fills in one for each of the model's modules, from the latest sample. */
void outliers_find(const Model *model, const History *history, Standing *standings);

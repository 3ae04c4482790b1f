/* The Run screen's rows for a trainer's folder, and the job that fills them in. */
#pragma once

#include "analysis/drift/drift.h"
#include "report/run/chart.h"
#include "ui/list/list.h"

/* All zeros has not begun. */
typedef struct {
    Drift *drift;
    Job *measuring;
    int load;   /* of the explorer, when it began */
    Page *jump; /* the verdict on the drift, once all of that is ready */
} Drifting;

/* New rows for the model in view, which source_has_checkpoints. What has been measured stays while
 * the checkpoints are the same. A reload starts anew, since they may have been written again. */
Outline *drifting_rows(Drifting *drifting, Screen *screen);

/* The figures are of the checkpoint nearest to the chart's cursor, or else of the one in view. */
void drifting_draw(Drifting *drifting, List *list, const Chart *chart, Rect area);

/* Stops the reading. False if none is under way. */
bool drifting_stop(Drifting *drifting, App *app);

void drifting_done(Drifting *drifting);

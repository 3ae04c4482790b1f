/* What happened in a run, on a screenful. */
#pragma once

#include "report/run/chart.h"

/* Its extent, the chart, a row for each scalar, the events, and what follows from them. */
Page *run_story_new(const Chart *chart, const char *source);

/* Every event, one to a line. */
Page *run_events_new(const Run *run);

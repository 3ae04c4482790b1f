/* Screen 8, for its own files: a chart of the run, above a list of modules if there is one. */
#pragma once

#include "report/run/live.h"
#include "ui/list/list.h"
#include "ui/live/drifting.h"
#include "ui/live/run_log.h"

typedef struct {
    Page *page;     /* or NULL */
    uint64_t basis; /* a hash of what they are from */
    uint64_t due;   /* the earliest time to work them out again */
} KeptVerdicts;

typedef struct {
    List list;
    Chart chart;
    RunLog *log;
    bool on_chart;    /* the keys that both have go to the chart, and not to the list */
    bool chart_alone; /* by the user's choice */
    Rect plot;        /* with its axis, where they were last drawn */
    uint64_t fault;   /* a hash of the one that the rows show */
    Job *describing;
    Drifting drifting;
    KeptVerdicts verdicts;
} RunScreen;

/* Brings the chart up to date with the explorer's run and size. */
Chart *run_screen_chart(RunScreen *screen);

/* Without a list, the keys are the chart's whatever is asked. */
void run_screen_focus(RunScreen *screen, bool on_chart);

/* Each returns false for what is not the chart's. */
bool run_chart_act(RunScreen *screen, Action action);
bool run_chart_click(RunScreen *screen, int x, int y);

/* What the files of the Diff screen share. */
#pragma once

#include "analysis/diff/pass.h"
#include "report/diff/diff.h"
#include "ui/screens/diff_graphs.h"

/* A difference on the tensor screen keeps its comparison alive. Count on the loop only. */
typedef struct {
    int references;
    Model *first, *second;
    Arena arena; /* holds the options */
    DiffOptions options;
    Pass pass; /* if the globs name outputs or the like */
    Diff *diff;
} Comparison;

typedef enum { VIEW_TENSORS, VIEW_LANES, VIEW_EDITS, VIEWS } DiffView;

typedef struct {
    List list;
    Job *comparing, *pairing; /* the values, and the ops */
    DiffGraphs *graphs;       /* or NULL */
    DiffView view;
    bool view_is_chosen;    /* by the user */
    Comparison *comparison; /* or NULL */
    DiffLayout layout;
    char *renames, *globs; /* as typed, or NULL */
    double tolerance;      /* NaN for the default */
    bool wanted, outdated;
} DiffScreen;

static inline bool graphs_differ(const DiffScreen *screen) {
    return screen->graphs && screen->graphs->diff->edits.count;
}

/* For a diff that has nothing to list. */
void diff_describe_agreement(Text *text, const Diff *diff);

/* The row above the list: the second source, and the settings. */
void diff_draw_sources(const DiffScreen *screen, Rect row);

void diff_screen_command(Screen *own, Text *text);

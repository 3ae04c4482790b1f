/* Which vertex of the second graph each one of the first is. */
#pragma once

#include "analysis/graph_diff/flow.h"
#include "analysis/graph_diff/graph_diff.h"

enum { FIRST, SECOND, BOTH };

typedef struct {
    Flow *flows;         /* of both sides */
    int *partners[BOTH]; /* by vertex: that of the other side, or NONE */
    bool is_patient;     /* where branches meet, it waits until all have been paired */
} Pairing;

/* What a pairing starts from. Structure decides all the rest. */
typedef enum {
    CLUE_STRUCTURE,
    CLUE_STRUCTURE_AGAIN, /* patiently: the two orders err in different places */
    CLUE_NAMES_IN_PLACE,  /* the names of ops whose neighbours are alike too */
    CLUE_NAMES,
    CLUE_WEIGHTS, /* the first few values of each, which tell like layers apart */
    CLUES,
} Clue;

/* False, with nothing to free, if the clue pairs nothing. It stops short when cancelled. */
bool pairing_make(Pairing *pairing, Flow *flows, Clue clue);
void pairing_free(Pairing *pairing);

/* Adds what the pairing leaves different to `diff`, and returns the partners of the values. */
const int *pairing_list_edits(const Pairing *pairing, GraphDiff *diff);

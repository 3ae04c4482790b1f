/* Finds the ranks that the others of a job wait for. docs/runs/timing.md has the rules. */
#pragma once

#include "live/status.h"

typedef enum {
    HOLDUP_NONE,
    HOLDUP_STRAGGLER, /* it comes late in most steps */
    HOLDUP_WAITING,   /* the job hangs, and it is in the collective */
    HOLDUP_ABSENT,    /* the job hangs, and it is not */
} HoldupKind;

typedef struct {
    HoldupKind kind;
    double behind; /* a straggler's seconds in each step */
    int phase;     /* where it loses them, or NONE */
} Holdup;

/* One for each rank. The caller frees them. */
Holdup *live_find_holdups(const LiveProcess *ranks, int count);

/* Where a run took a lasting turn for the worse, as a spike or a stall does not. */
#pragma once

#include "base/text.h"
#include "run/split.h"

/* The loss leapt, and never came back. All zeros is none. */
typedef struct {
    bool found;
    int64_t step;       /* the first whose loss is high */
    int64_t last_sound; /* the last step whose weights gave the usual loss */
    double usual, last; /* the loss before, and at the end */
} BlowUp;

BlowUp run_find_blow_up(const Run *run);

/* The point at which a scalar at least doubled, at or just before a step; or NONE. */
int run_find_rise_before(const Run *run, const RunSeries *series, int64_t step);

/* "the loss blew up at step 68: from 2.74 to 394 at the end" */
void blow_up_describe(Text *text, const BlowUp *blow_up);

/* Steps have taken longer since one of them. All zeros is none. */
typedef struct {
    bool found;
    int64_t step;             /* the first slow one */
    PhaseSplit before, since; /* only `seconds` is set if the phases are unknown */
    int phase;                /* that grew most, or NONE */
} Slowdown;

Slowdown run_find_slowdown(const Run *run);

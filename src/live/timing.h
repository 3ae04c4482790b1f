/* What a rank says of its time, when it is asked. A plain value: copy it freely. */
#pragma once

#include "run/split.h"

enum { TIMED_STEPS = 32 };

/* Moments in a step, by the clock of the rank's machine. */
typedef enum { REACHED_FORWARD, REACHED_BACKWARD, HAD_GRADIENTS, ARRIVAL_COUNT } Arrival;

typedef struct {
    int64_t step;
    double at[ARRIVAL_COUNT]; /* NaN where unknown */
} Arrivals;

/* All zeros is that of a rank that has not said. Texts are "" where it gave none. */
typedef struct {
    bool known, has_loss;
    double loss;
    PhaseSplit split; /* of its latest steps */
    char host[80];
    Arrivals arrivals[TIMED_STEPS]; /* step N's are at N % TIMED_STEPS; step 0 marks a gap */

    char place[512];     /* FILE:LINE, now */
    char phase[16];      /* that it is in */
    char collective[48]; /* that it stands in, as far as its stack shows */
    int64_t collectives; /* how many it has begun, or NONE */
    bool still;          /* none of those has changed since it was last asked */
} LiveTiming;

cJSON *live_timing_request(void);

/* Takes any JSON: the "timing" of the reply. */
void live_timing_read(LiveTiming *timing, const cJSON *json);

/* A progress bar on standard error: only on a terminal, and only once the work has taken a while.
 */
#pragma once

#include "base/progress.h"

#include <uv.h>

typedef struct {
    Progress progress;
    const char *label;
    bool running, stopping;
    uv_thread_t thread;
    uv_mutex_t lock;
    uv_cond_t stop;
} Meter;

/* Returns what the work should report to. */
Progress *meter_start(Meter *meter, const char *label);

/* Takes the bar off the screen. */
void meter_stop(Meter *meter);

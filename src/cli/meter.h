/* Every command reads values under a meter. It refuses work that would download more than
 * --max-download allows, and shows the progress of the rest on standard error: only on a terminal,
 * and only once the work has taken a while. */
#pragma once

#include "analysis/download/download.h"
#include "base/progress.h"

#include <uv.h>

typedef struct {
    const char *doing;   /* as in "checking" */
    int64_t download;    /* from download.h */
    const char *cheaper; /* a way to download less, as in "take a slice"; or NULL */
    bool prints;         /* to standard output as it goes, where a bar would get in the way */
} Work;

typedef struct {
    Progress progress; /* for the work to report to */
    Work work;
    int64_t downloaded_before;
    bool running, stopping;
    uv_thread_t thread;
    uv_mutex_t lock;
    uv_cond_t stop;
} Meter;

/* If it fails, there is nothing to stop. */
bool meter_start(Meter *meter, Work work, Error *error);

/* For headers, whose size is not known beforehand. It shows nothing of a local source. */
void meter_start_opening(Meter *meter, const char *source);

/* Takes the bar off the screen. */
void meter_stop(Meter *meter);

/* The run of a source that is made of files. It is read in the background, and while it is in view
 * a local log is read on as it grows. */
#pragma once

#include "source/run/run.h"
#include "ui/app.h"

typedef struct {
    uv_timer_t timer;
    Screen *owner;
    Run run;
    RunCursor cursor;
    char *path; /* of the log that they are from, or NULL before the first has been read */
    int load;   /* of the explorer, when it was last read from its start */
    Job *reading;
    Error failure; /* of the latest read, or "" */
} RunLog;

RunLog *run_log_new(Screen *owner);

/* Call it when the explorer has a model, and whenever it has another. */
void run_log_follow(RunLog *log);

/* Call it with each frame that shows the run. */
void run_log_drawn(RunLog *log);

static inline bool run_log_is_loading(const RunLog *log) {
    return log->reading && !log->path;
}

void run_log_close(RunLog *log);

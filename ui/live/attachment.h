/* The explorer's tie to a live process: its events, and the keys that control it.
 * All but the first two need an `app->attachment`. */
#pragma once

#include "live/watch.h"
#include "ui/app.h"

/* With no source given: opens the only process on offer, or lets the user choose. */
void attachment_pick(App *app);

/* Called whenever a model is set. Makes `app->attachment` follow it, if it is a live one. */
void attachment_follow(App *app);

/* Called after each frame, which is when screens start to read. */
void attachment_drawn(App *app);

bool attachment_is_ggml(const App *app);

/* The keys of SCOPE_PROCESS, and reloading. False leaves the action to the explorer. */
bool attachment_act(App *app, Action action);

/* True for such a key while the process is yet to be reached: it has to wait. */
bool attachment_delays(const App *app, Action action);

/* Valid until the loop goes on. */
const LiveState *attachment_state(const App *app);

/* The rank that has met a NaN or Inf, or NULL. */
const LiveProcess *attachment_faulty(const App *app);

/* True once the process's model has another structure than the one in view. */
bool attachment_is_outdated(const App *app);

#define ATTACHMENT_OUTDATED "the model's structure has changed; r reads it again"

/* True while screens read again what they already show, which is not worth a word. */
bool attachment_is_refreshing(const App *app);

/* Closes its handles on the loop, and frees it. */
void attachment_close(App *app);

/* Says what it takes to get a value that `@` has asked for, if it will not come by itself. */
void attachment_note_extra(App *app, const char *path);

/* For the attachment's own files. */

void attachment_save(App *app);

/* When the screens read again. */
typedef struct {
    int64_t step;     /* of the process, when they last started to */
    uint64_t started; /* 0 once they have finished */
    uint64_t next;    /* the earliest time for another */
} Pace;

typedef struct Attachment {
    uv_timer_t timer;
    App *app;
    LiveWatch *watch;
    LiveWatch *coming;  /* on another rank, until it has connected */
    LiveWatch *leaving; /* on the last rank, holding any pause until `watch` does */
    uint64_t leaves;
    Pace pace;
    LivePhase told;
    bool told_broken, told_outdated;
    int64_t told_kept; /* the step */
    Error told_trouble;
    Job *recording;
    Job *saving;
    char *save_folder, *save_globs; /* as they were last typed, or NULL */
} Attachment;

/* Opens a process or a rank, at its `model`. It needs no `app->attachment`. */
void attachment_open(App *app, const LiveProcess *process);

/* Follows a live process, and all ranks of its job, on the caller's event loop. Nothing here
 * blocks, and all of it belongs to the loop's thread.
 *
 * When the connection ends, the state stays as it last was, with a phase that says why, and the
 * watch tries again each second: the same address or, where that was a PID, the one process that
 * runs the same command. A pause or a break lasts only while the watch does. */
#pragma once

#include "live/history.h"
#include "live/status.h"
#include "run/run.h"

#include <uv.h>

typedef struct LiveWatch LiveWatch;

typedef enum {
    LIVE_CONNECTED, /* for the first time or again, perhaps to a new process: load the model anew */
    LIVE_CHANGED,   /* some rank's status; also each second while the chosen one is idle */
    LIVE_STEPPED,   /* a step has ended, and the scalars have it. Fast ones come in bursts */
    LIVE_RECALLED,  /* the run has grown */
    LIVE_SAMPLED,   /* the modules' series have grown */
    LIVE_SURVEYED,  /* the memory's series have grown, and perhaps the process's `revision` */
    LIVE_FAILED,    /* to connect, or a request was refused: see `trouble` */
} LiveEvent;

typedef struct {
    LiveProcess process;    /* the chosen rank. Its phase is LIVE_CONNECTING at first */
    VEC(LiveProcess) ranks; /* all that were reached, the chosen one included, from the lowest */
    History history;        /* since this watch began; it starts again with a new process */
    Run run;                /* of the chosen rank, after live_watch_recall */
    Error trouble;          /* the latest failure; "" after connecting */
} LiveState;

/* It may call any function here, live_watch_stop included. */
typedef void LiveCallback(void *context, LiveEvent event);

/* `address` is as for live_load. To switch rank, start a watch on that rank's address, and stop
 * the old one once the new one has connected and, if need be, paused. */
LiveWatch *live_watch_start(uv_loop_t *loop, const char *address, LiveCallback *callback,
                            void *context);

/* No callback follows. The watch is freed as the loop goes on: let it run dry before closing it. */
void live_watch_stop(LiveWatch *watch);

/* It lives as long as the watch, and changes only just before a callback. */
const LiveState *live_watch_state(const LiveWatch *watch);

/* The rank that is held at a NaN or Inf, else the chosen one. */
const LiveProcess *live_watch_foremost(const LiveWatch *watch);

/* The rank that is held at a NaN or Inf, else one that has met one, else NULL. */
const LiveProcess *live_watch_faulty(const LiveWatch *watch);

/* True when every rank is held, with no steps left to take. */
bool live_watch_is_paused(const LiveWatch *watch);

/* Per-module norms cost the process some 1% of its time, so ask only while they are shown. Off at
 * first; the choice outlasts reconnection. */
void live_watch_sample(LiveWatch *watch, bool on);

/* From now on, asks the chosen rank for its memory and its revision, and all ranks of a job for
 * their `timing`, about once a second. */
void live_watch_survey(LiveWatch *watch);

/* From now on, fills the state's run: with all that the process has kept, and then what is new.
 * An agent that offers no "history" gives only the steps that are yet to come. */
void live_watch_recall(LiveWatch *watch);

/* These go to all ranks, and do nothing while none is connected. LIVE_CHANGED tells the outcome. */
void live_watch_pause(LiveWatch *watch);               /* after one and the same step */
void live_watch_step(LiveWatch *watch, int64_t steps); /* pauses, if it is running */
void live_watch_resume(LiveWatch *watch);              /* ends anyone's pause, or a break */
void live_watch_arm(LiveWatch *watch, bool on); /* break at the next NaN or Inf; slows the run */

/* Arms "spike" or "grad_norm>10, loss<0" in place of other rules; "" disarms. It fails for an old
 * agent. A rule that the agent refuses comes back as LIVE_FAILED. */
bool live_watch_break_on(LiveWatch *watch, const char *rules, Error *error);

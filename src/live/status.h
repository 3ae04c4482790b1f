/* What a live process says of itself. These are plain values: copy them freely. Their text is the
 * process's own, cut to fit, and "" where it gave none. */
#pragma once

#include "base/limits.h"
#include "live/timing.h"

typedef enum {
    LIVE_CONNECTING, /* not reached yet */
    LIVE_RUNNING,
    LIVE_IDLE,   /* it answers, but ends no steps: it is busy elsewhere, or it hangs */
    LIVE_PAUSED, /* between two steps */
    LIVE_BROKEN, /* held at a break */
    LIVE_SILENT, /* connected, but not answering: stopped by a signal, or frozen */
    LIVE_EXITED,
    LIVE_LOST, /* the connection ended with no goodbye */
} LivePhase;

extern const char *const live_phase_names[]; /* "running"; ends with NULL */

enum { LIVE_NAME_BYTES = 256, LIVE_FAULT_TENSORS = 32, LIVE_FAULT_FRAMES = 16 };
enum { LIVE_FAULT_SUSPECTS = 5, LIVE_FAULT_REMARKS = 5 };

typedef struct {
    char place[LIVE_NAME_BYTES * 2]; /* FILE:LINE */
    char function[64], source[LIVE_NAME_BYTES];
    bool own;        /* the user's code, not an installed library's */
    int64_t skipped; /* frames that are left out before it */
} LiveFrame;

/* A module that stands out in the step of a break on a rule. */
typedef struct {
    char module[LIVE_NAME_BYTES];
    char text[96]; /* "gradient 12.3, 25× its recent 0.49" */
} LiveSuspect;

/* The first NaN or Inf, or the step that met a rule. It stays after the process goes on. */
typedef struct {
    char text[1024]; /* all of it in a sentence; "" when there has been no fault */
    char kind[8];    /* "NaN", "Inf", "spike" or "rule" */
    char phase[16];  /* "forward", "backward", "optimizer", or "step" for plain arrays */
    char op[LIVE_NAME_BYTES], module[LIVE_NAME_BYTES], module_type[LIVE_NAME_BYTES];
    char place[LIVE_NAME_BYTES * 2];         /* FILE:LINE */
    char forward_place[LIVE_NAME_BYTES * 2]; /* of the forward op that a backward one undoes */
    char report[LIVE_NAME_BYTES * 2];        /* the file that was written */
    char source[LIVE_NAME_BYTES], forward_source[LIVE_NAME_BYTES]; /* the lines at those places */
    char origin[LIVE_NAME_BYTES];       /* what brought it, if no op made it */
    LiveFrame stack[LIVE_FAULT_FRAMES]; /* from the outermost */
    int frame_count;
    /* "@fault:input0", ..., "@fault:output", and then "@fault:batch:NAME": for select_tensor,
     * on the model of that rank. */
    char tensors[LIVE_FAULT_TENSORS][80];
    int tensor_count;
    /* Only a break on a spike or a rule has these. */
    char finding[LIVE_NAME_BYTES * 2];         /* the text, without the module */
    LiveSuspect suspects[LIVE_FAULT_SUSPECTS]; /* the likeliest first */
    char remarks[LIVE_FAULT_REMARKS][LIVE_NAME_BYTES];
    int suspect_count, remark_count;
    int64_t step;
} LiveFault;

/* What a held process has kept of its last step, and so gives at once. */
typedef struct {
    int64_t inputs, outputs; /* of how many modules */
    int64_t left_out;        /* tensors that did not fit its memory for copies */
} LiveKept;

typedef struct {
    LivePhase phase;
    int64_t step;    /* how many have ended */
    int64_t stop_at; /* the step after which it will pause, or NONE */
    char counts[16]; /* what ends a step: "optimizer", "marks", or "calls" seen while watched */
    double seconds;  /* of a recent step, or NaN */
    double quiet;    /* seconds since the last one */
    char place[LIVE_NAME_BYTES * 2];   /* FILE:LINE of an idle process */
    bool armed;                        /* to break at a NaN or Inf */
    char break_on[LIVE_NAME_BYTES];    /* the rules that are armed besides */
    char break_doubt[LIVE_NAME_BYTES]; /* why they may never be met */
    LiveKept kept;
    LiveFault fault;
} LiveStatus;

typedef struct {
    char address[LIVE_NAME_BYTES]; /* what reaches it after "live:" */
    int64_t pid, parent;
    int64_t started; /* in ms, which tells it from an earlier process of its PID; 0 if unknown */
    char command[LIVE_NAME_BYTES * 2];
    char job[LIVE_NAME_BYTES]; /* equal for the ranks of one job; "" for a lone process */
    char runtime[16];          /* "ggml"; "" for Python */
    int rank, world;           /* 0 and 1 for a lone process */
    int model;                 /* which of its models is meant */
    int64_t revision;          /* of that model's structure: it grows with a change. 0 if unknown */
    char offers[LIVE_NAME_BYTES]; /* see live_offers */
    LiveStatus status;
    LiveTiming timing; /* of a rank, if it has been asked */
} LiveProcess;

/* Each takes any JSON, and leaves unknown what it does not find. */
void live_status_read(LiveStatus *status, const cJSON *json);
void live_process_read(LiveProcess *process, const cJSON *json);
void live_offers_read(LiveProcess *process, const cJSON *words);

/* Whether its agent has this part of the protocol, such as "history". Older ones offer nothing. */
bool live_offers(const LiveProcess *process, const char *word);

/* A restart may have the same PID, as in a container. */
bool live_is_same_process(const LiveProcess *a, const LiveProcess *b);
/* Such as llama.cpp: it trains nothing, so it has no gradients, rules, profile or ranks. */
bool live_is_ggml(const LiveProcess *process);

/* Appends what reaches the same rank and model after "live:". */
void live_process_add_address(Text *text, const LiveProcess *process);

/* Appends "paused after step 41", "idle for 12 s, at train.py:80", ... */
void live_status_describe(Text *text, const LiveStatus *status);

static inline bool live_answers(LivePhase phase) {
    return phase >= LIVE_RUNNING && phase <= LIVE_BROKEN;
}

static inline bool live_is_held(LivePhase phase) {
    return phase == LIVE_PAUSED || phase == LIVE_BROKEN;
}

/* The connections behind one live Model, and the readers that use them. Private to src/live. */
#pragma once

#include "live/processes.h"
#include "model/model.h"

#include <uv.h>

typedef struct Channel {
    LiveProcess process;    /* as it was when the model was loaded */
    int64_t step;           /* of the structure */
    bool sharded;           /* some tensor is */
    bool sharded_state;     /* gradients and the optimizer's state are, even if no tensor is */
    bool together;          /* the agent has vouched that its captures are of one step */
    const char *why_no_ops; /* or NULL */
    atomic_bool abandoned;
    atomic_bool wants_no_copies;
    atomic_int refreshes; /* that have been asked for */

    uv_mutex_t lock; /* over the rest */
    Links links;     /* the chosen rank's first; the others only if `sharded` */
    Error failure;   /* the latest of a link, which is not tried again at once */
    int64_t failed_ms;
    int misses;    /* of one step by all ranks, in a row */
    int refreshed; /* how many of them the links have had */
} Channel;

/* It lives in `arena`, and has one link, which is not open yet. */
Channel *channel_new(Arena *arena);

typedef struct {
    Frame *frames; /* by link; without `json` where there is no answer */
    int count;
    const char *refusal; /* that of the first other rank to refuse, with its number; or NULL */
} Replies;

typedef struct {
    Channel *channel;
    cJSON *request;
    bool all; /* its links, and not just the first */
    Replies replies;
    bool repeated; /* since the first replies were from different steps */
} Question;

enum { MOST_QUESTIONS = 2 };

/* Asks on different channels at the same time, and a few times more if need be, so that all replies
 * are from one step. Only each channel's first link must answer. Deletes the requests. Any thread
 * may call it. */
bool channel_ask(Question *questions, int count, Arena *arena, Error *error);

/* A request for what the process may not be able to give at once. */
cJSON *channel_request(const char *op);

/* Gives the tensor a reader that asks for it by its path. `packed` is NULL, or the name of the type
 * that the process decodes it from. */
void channel_attach(Channel *channel, Arena *arena, Tensor *tensor, bool sharded,
                    const char *packed);

/* NULL for an array that is not live. */
const Channel *channel_of(const Array *array);

/* Reads the same ascending window of arrays on different channels, from one step. It must fit a
 * frame. */
bool channel_read(const Array *const *arrays, int count, const Window *window, void *const *outs,
                  Error *error);

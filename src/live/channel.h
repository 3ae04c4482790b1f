/* The connections behind one live Model, and the readers that use them. Private to src/live. */
#pragma once

#include "live/processes.h"
#include "model/model.h"

#include <uv.h>

typedef struct Channel {
    LiveProcess process; /* as it was when the model was loaded */
    int64_t step;        /* of the structure */
    bool sharded;        /* some tensor is */
    atomic_bool abandoned;
    atomic_int refreshes; /* that have been asked for */

    uv_mutex_t lock; /* over the rest */
    Links links;     /* the chosen rank's first; the others only if `sharded` */
    Error failure;   /* the latest of a link, which is not tried again at once */
    int64_t failed_ms;
    int refreshed; /* how many of them the links have had */
} Channel;

/* It lives in `arena`, and has one link, which is not open yet. */
Channel *channel_new(Arena *arena);

typedef struct {
    Frame *frames; /* by link; without `json` where there is no answer */
    int count;
} Replies;

/* Asks the first link or all of them, at the same time so that they answer from the same step.
 * Only the first must answer. Deletes the request. Any thread may call it. */
bool channel_ask(Channel *channel, cJSON *request, bool all, Arena *arena, Replies *replies,
                 Error *error);

/* Gives the tensor a reader that asks for it by its path. */
void channel_attach(Channel *channel, Arena *arena, Tensor *tensor, bool sharded);

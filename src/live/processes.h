/* The processes on offer: those with a socket in this user's folder. All of this blocks. */
#pragma once

#include "live/link.h"

typedef struct {
    char name[LIVE_NAME_BYTES]; /* its class */
    int64_t params;
} LiveModelInfo;

enum { LIVE_MODELS_LISTED = 8 };

typedef struct {
    LiveProcess process;
    /* The likeliest first; model N opens as "ADDRESS#N". None, if it has made none yet. */
    LiveModelInfo models[LIVE_MODELS_LISTED];
    int model_count;
    bool models_unknown; /* it has handed no list over, and cannot now */
    Error trouble; /* why it could not be asked, or "". Only its address and phase are known then */
} LiveOffer;

/* Free with vec_free. */
typedef VEC(LiveOffer) LiveOffers;

#define LIVE_NONE_ON_OFFER \
    "no process is being watched; start one with tenscope run -- python SCRIPT, or tenscope run -- llama-server ..."

/* The ranks of a job come together, from the lowest. Sockets of ended processes are left out.
 * Past the limit on sockets it fails, with the offers up to there. */
bool live_list(LiveOffers *offers, Progress *progress, Error *error);

/* True when a job or a lone process starts at this index: it is what a picker should offer. */
bool live_starts_job(const LiveOffers *offers, int index);

/* The ranks of the job that starts at this index; just itself for a lone process. */
typedef VEC(LiveProcess) LiveRanks;
LiveRanks live_ranks_of(const LiveOffers *offers, int index);

/* Fills in the `timing` of each that is a rank of a job, and answers. */
void live_time_ranks(LiveOffers *offers);

/* Opens `link` to an address as the user gives it: "" for the only job, or a PID (of a rank, or of
 * the torchrun that started it), socket path or HOST:PORT; then perhaps "#N" for a model. */
bool live_connect(Link *link, const char *address, Error *error);

/* Opens `link` to the same address or, if that was a PID that has ended, to its restart. */
bool live_reconnect(Link *link, const LiveProcess *previous, Error *error);

typedef VEC(Link) Links;

/* `links` holds one link. Adds one to each other rank of its job that can be reached. */
void live_connect_peers(Links *links);

void links_free(Links *links);

bool live_are_of_one_job(const LiveProcess *a, const LiveProcess *b);

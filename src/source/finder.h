/* Finds the sources that are on this machine, by names alone: no file is read. */
#pragma once

#include "io/store.h"

typedef enum { FIND_IN_FOLDER, FIND_IN_HUB_CACHE, FIND_IN_OLLAMA } FindIn;

/* In the store's arena. */
typedef struct {
    const char *source; /* for source_open */
    const char *name;   /* to show */
} Found;

/* Start as {.store, .place}, with a local store. */
typedef struct {
    Store *store;
    FindIn place;
    VEC(Found) found; /* each step adds to it */
    bool is_done;
    Error trouble; /* why there may be more than was found, or "" */

    /* Private. */
    VEC(struct Unsearched) folders;
    int searched, entries;
    Map seen, offered;
} Finder;

/* Does a little more, so that what is near can be shown while the rest is looked for. The working
 * folder is searched level by level. */
void finder_step(Finder *finder);

void finder_free(Finder *finder);

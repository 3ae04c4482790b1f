/* Private to src/save. */
#pragma once

#include "live/job.h"
#include "save/save.h"
#include "source/run/saved.h"

#include <stdio.h>

/* The folder of one rank. */
typedef struct {
    Arena *arena;
    const char *path;
    const LiveProcess *process;
    const cJSON *mark; /* the one that was there, or NULL */
} Place;

Place place_of(Arena *arena, const char *folder, const LiveProcess *process);

/* Reads the mark as it is now. Fails for a folder whose files are not a saved run's. */
bool place_inspect(Place *place, Error *error);

/* True when the process is the one that wrote there last. */
bool place_is_own(const Place *place);

/* Makes the folder, if need be, and marks it as the process's. */
bool place_claim(const Place *place, Error *error);

/* A file that gets its name only once it is whole. */
typedef struct {
    FILE *file;
    const char *partial;
} Draft;

bool draft_open(Draft *draft, const Place *place, Error *error);

/* Unless `is_whole`, it is thrown away, and `error` has the reason already. */
bool draft_finish(Draft *draft, bool is_whole, const char *path, Error *error);

/* Claims the place, and adds what its log lacks of the history of the process behind `link`. */
bool save_history(Place *place, Link *link, SaveResult *result, Error *error);

/* Takes the tensors that the globs name. The job may then be held until it is closed. */
Model *save_take(LiveJob *job, const Model *model, char *const *globs, int count, Error *error);

bool save_snapshot(const Place *place, const LiveJob *job, const Model *taken, SaveResult *result,
                   Error *error);

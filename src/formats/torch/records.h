/* Reads a distributed checkpoint's .metadata. Its two long tables, the extents of each tensor's
 * chunks and the places of all chunks, become compact records while the pickle is read. */
#pragma once

#include "formats/pickle/pickle.h"
#include "formats/torch/chunks.h"

/* What a tensor says of one of its chunks, as indices of points. */
typedef struct {
    int corner, shape;
} Extent;

typedef VEC(Extent) ExtentVec;

enum { NO_CORNER = 0 }; /* the point of a scalar, or of an entry that is no tensor */

/* The records that were made of one batch of the pickle's items. */
typedef struct {
    int first, count;
    bool are_places;
} RecordBatch;

/* Start as {.table = table}, and free it even if reading fails. */
typedef struct {
    PickleTaker taker;
    ChunkTable *table;
    const Pickled *entries; /* a dict, from names to what describes a tensor or another value */

    /* Private. */
    Arena scratch; /* the pickle's alone */
    ExtentVec extents;
    VEC(RecordBatch) batches; /* by receipt */
    Map names, files, points;
    IntVec latest;       /* for each name, the start of a chain of its chunks */
    IntVec at_corner;    /* for each point, the selected name's chunk there, or NONE */
    IntVec selected;     /* the points that have one */
    int64_t name_room;   /* bytes that names may still take, however they repeat */
    int64_t visits_left; /* to extents, whose lists a pickle could share between its tensors */
} Records;

bool records_read(Records *records, Bytes *metadata, Progress *progress, Error *error);
void records_free(Records *records);

/* Replaces `extents` with those in an entry's list of chunks. False when there have been more than
 * the file can hold. */
bool records_list_extents(Records *records, const Pickled *list, ExtentVec *extents);

/* Selects an entry. Each can be selected once, and each of its chunks claimed once, which bounds
 * the work. */
void records_select(Records *records, const char *name);

/* The index in the table of the selected entry's chunk at `corner`, or NONE. */
int records_claim(Records *records, int corner);

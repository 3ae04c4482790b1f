/* Where the values of zarr's keys are, such as "dense.kernel/.zarray" and "dense.kernel/0.1": in
 * OCDBT databases, or each in a file of that path. */
#pragma once

#include "formats/orbax/ocdbt.h"
#include "tensor/chunks/grid.h"

/* What the shelves of one checkpoint share. It lives as long as the model. */
typedef struct {
    ChunkCache *cache;
    Store *late_store; /* for files that are opened under the cache's lock; NULL in an archive */
    Arena late;        /* of that store */
    Bytes *witness;    /* the file that was opened: if it has changed, they may all have */
    int64_t memory_left;
    int entries_left; /* that may be listed */
} Shelving;

typedef struct {
    Shelving *shared;
    const char *folder;
    VEC(const Database *) databases; /* none, one, or one for each process if they are not merged */
    bool is_remote;

    /* Private to shelf.c. */
    Map opened;
    VEC(Bytes *) files;
} Shelf;

Shelving *shelving_new(const Load *load);

/* `listing` is that of the folder, or empty where folders cannot be listed. */
Shelf *shelf_open(const Load *load, Shelving *shared, const char *folder, FolderListing listing,
                  Error *error);

/* These are for the loader. */

void shelf_expect(const Shelf *shelf, const Load *load, const char *key);

/* The JSON under a key. Fails with ERROR_MISSING if there
 * is no such key. */
const cJSON *shelf_read_json(const Shelf *shelf, const Load *load, const char *key, Arena *arena,
                             Error *error);

/* What is known of an array's chunks without a read. */
typedef struct {
    int64_t count; /* NONE if they are files, which are not looked for */
    int64_t stored_size;
    int file;            /* in Model.files, if one has them all; or NONE */
    const char *absence; /* or NULL */
} Holding;

/* Makes the chunks under this key ready for shelf_find. `header` is the key that is no chunk. */
bool shelf_prepare(Shelf *shelf, const Load *load, const char *key, const char *header,
                   Holding *holding, Error *error);

/* Adds the keys of all arrays, for a checkpoint that has no list of them. */
bool shelf_list_arrays(Shelf *shelf, const Load *load, Arena *arena, Messages *keys, Error *error);

/* This is for readers, as a ChunkLocator is. */
bool shelf_find(Shelf *shelf, const char *key, bool may_read, ChunkPlace *place, Error *error);

/* OCDBT, TensorStore's key-value database: a manifest leads to a B+tree, whose leaves hold small
 * values and say where in the data files the others are. Only the latest version is read. */
#pragma once

#include "formats/format.h"
#include "formats/orbax/keys.h"

/* A data file, or the values inside one leaf. */
typedef struct {
    const char *path; /* NULL for a leaf's */
    Bytes *bytes;     /* NULL if it cannot be opened */
    int file;         /* in Model.files, or NONE */
    int64_t needed;   /* its size by the index; 0 if it has no values */
} DataFile;

typedef struct {
    Keys keys; /* their `file` is in `files` */
    VEC(DataFile) files;
} Database;

/* Reads the whole index of the database in this folder, and opens its data files. Those that are
 * missing or cut short are problems. It lives as long as the model, and no longer changes.
 * `memory_left` is shared by the databases of one checkpoint. */
const Database *ocdbt_open(const Load *load, const char *folder, int64_t *memory_left,
                           Error *error);

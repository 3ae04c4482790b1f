/* The names of files that are parts of one model, such as model-00002-of-00005.safetensors. */
#pragma once

#include "base/arena.h"

typedef struct {
    const char *path, *suffix; /* the suffix starts at "-of-" */
    int stem_length, digits;   /* of the path before the part's number, and of that number */
    int part, total;           /* parts count from 1, but for some writers from 0 */
} Numbering;

/* False when the file is not named as a part. The result points into `path`. */
bool numbering_parse(const char *path, Numbering *numbering);

/* The path of another part. */
const char *numbering_path(Arena *arena, const Numbering *numbering, int part);

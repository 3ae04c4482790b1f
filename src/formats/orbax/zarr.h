/* One array of zarr 2 or 3: its header, and the keys of its chunks. */
#pragma once

#include "formats/orbax/shelf.h"

/* What a header says. `grid` points into it. */
typedef struct {
    Array array; /* without a reader */
    ChunkGrid grid;
    const char *unread;    /* how its chunks are encoded, if that is not read; or NULL */
    const char *key_start; /* of a chunk's key: "c" or "" */
    char separator;

    int64_t shape[LIMIT_RANK], outer[LIMIT_RANK], inner[LIMIT_RANK];
    int order[LIMIT_RANK];
    uint8_t fill[REPR_LARGEST];
} ZarrHeader;

/* `header` starts as zeros. On failure it keeps the type and shape, if it got that far. */
bool zarr_parse(Load *load, const cJSON *json, ZarrHeader *header, Error *error);

typedef struct {
    const char *key;     /* of its folder on the shelf; "" for the shelf's own */
    int version;         /* the likelier one; set to what it is */
    bool has_all_chunks; /* so that a missing one is damage, and not the fill value */

    /* Results. */
    Traits traits;
    int file;
    int64_t chunks, filled; /* how many it has, and how many of those are known not to be stored */
} ZarrArray;

void zarr_expect(const Shelf *shelf, const Load *load, const ZarrArray *zarr);

/* On failure `traits` has what could be learned. `scratch` is left as it was. */
bool zarr_open(Shelf *shelf, Load *load, ZarrArray *zarr, Arena *scratch, Error *error);

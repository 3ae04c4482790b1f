/* Cuts a region of a plane into tiles, in the way that its storage takes the fewest reads for. */
#pragma once

#include "analysis/values/plane.h"

typedef struct {
    const Plane *plane;
    Region region;
    int64_t size[2]; /* of a tile, down and across; those at the ends may be smaller */
    int64_t count;
    int first_axis; /* along which one tile follows another */
} Tiling;

/* The region is not empty. Nothing is read. */
void tiling_choose(Tiling *tiling, const Plane *plane, const Region *region);

Region tiling_tile(const Tiling *tiling, int64_t number);

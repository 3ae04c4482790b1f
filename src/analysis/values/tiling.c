#include "analysis/values/tiling.h"

#include "tensor/slab.h"

enum {
    BYTES_OF_A_READ = 256 << 10, /* a longer range counts as several, since it may be mostly gaps */
    ROW_TILE_VALUES = 1 << 16,
    COLUMN_TILE_VALUES = 1 << 18,
    LEAST_TILE_WIDTH = 32, /* shorter lines are slow to turn and to pool */
};

Region tiling_tile(const Tiling *tiling, int64_t number) {
    Region region = tiling->region;
    int along = tiling->first_axis;
    int64_t in_line = ceil_div(region.count[along], tiling->size[along]);
    for (int i = DOWN; i <= ACROSS; i++) {
        int64_t skipped = (i == along ? number % in_line : number / in_line) * tiling->size[i];
        region.start[i] += skipped;
        region.count[i] = MIN(tiling->size[i], region.count[i] - skipped);
    }
    return region;
}

/* Tiles of about so many values, which are as long as they can be along one axis. */
static void cut_tiles(Tiling *tiling, int along, int64_t values, int64_t least_width) {
    const int64_t *count = tiling->region.count;
    int64_t width = values / MIN(count[along], values / least_width);
    tiling->first_axis = along;
    tiling->size[!along] = MIN(width - width % least_width, count[!along]);
    tiling->size[along] = MIN(count[along], values / least_width);
    tiling->count =
        ceil_div(count[DOWN], tiling->size[DOWN]) * ceil_div(count[ACROSS], tiling->size[ACROSS]);
}

/* Of all tiles, going by the first. */
static double count_reads(const Tiling *tiling) {
    Region region = tiling_tile(tiling, 0);
    Needs needs = {0};
    plane_add_needs(tiling->plane, &region, &needs);
    int64_t reads = 0;
    for (int i = 0; i < needs.count; i++)
        if (!needs.items[i].is_unsure)
            reads += ceil_div(needs.items[i].size, BYTES_OF_A_READ);
    vec_free(&needs);
    return (double)reads * (double)tiling->count;
}

static void try_tiles(Tiling *best, int along, int64_t values, int64_t least_width) {
    Tiling other = *best;
    cut_tiles(&other, along, values, least_width);
    if (2 * count_reads(&other) < count_reads(best))
        *best = other;
}

/* Tiles follow the array's own lines, unless its storage is better read across them. Where neither
 * will do, as for the difference of a matrix and a transposed one, they are large. */
void tiling_choose(Tiling *tiling, const Plane *plane, const Region *region) {
    int inner = plane_is_turned(plane) ? DOWN : ACROSS;
    *tiling = (Tiling){.plane = plane, .region = *region};
    cut_tiles(tiling, inner, ROW_TILE_VALUES, 1);
    if (!plane_is_folded(plane))
        try_tiles(tiling, !inner, COLUMN_TILE_VALUES, LEAST_TILE_WIDTH);
    int64_t long_run = slab_long_run(plane->array, repr_size(plane->array->dtype->repr));
    if (long_run && count_reads(tiling) > (double)tiling->count * LEAST_TILE_WIDTH)
        try_tiles(tiling, inner, long_run, 1);
}

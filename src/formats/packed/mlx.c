/* MLX: `weight` is words that hold each row's codes as one run of bits, with `scales` for groups of
 * them. With `biases` too, value = code * scale + bias. Without, codes and scales are small floats.
 */
#include "formats/packed/grid.h"

/* `span` is the bits of one group, which is all that the shapes tell. */
static bool choose_floats(Grid *grid, int64_t span, int64_t *group) {
    static const struct {
        Codes codes;
        int bits, group;
        DTypeId scales;
    } modes[] = {{CODES_FLOAT4, 4, 16, DTYPE_F8E4M3},
                 {CODES_FLOAT4, 4, 32, DTYPE_F8E8M0},
                 {CODES_FLOAT8, 8, 32, DTYPE_F8E8M0}};
    for (int i = 0; i < COUNT_OF(modes); i++) {
        if (modes[i].bits * modes[i].group != span)
            continue;
        grid->codes = modes[i].codes;
        grid->bits = modes[i].bits;
        grid->byte_scales = modes[i].scales;
        *group = modes[i].group;
        return true;
    }
    return false;
}

/* 64 codes of 4 bits are stored just as 32 of 8 are, so only the config can tell. */
static bool choose_integers(Pairing *pairing, Grid *grid, int64_t span, int64_t *group) {
    const Meta *own =
        settings_of_layer(pairing->settings, TABLE_MLX, pairing_path_with(pairing, ".weight", ""));
    const Meta *said = own && own->kind == META_GROUP ? own : pairing->settings->mlx;
    if (!said)
        return pairing_refuse(pairing, "packed by MLX, but no config says with how many bits");
    int64_t bits = meta_int(said, "bits", 4);
    *group = meta_int(said, "group_size", 64);
    if (bits < 1 || bits > 8 || *group < 1 || *group > span || bits * *group != span) {
        pairing_contradict(pairing, "bits and group size",
                           "has a scale for each %lld bits, not for %lld codes of %lld",
                           (long long)span, (long long)*group, (long long)bits);
        return pairing_refuse(pairing, "packed by MLX, but not as its config says");
    }
    grid->bits = (int)bits;
    return true;
}

bool pair_mlx(Pairing *pairing) {
    const Array *codes = pairing_array(pairing, pairing->codes);
    if (codes->dtype != DTYPE(U32) || codes->rank < 2 || !codes->count ||
        !pairing_is_named(pairing, "weight"))
        return false;
    Grid grid = grid_new(CODES_UNSIGNED, pairing_take(pairing, "weight", "scales"));
    grid.zeros = pairing_take(pairing, "weight", "biases");
    grid.global = pairing_take(pairing, "weight", "global_scale");
    const Array *scales = pairing_array(pairing, grid.scales);
    int last = codes->rank - 1;
    int64_t row_bits = codes->shape[last] * 32;
    if (scales->rank != codes->rank || !scales->count || row_bits % scales->shape[last])
        return false;
    int64_t span = row_bits / scales->shape[last];
    int64_t group = 0;
    if (scales->dtype == DTYPE(U8)) {
        grid.finish = FINISH_GLOBAL_IS_LARGEST;
        if (grid.zeros != NONE || !choose_floats(&grid, span, &group))
            return false;
    } else {
        grid.finish = FINISH_PLUS_ZERO;
        if (!holds_floats(pairing_array(pairing, grid.zeros)) || grid.global != NONE ||
            !choose_integers(pairing, &grid, span, &group))
            return false;
    }
    int64_t shape[LIMIT_RANK];
    memcpy(shape, codes->shape, codes->rank * sizeof *shape);
    shape[last] = row_bits / grid.bits;
    return grid_join_groups(pairing, &grid, (Weight){.shape = shape, .rank = codes->rank}, last,
                            group);
}

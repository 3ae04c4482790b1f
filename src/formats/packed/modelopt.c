/* ModelOpt's bytes of two codes: NVFP4, MXFP4 and 4-bit integers. Its 8-bit types are those of
 * scaled.c. Stacked experts, such as `gate_up_proj`, have `gate_up_proj_weight_scale` and so on. */
#include "formats/packed/grid.h"

/* A file that it has rewritten for ComfyUI may have tiled scales, and does not say. */
static bool find_tiling(Pairing *pairing, Grid *grid) {
    const Array *codes = pairing_array(pairing, pairing->codes);
    const Array *scales = pairing_array(pairing, grid->scales);
    if (!pairing->settings->modelopt_header || scales->rank != 2 || scales->shape[0] % TILE_ROWS ||
        scales->shape[1] % TILE_COLUMNS)
        return true;
    grid->tiled = scales->count * 8 > codes->count;
    return grid->tiled || pairing_refuse(pairing, "nothing says whether its scales are tiled");
}

static bool join_nvfp4(Pairing *pairing, Grid *grid) {
    const Array *codes = pairing_array(pairing, pairing->codes);
    const Array *scales = pairing_array(pairing, grid->scales);
    int last = codes->rank - 1;
    grid->byte_scales = DTYPE_F8E4M3;
    /* Experts that a model holds as [input, output] are still packed along their inputs. */
    if (last == 2 && scales->shape[last] == codes->shape[last])
        grid->order = ORDER_ROW_PAIRS;
    if (!find_tiling(pairing, grid))
        return false;
    int axis = grid->order == ORDER_ROW_PAIRS ? last - 1 : last;
    int64_t group = 16;
    if (!grid->tiled) {
        pairing_check_groups(pairing, 2 * codes->shape[axis], scales->shape[axis]);
        if (codes->shape[axis] == 16 * scales->shape[axis]) /* as with FP8 activations */
            group = 32;
    }
    return grid_join_fp4(pairing, grid, group, (Weight){0});
}

/* A byte holds two outputs, while a scale is for a group of inputs. */
static bool join_int4(Pairing *pairing, int scales_piece) {
    const Array *codes = pairing_array(pairing, pairing->codes);
    const Array *scales = pairing_array(pairing, scales_piece);
    Grid grid = grid_new(CODES_SIGNED, scales_piece);
    grid.bits = 4;
    grid.order = ORDER_ROW_PAIRS;
    int last = codes->rank - 1;
    int64_t shape[LIMIT_RANK];
    memcpy(shape, codes->shape, codes->rank * sizeof *shape);
    shape[last - 1] *= 2;
    pairing_check_groups(pairing, shape[last], scales->shape[last]);
    return grid_join_groups(pairing, &grid, (Weight){.shape = shape, .rank = codes->rank}, last,
                            shape[last] / scales->shape[last]);
}

bool pair_modelopt(Pairing *pairing) {
    const Array *codes = pairing_array(pairing, pairing->codes);
    if (codes->dtype != DTYPE(U8) || codes->rank < 2 || !codes->count ||
        !text_equal(pairing->settings->method, "modelopt"))
        return false;
    bool is_weight = pairing_is_named(pairing, "weight");
    Grid grid =
        grid_new(CODES_FLOAT4, pairing_take(pairing, "", is_weight ? "_scale" : "_weight_scale"));
    grid.global = pairing_take(pairing, "", is_weight ? "_scale_2" : "_weight_scale_2");
    const Array *scales = pairing_array(pairing, grid.scales);
    if (scales->rank != codes->rank || !scales->count)
        return false;
    pairing_take_input_scales(pairing, is_weight ? "weight" : "");
    if (scales->dtype == DTYPE(F8E4M3))
        return grid.global != NONE && join_nvfp4(pairing, &grid);
    if (scales->dtype == DTYPE(U8))
        return grid.global == NONE && grid_join_fp4(pairing, &grid, 32, (Weight){0});
    /* Beside integers, a second scale is that of the FP8 that kernels turn the weight into. */
    return scales->shape[codes->rank - 2] == 2 * codes->shape[codes->rank - 2] &&
           join_int4(pairing, grid.scales);
}

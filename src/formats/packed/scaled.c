/* Recognises the schemes that are a grid of scales: FP8, MXFP4, NVFP4 and plain integers. */
#include "formats/packed/grid.h"

static bool method_is(const Pairing *pairing, const char *method) {
    return text_equal(pairing->settings->method, method);
}

/* A bare `scale` may be learned. It is a quantizer's if it is exponents, or the config's grid. */
static bool is_block_scale(const Pairing *pairing, int tensor) {
    const Array *codes = pairing_array(pairing, pairing->codes);
    const Array *scale = pairing_array(pairing, tensor);
    const int64_t *block = pairing->settings->block;
    if (codes->rank != 2 || scale->rank != 2)
        return false;
    return scale->dtype == DTYPE(F8E8M0) ||
           (block[0] > 0 && block[1] > 0 &&
            scale->shape[0] == ceil_div(codes->shape[0], block[0]) &&
            scale->shape[1] == ceil_div(codes->shape[1], block[1]));
}

/* Whatever its name says, weight_scale_inv multiplies too. */
static int take_scales(Pairing *pairing, bool is_weight) {
    static const char *const siblings[] = {"scale_weight", "qscale_weight"};
    int scales = pairing_take(pairing, "", "_scale_inv");
    if (scales == NONE)
        scales = pairing_take(pairing, "", "_scale");
    if (scales == NONE && !is_weight)
        scales = pairing_take(pairing, "", "_weight_scale");
    for (int i = 0; is_weight && scales == NONE && i < COUNT_OF(siblings); i++)
        scales = pairing_take(pairing, "weight", siblings[i]);
    if (!is_weight || scales != NONE)
        return scales;
    scales = pairing_take(pairing, "weight", "scale");
    return is_block_scale(pairing, scales) ? scales : NONE;
}

/* Bytes under a scale are 8-bit integers or pairs of 4-bit floats; the config tells which. */
static bool join_bytes(Pairing *pairing, int scales) {
    const DType *dtype = pairing_array(pairing, pairing->codes)->dtype;
    Grid grid = grid_new(CODES_FLOAT4, scales);
    if (dtype == DTYPE(F4E2M1) || pairing->settings->fp4_experts || method_is(pairing, "fp8"))
        return grid_join_fp4(pairing, &grid, 32, (Weight){0});
    grid = grid_new(CODES_SIGNED, scales);
    grid.zeros = pairing_take(pairing, "", "_zero_point");
    grid.g_idx = pairing_take(pairing, "", "_g_idx");
    return (method_is(pairing, "compressed-tensors") ||
            (method_is(pairing, "modelopt") && grid.zeros == NONE)) &&
           grid_join(pairing, &grid, (Weight){0}, NULL);
}

bool pair_scaled(Pairing *pairing) {
    const Array *codes = pairing_array(pairing, pairing->codes);
    bool is_fp8 = holds_float8(codes);
    if (!is_fp8 && codes->dtype != DTYPE(I8) && codes->dtype != DTYPE(F4E2M1))
        return false;
    /* NVFP4's weight_scale is FP8 beside a weight_scale_2, but no weight. */
    const char *label = model_tensor(pairing->model, pairing->codes)->label;
    bool is_weight = pairing_is_named(pairing, "weight");
    int scales = text_ends(label, "_scale") ? NONE : take_scales(pairing, is_weight);
    if (scales == NONE)
        return false;
    pairing_take_input_scales(pairing, is_weight ? "weight" : "");
    if (!is_fp8)
        return join_bytes(pairing, scales);
    Grid grid = grid_new(CODES_FLOAT8, scales);
    if (pairing->has_others)
        grid.zeros = pairing_take(pairing, "", "_zero_point");
    return grid_join(pairing, &grid, (Weight){0}, NULL);
}

/* NAME_blocks is [..., groups, 16] and NAME_scales is [..., groups]. */
bool pair_mxfp4(Pairing *pairing) {
    const Array *codes = pairing_array(pairing, pairing->codes);
    if (codes->dtype != DTYPE(U8) || codes->rank < 3 || codes->shape[codes->rank - 1] != 16)
        return false;
    bool dotted =
        text_ends(pairing_path(pairing), "weight.blocks"); /* as gpt-oss was first published */
    if (!dotted && !text_ends(pairing_path(pairing), "_blocks"))
        return false;
    Grid grid = grid_new(CODES_FLOAT4, pairing_take(pairing, "blocks", "scales"));
    Array groups = {.shape = codes->shape, .rank = codes->rank - 1};
    int64_t shape[LIMIT_RANK];
    memcpy(shape, groups.shape, groups.rank * sizeof *shape);
    shape[groups.rank - 1] *= 32;
    Weight weight = {NULL, shape, groups.rank, .cut = dotted ? ".blocks" : "_blocks", .suffix = ""};
    return array_same_shape(pairing_array(pairing, grid.scales), &groups) &&
           grid_join_groups(pairing, &grid, weight, groups.rank - 1, 32);
}

/* Rows of signed bytes, with the largest size in each as SCB. Other formats tile the rows. */
bool pair_bitsandbytes_8bit(Pairing *pairing) {
    const Array *codes = pairing_array(pairing, pairing->codes);
    if (!is_matrix(codes, DTYPE(I8)) || !pairing_is_named(pairing, "weight"))
        return false;
    Grid grid = grid_new(CODES_SIGNED, pairing_take(pairing, "weight", "SCB"));
    grid.finish = FINISH_BY_127;
    const Array *scales = pairing_array(pairing, grid.scales);
    int format_piece = pairing_take(pairing, "weight", "weight_format");
    const Array *format = pairing_array(pairing, format_piece);
    uint64_t tiled = 0;
    if (format->dtype && (format->dtype != DTYPE(U8) || format->count != 1 ||
                          !pairing_read(pairing, format_piece, &tiled) || tiled))
        return false;
    return holds_floats(scales) && scales->rank == 1 && scales->count == codes->shape[0] &&
           grid_join(pairing, &grid, (Weight){0}, NULL);
}

static bool join_packed_integers(Pairing *pairing, int scales, Weight weight) {
    const Array *codes = pairing_array(pairing, pairing->codes);
    int sizes_piece = pairing_take(pairing, "_packed", "_shape");
    const Array *sizes = pairing_array(pairing, sizes_piece);
    int64_t shape[2];
    if (sizes->count != 2 || !holds_integers(sizes) || !pairing_read(pairing, sizes_piece, shape) ||
        shape[0] != codes->shape[0] || shape[1] < 1 || shape[1] > LIMIT_ELEMENTS)
        return false;
    Grid grid = grid_new(CODES_CENTRED, scales);
    int fitting = 0;
    for (int bits = 1; bits <= 8; bits++) {
        if (ceil_div(shape[1] * bits, 32) == codes->shape[1]) {
            grid.bits = bits;
            fitting++;
        }
    }
    grid.zeros = pairing_take(pairing, "_packed", "_zero_point");
    grid.g_idx = pairing_take(pairing, "_packed", "_g_idx");
    weight.shape = shape;
    weight.rank = 2;
    if (fitting != 1)
        return false;
    pairing_check_width(pairing, grid.bits);
    return grid_join(pairing, &grid, weight, NULL);
}

/* AutoRound has other 4-bit types under the same names, in layouts that it names otherwise. */
static bool rounded_to_floats(const Pairing *pairing) {
    const char *type = meta_text(pairing->settings->quantization, "data_type");
    return method_is(pairing, "auto-round") && !(type && strstr(type, "int")) &&
           text_equal(pairing->settings->layout, "auto_round:llm_compressor");
}

/* compressed-tensors' weight_packed: words of integers, or bytes of 4-bit floats. */
bool pair_compressed(Pairing *pairing) {
    static const char *const methods[] = {"compressed-tensors", NULL};
    const Array *codes = pairing_array(pairing, pairing->codes);
    if ((!is_matrix(codes, DTYPE(I32)) && !is_matrix(codes, DTYPE(U8))) ||
        !pairing_is_named(pairing, "weight_packed") ||
        (!pairing_allows(pairing, methods) && !rounded_to_floats(pairing)))
        return false;
    Weight weight = {.cut = "_packed", .suffix = ""};
    int scales = pairing_take(pairing, "_packed", "_scale");
    pairing_take_input_scales(pairing, "weight_packed");
    if (codes->dtype == DTYPE(I32))
        return join_packed_integers(pairing, scales, weight);
    Grid grid = grid_new(CODES_FLOAT4, scales);
    grid.global = pairing_take(pairing, "_packed", "_global_scale");
    grid.finish = rounded_to_floats(pairing) ? FINISH_CODES_OVER_GLOBAL : FINISH_OVER_GLOBAL;
    if (grid.global != NONE)
        grid.byte_scales = DTYPE_F8E4M3;
    return grid_join_fp4(pairing, &grid, grid.global == NONE ? 32 : 16, weight);
}

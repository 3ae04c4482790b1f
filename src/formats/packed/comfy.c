/* ComfyUI: a layer's format is JSON in its tensor `comfy_quant`, or is listed in the header. Its
 * pieces have ModelOpt's names, but grids of scales are tiled, and the high nibble comes first. */
#include "formats/packed/grid.h"

typedef struct {
    const char *name;
    Codes codes;
    DTypeId stored; /* plain bytes may stand in for it */
    int group;      /* of tiled scales, or 0 */
} ComfyFormat;

static const ComfyFormat formats[] = {
    {"float8_e4m3fn", CODES_FLOAT8, DTYPE_F8E4M3, 0},
    {"float8_e5m2", CODES_FLOAT8, DTYPE_F8E5M2, 0},
    {"mxfp8", CODES_FLOAT8, DTYPE_F8E4M3, 32},
    {"nvfp4", CODES_FLOAT4, DTYPE_U8, 16},
    {"int8_tensorwise", CODES_SIGNED, DTYPE_I8, 0},
};

/* The header may name layers from inside the model, without "model.diffusion_model." */
static const Meta *find_in_header(Pairing *pairing) {
    const char *path = pairing_path_with(pairing, ".weight", "");
    for (int tries = 0; path && tries < LIMIT_NESTING; tries++) {
        const Meta *layer = settings_of_layer(pairing->settings, TABLE_COMFY, path);
        if (layer)
            return layer;
        path = strchr(path, '.');
        path = path ? path + 1 : NULL;
    }
    return NULL;
}

/* Any other option, such as a rotation, may change what the codes mean. */
static bool has_unknown_option(const Meta *layer) {
    static const char *const harmless[] = {
        "format",  "full_precision_matrix_mult", "group_size", "orig_dtype", "orig_shape",
        "per_row", "convrot_groupsize",          NULL};
    for (const Meta *item = layer->first; item; item = item->next)
        if (item->kind != META_NULL && !text_equal(item->text, "false") &&
            text_index(item->key ? item->key : "", harmless) == NONE)
            return true;
    return false;
}

static const ComfyFormat *find_format(const Meta *layer) {
    if (!layer || has_unknown_option(layer))
        return NULL;
    const char *name = layer->kind == META_TEXT ? layer->text : meta_text(layer, "format");
    for (int i = 0; i < COUNT_OF(formats); i++)
        if (text_equal(name, formats[i].name))
            return &formats[i];
    return NULL;
}

static bool join(Pairing *pairing, const ComfyFormat *format) {
    const DType *stored = pairing_array(pairing, pairing->codes)->dtype;
    if (stored != &plain_dtypes[format->stored] && stored != DTYPE(U8)) {
        pairing_contradict(pairing, "dtype", "is %s, which is not how %s is stored", stored->name,
                           format->name);
        return false;
    }
    Grid grid = grid_new(format->codes, pairing_take(pairing, "", "_scale"));
    if (grid.scales == NONE)
        grid.scales = pairing_take(pairing, "weight", "scale_weight");
    pairing_take_input_scales(pairing, "weight");
    grid.byte_codes = format->stored;
    grid.tiled = format->group;
    if (format->codes == CODES_FLOAT4) {
        grid.order = ORDER_HIGH_FIRST;
        grid.byte_scales = DTYPE_F8E4M3;
        grid.global = pairing_take(pairing, "", "_scale_2");
        return grid.global != NONE && grid_join_fp4(pairing, &grid, format->group, (Weight){0});
    }
    const Array *codes = pairing_array(pairing, pairing->codes);
    if (grid.tiled)
        return grid_join_groups(pairing, &grid, (Weight){0}, codes->rank - 1, format->group);
    int64_t scales = pairing_array(pairing, grid.scales)->count;
    return (scales == 1 || scales == codes->shape[0]) &&
           grid_join(pairing, &grid, (Weight){0}, NULL);
}

bool pair_comfy(Pairing *pairing) {
    const Settings *settings = pairing->settings;
    /* What ModelOpt lists for ComfyUI is still in ModelOpt's order. */
    if ((!pairing->has_others && !settings->comfy_header) || settings->modelopt_header ||
        !pairing_is_named(pairing, "weight"))
        return false;
    int mark = pairing_take(pairing, "weight", "comfy_quant");
    if (mark == NONE && !settings->comfy_header)
        return false;
    Arena scratch = {0};
    const cJSON *json = pairing_read_json(pairing, mark, "bytes of comfy_quant", &scratch);
    const Meta *layer = NULL;
    if (json)
        layer = meta_add_json(&scratch, arena_new(&scratch, Meta), NULL, json);
    else if (mark == NONE)
        layer = find_in_header(pairing);
    const ComfyFormat *format = find_format(layer);
    bool listed = layer || mark != NONE;
    arena_free(&scratch);
    if (format && join(pairing, format))
        return true;
    /* One scale has no order. With none, the weight was only cast. */
    int64_t scales = pairing_array(pairing, pairing_find(pairing, "", "_scale"))->count;
    if (scales <= 1 && !listed)
        return false;
    if (!scales && format && format->codes == CODES_FLOAT8 && !format->group &&
        holds_float8(pairing_array(pairing, pairing->codes)))
        return false;
    return pairing_refuse(pairing, "packed for ComfyUI in a way that is not known");
}

/* torchao's tensor subclasses. In a pickle their pieces are `weight.qdata`, `weight.scale` and so
 * on, and in safetensors `_weight_qdata`, with the class and its attributes in the header. */
#include "formats/packed/grid.h"

typedef struct {
    Pairing *pairing;
    const Meta *attributes;
    Weight weight;
    int scales;
} Subclass;

/* The header has a dtype as {"_type": "torch.dtype", "_data": "int4"}. */
static const char *dtype_attribute(const Subclass *subclass, const char *name) {
    const Meta *value = meta_find(subclass->attributes, name);
    const char *text = meta_text(value, "_data");
    if (!text)
        text = meta_text(subclass->attributes, name);
    return text ? text_after_last(text, '.') : "";
}

/* Their `block_size` has a size for each axis. */
static bool join_blocks(const Subclass *subclass, Grid *grid) {
    const Meta *sizes = meta_find(subclass->attributes, "block_size");
    int rank = pairing_array(subclass->pairing, subclass->pairing->codes)->rank;
    int64_t blocks[LIMIT_RANK];
    if (!sizes || sizes->kind == META_NULL)
        return grid_join(subclass->pairing, grid, subclass->weight, NULL);
    int axis = 0;
    for (const Meta *size = sizes->first; size; size = size->next)
        if (axis == rank || size->kind != META_NUMBER || !text_to_int(size->text, &blocks[axis++]))
            return false;
    return axis == rank && grid_join(subclass->pairing, grid, subclass->weight, blocks);
}

static bool join_float8(const Subclass *subclass) {
    Grid grid = grid_new(CODES_FLOAT8, subclass->scales);
    return holds_float8(pairing_array(subclass->pairing, subclass->pairing->codes)) &&
           join_blocks(subclass, &grid);
}

static bool join_integers(const Subclass *subclass) {
    Pairing *pairing = subclass->pairing;
    Grid grid = grid_new(CODES_SIGNED, subclass->scales);
    grid.zeros = pairing_take(pairing, "qdata", "zero_point");
    const char *target = dtype_attribute(subclass, "target_dtype");
    int64_t bits = 0;
    if (text_starts(target, "int") && text_to_int(target + 3, &bits) && bits > 0 && bits < 8)
        grid.named_bits = (int)bits;
    return pairing_array(pairing, pairing->codes)->dtype == DTYPE(I8) &&
           join_blocks(subclass, &grid);
}

/* Their `block_size` is along the last axis. */
static bool join_groups(const Subclass *subclass, Grid *grid) {
    Pairing *pairing = subclass->pairing;
    const Array *codes = pairing_array(pairing, pairing->codes);
    int64_t group = meta_int(subclass->attributes, "block_size", 0);
    grid->tiled = text_equal(meta_text(subclass->attributes, "is_swizzled_scales"), "true");
    if (grid->codes == CODES_FLOAT8)
        return holds_float8(codes) &&
               grid_join_groups(pairing, grid, subclass->weight, codes->rank - 1, group);
    return (codes->dtype == DTYPE(U8) || codes->dtype == DTYPE(F4E2M1)) &&
           grid_join_fp4(pairing, grid, group, subclass->weight);
}

static bool join_mx(const Subclass *subclass) {
    bool is_fp4 = text_starts(dtype_attribute(subclass, "elem_dtype"), "float4_e2m1");
    Grid grid = grid_new(is_fp4 ? CODES_FLOAT4 : CODES_FLOAT8, subclass->scales);
    return join_groups(subclass, &grid);
}

static bool join_nvfp4(const Subclass *subclass) {
    Grid grid = grid_new(CODES_FLOAT4, subclass->scales);
    grid.byte_scales = DTYPE_F8E4M3;
    grid.global = pairing_take(subclass->pairing, "qdata", "per_tensor_scale");
    return join_groups(subclass, &grid);
}

/* A shard may lack a piece that is optional, and the rest would decode to other values. */
static bool has_pieces(const Pairing *pairing, const Meta *names) {
    for (const Meta *name = names ? names->first : NULL; name; name = name->next)
        if (name->kind != META_TEXT || pairing_find(pairing, "qdata", name->text) == NONE)
            return false;
    return true;
}

static bool join(Subclass *subclass, const char *class_name) {
    static const struct {
        const char *name;
        bool (*join)(const Subclass *subclass);
    } classes[] = {{"Float8Tensor", join_float8},
                   {"Int8Tensor", join_integers},
                   {"IntxUnpackedToInt8Tensor", join_integers},
                   {"MXTensor", join_mx},
                   {"NVFP4Tensor", join_nvfp4}};
    static const char *const of_inputs[] = {"act_quant_scale", "act_quant_zero_point",
                                            "act_pre_scale", "act_per_tensor_scale"};
    subclass->scales = pairing_take(subclass->pairing, "qdata", "scale");
    for (int i = 0; i < COUNT_OF(of_inputs); i++)
        pairing_take(subclass->pairing, "qdata", of_inputs[i]);
    for (int i = 0; i < COUNT_OF(classes); i++)
        if (text_equal(class_name, classes[i].name))
            return classes[i].join(subclass);
    return false;
}

static bool join_pickled(Pairing *pairing) {
    const char *path = pairing_path_with(pairing, ".qdata", "");
    const Meta *attributes = settings_of_layer(pairing->settings, TABLE_TORCHAO, path);
    return attributes && attributes->kind == META_GROUP &&
           tensor_has_path(model_tensor(pairing->model, pairing->wrapper), path, strlen(path)) &&
           join(&(Subclass){pairing, .attributes = attributes}, attributes->text);
}

static bool join_flattened(Pairing *pairing, const char *label) {
    Arena scratch = {0};
    const char *name = arena_substring(&scratch, label + 1, strlen(label) - strlen("__qdata"));
    const Meta *entry = settings_of_layer(pairing->settings, TABLE_TORCHAO,
                                          pairing_path_with(pairing, label, name));
    const Meta *described = entry ? settings_parse(&scratch, entry->text) : NULL;
    Subclass subclass = {pairing, meta_find(described, "_data"),
                         .weight = {.cut = arena_string(&scratch, label), .suffix = name}};
    bool joined = described && has_pieces(pairing, meta_find(described, "_tensor_data_names")) &&
                  join(&subclass, meta_text(described, "_type"));
    arena_free(&scratch);
    return joined;
}

/* The subclass at the path of the codes without `cut`, if it is of that class. */
static const Meta *find_class(Pairing *pairing, const char *cut, const char *name) {
    const Meta *found =
        settings_of_layer(pairing->settings, TABLE_TORCHAO, pairing_path_with(pairing, cut, ""));
    return found && found->kind == META_GROUP && text_equal(found->text, name) ? found : NULL;
}

/* Older releases have one class for all, whose `tensor_impl` holds the codes. A weight whose inputs
 * are quantized too is wrapped once more. */
static bool join_affine(Pairing *pairing, const char *label) {
    enum { ZEROS_ARE_INTEGERS = 1, NO_ZEROS = 3 }; /* its ZeroPointDomain */
    bool is_float = text_equal(label, "float8_data");
    const char *cut = is_float ? ".tensor_impl.float8_data" : ".tensor_impl.int_data";
    if (!text_ends(pairing_path(pairing), cut))
        return false;
    const Meta *storage = find_class(pairing, strrchr(cut, '.'),
                                     is_float ? "Float8AQTTensorImpl" : "PlainAQTTensorImpl");
    Subclass subclass = {pairing, .attributes = find_class(pairing, cut, "AffineQuantizedTensor")};
    if (!storage || !subclass.attributes || text_equal(meta_text(storage, "transposed"), "true"))
        return false;
    Text outer = {0};
    text_addf(&outer, ".original_weight_tensor%s", cut);
    bool wrapped = text_ends(pairing_path(pairing), outer.data) &&
                   find_class(pairing, outer.data, "LinearActivationQuantizedTensor");
    const char *path = pairing_path_with(pairing, wrapped ? outer.data : cut, "");
    text_free(&outer);
    if (!tensor_has_path(model_tensor(pairing->model, pairing->wrapper), path, strlen(path)))
        return false;
    subclass.scales = pairing_take(pairing, label, "scale");
    if (is_float)
        return join_float8(&subclass);
    Grid grid = grid_new(CODES_SIGNED, subclass.scales);
    int64_t domain = meta_int(subclass.attributes, "zero_point_domain", 0);
    if (domain == ZEROS_ARE_INTEGERS)
        grid.zeros = pairing_take(pairing, label, "zero_point");
    return (domain == ZEROS_ARE_INTEGERS || domain == NO_ZEROS) &&
           pairing_array(pairing, pairing->codes)->dtype == DTYPE(I8) &&
           join_blocks(&subclass, &grid);
}

bool pair_torchao(Pairing *pairing) {
    const char *label = text_after_last(model_tensor(pairing->model, pairing->codes)->label, '.');
    if (pairing->wrapper == NONE)
        return label[0] == '_' && label[1] && text_ends(label + 2, "_qdata") &&
               join_flattened(pairing, label);
    if (text_equal(label, "int_data") || text_equal(label, "float8_data"))
        return join_affine(pairing, label);
    return text_equal(label, "qdata") && join_pickled(pairing);
}

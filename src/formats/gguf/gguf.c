/* GGUF: a version, typed keys, a table of tensors, then their aligned data. */
#include "formats/gguf/gguf.h"

#include "base/number.h"
#include "formats/gguf/reading.h"

enum { MAGIC_BYTES = 4, VERSION_BYTES = 4 };

/* general.file_type names the recipe that chose each tensor's type. It is not one of those. */
static const char *const file_types[] = {
    [0] = "F32",      [1] = "F16",      [2] = "Q4_0",       [3] = "Q4_1",    [7] = "Q8_0",
    [8] = "Q5_0",     [9] = "Q5_1",     [10] = "Q2_K",      [11] = "Q3_K_S", [12] = "Q3_K_M",
    [13] = "Q3_K_L",  [14] = "Q4_K_S",  [15] = "Q4_K_M",    [16] = "Q5_K_S", [17] = "Q5_K_M",
    [18] = "Q6_K",    [19] = "IQ2_XXS", [20] = "IQ2_XS",    [21] = "Q2_K_S", [22] = "IQ3_XS",
    [23] = "IQ3_XXS", [24] = "IQ1_S",   [25] = "IQ4_NL",    [26] = "IQ3_S",  [27] = "IQ3_M",
    [28] = "IQ2_S",   [29] = "IQ2_M",   [30] = "IQ4_XS",    [31] = "IQ1_M",  [32] = "BF16",
    [36] = "TQ1_0",   [37] = "TQ2_0",   [38] = "MXFP4_MOE", [39] = "NVFP4",  [40] = "Q1_0",
};

static bool recognise(const Load *load) {
    return text_starts(load->head, "GGUF");
}

static bool read_keys(Load *load, GgufParser *parser, uint64_t count, Meta *keys, Error *error) {
    Map seen = {0};
    bool ok = true;
    for (uint64_t i = 0; ok && i < count; i++) {
        ok = gguf_read_key(parser, &load->model->arena, keys, error) &&
             progress_step(load->progress, 0, error);
        if (!ok)
            break;
        int *repeats = map_at(&seen, keys->last->key);
        *repeats = *repeats == NONE ? 0 : *repeats + 1;
        if (*repeats == 1)
            model_add_mismatch(load->model, "%s: has the key '%s' more than once",
                               load->bytes->name, keys->last->key);
    }
    map_free(&seen);
    return ok;
}

/* Moves a file's keys into the group. The parts of a split repeat a few: the first one's stay. */
static void keep_keys(Meta *group, Meta *keys) {
    Map earlier = {0};
    for (const Meta *key = group->first; key; key = key->next)
        *map_at(&earlier, key->key) = 0;
    for (Meta *key = keys->first, *next; key; key = next) {
        next = key->next;
        if (map_get(&earlier, key->key) != NONE)
            continue;
        key->next = NULL;
        if (group->last)
            group->last->next = key;
        else
            group->first = key;
        group->last = key;
        group->count++;
    }
    map_free(&earlier);
}

static void name_root(Load *load, const Meta *group) {
    int index = model_find_module(load->model, load->part->prefix);
    if (index == NONE)
        return;
    Module *root = model_edit_module(load->model, index);
    int64_t recipe = meta_int(group, "general.file_type", NONE);
    root->type = meta_text(group, "general.architecture");
    if (recipe >= 0 && recipe < COUNT_OF(file_types) && file_types[recipe])
        root->config = arena_printf(&load->model->arena, "file_type=%s", file_types[recipe]);
}

static bool read_header(Load *load, GgufParser *parser, Error *error) {
    uint64_t tensor_count, key_count;
    if (!gguf_read_number(parser, 8, &tensor_count, error) ||
        !gguf_read_number(parser, 8, &key_count, error))
        return false;
    if (tensor_count > LIMIT_TENSORS)
        return fail(error, "over the limit of %s tensors", number_grouped(LIMIT_TENSORS).text);
    if (key_count > LIMIT_GGUF_KEYS)
        return fail(error, "over the limit of %s keys", number_grouped(LIMIT_GGUF_KEYS).text);
    Model *model = load->model;
    int before = model_tensor_count(model);
    Meta keys = {0};
    bool whole = read_keys(load, parser, key_count, &keys, error) &&
                 gguf_read_tensors(load, parser, tensor_count, &keys, error);
    bool has_any = keys.count || model_tensor_count(model) > before;
    if (!whole && (!has_any || error->kind == ERROR_CANCELLED))
        return false;
    if (whole)
        gguf_check_split(load, &keys);
    else
        load_report_unread(model, load->bytes->name, error);
    Meta *group = meta_group(&model->arena, load->part->metadata, "gguf");
    keep_keys(group, &keys);
    name_root(load, group);
    gguf_offer_tokens(load, group);
    return true;
}

static bool load_file(Load *load, Error *error) {
    load->model->unordered = true; /* converters and quantizers sort by name */
    if (load->bytes->size < MAGIC_BYTES + VERSION_BYTES)
        return fail_damaged(error, "cut short at %d bytes, inside its header",
                            (int)load->bytes->size);
    /* Only the version tells the byte order. */
    uint32_t version = load_le(load->head + MAGIC_BYTES, VERSION_BYTES);
    bool big_endian = (version & 0xffff) == 0;
    if (big_endian)
        version = __builtin_bswap32(version);
    if (version != 2 && version != 3)
        return fail(error, "GGUF version %u is not supported, only 2 and 3", version);
    GgufParser *parser = gguf_parser_new(load->bytes, MAGIC_BYTES + VERSION_BYTES, big_endian);
    bool ok = read_header(load, parser, error);
    gguf_parser_free(parser);
    return ok;
}

const Format format_gguf = {"GGUF", recognise, load_file};

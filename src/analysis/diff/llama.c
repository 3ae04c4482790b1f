/* What llama.cpp's converter does to a Llama-family model: it renames every tensor and, for some
 * architectures, interleaves the two halves of each head's rows in Q and K. */
#include "analysis/diff/steps.h"
#include "base/number.h"
#include "tensor/reorder.h"

typedef struct {
    const char *converted, *original;
} Name;

static const Name outer_names[] = {
    {"token_embd.", "model.embed_tokens."},
    {"output_norm.", "model.norm."},
    {"output.", "lm_head."},
    {0},
};

static const Name layer_names[] = {
    {"attn_q.", "self_attn.q_proj."},      {"attn_k.", "self_attn.k_proj."},
    {"attn_v.", "self_attn.v_proj."},      {"attn_output.", "self_attn.o_proj."},
    {"attn_q_norm.", "self_attn.q_norm."}, {"attn_k_norm.", "self_attn.k_norm."},
    {"attn_norm.", "input_layernorm."},    {"ffn_norm.", "post_attention_layernorm."},
    {"ffn_gate.", "mlp.gate_proj."},       {"ffn_up.", "mlp.up_proj."},
    {"ffn_down.", "mlp.down_proj."},       {0},
};

/* Others change the values too, as Gemma adds 1 to its norms, and are not paired. */
static const char *const interleaving[] = {"llama", "granite", "smollm3", NULL};
static const char *const plain[] = {"qwen2", "qwen3", NULL};

static const Meta *keys_of(const Model *model) {
    return meta_find(&model->metadata, "gguf");
}

static const char *architecture_of(const Model *model) {
    const char *name = meta_text(keys_of(model), "general.architecture");
    return name ? name : "";
}

static bool is_family(const Model *model) {
    return text_index(architecture_of(model), interleaving) != NONE ||
           text_index(architecture_of(model), plain) != NONE;
}

int diff_converted_side(const Diff *diff) {
    bool first = keys_of(diff->first), second = keys_of(diff->second);
    return first == second ? NONE : second;
}

static const Name *find_name(const Name *names, const char *path) {
    while (names->converted && !text_starts(path, names->converted))
        names++;
    return names->converted ? names : NULL;
}

const char *diff_original_name(const Model *converted, const char *path, Arena *arena) {
    if (!is_family(converted))
        return path;
    const char *layer = text_starts(path, "blk.") ? path + strlen("blk.") : NULL;
    const char *rest = layer && strchr(layer, '.') ? strchr(layer, '.') + 1 : path;
    const Name *name = find_name(layer ? layer_names : outer_names, rest);
    if (!name)
        return path;
    const char *ending = rest + strlen(name->converted);
    return layer ? arena_printf(arena, "model.layers.%.*s%s%s", (int)(rest - layer), layer,
                                name->original, ending)
                 : arena_printf(arena, "%s%s", name->original, ending);
}

/* Of a tensor whose rows were interleaved; else 0. NONE if the file does not say. */
static int64_t count_heads(Diff *diff, const Model *converted, const char *path) {
    const char *architecture = architecture_of(converted);
    bool keys = strstr(path, ".attn_k.");
    if (text_index(architecture, interleaving) == NONE || !(keys || strstr(path, ".attn_q.")))
        return 0;
    const char *key = arena_printf(&diff->arena, "%s.attention.head_count", architecture);
    int64_t heads = meta_int(keys_of(converted), key, NONE);
    if (keys)
        heads = meta_int(keys_of(converted), arena_printf(&diff->arena, "%s_kv", key), heads);
    return heads > 0 ? heads : NONE;
}

static bool restore_rows(Diff *diff, DiffEntry *entry, int side, int64_t heads) {
    const Array *array = entry->other;
    int64_t rows = array->rank > 0 ? array->shape[0] : 0;
    if (heads == NONE || !rows || rows % heads || rows / heads % 2) {
        entry->note = "rows as stored: the number of heads does not fit";
        return false;
    }
    int64_t half = rows / heads / 2;
    entry->other = reorder_rows(&diff->arena, array, side ? half : 2, side ? 2 : half);
    return true;
}

void diff_undo_conversion(Diff *diff) {
    int side = diff_converted_side(diff), renamed = 0, reordered = 0;
    if (side == NONE)
        return;
    const Model *converted = side ? diff->second : diff->first;
    for (int i = 0; i < diff->entries.count; i++) {
        DiffEntry *entry = &diff->entries.items[i];
        if (!entry->other)
            continue;
        const char *a = tensor_path(model_tensor(diff->first, entry->first));
        const char *b = tensor_path(model_tensor(diff->second, entry->second));
        const char *own = side ? b : a, *other = side ? a : b;
        if (text_ends(other, own) || diff_original_name(converted, own, &diff->arena) == own)
            continue;
        int64_t heads = count_heads(diff, converted, own);
        renamed++;
        reordered += heads && restore_rows(diff, entry, side, heads);
    }
    if (renamed)
        vec_push(&diff->notes, arena_printf(&diff->arena, "paired %s with their GGUF names",
                                            number_counted(renamed, "tensor").text));
    if (reordered)
        vec_push(&diff->notes,
                 arena_printf(&diff->arena, "undid the converter's row order in %s of Q and K",
                              number_counted(reordered, "tensor").text));
    if (!is_family(converted) && diff->counts[DIFF_ADDED] && diff->counts[DIFF_REMOVED])
        vec_push(&diff->notes,
                 arena_printf(&diff->arena,
                              "GGUF names are translated for the Llama family only, not for '%s'",
                              architecture_of(converted)));
}

#include "architecture/conversion.h"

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
typedef struct {
    const char *architecture;
    bool interleaves;
} Family;

static const Family families[] = {
    {"llama", true}, {"granite", true}, {"smollm3", true}, {"qwen2", false}, {"qwen3", false},
};

static const Meta *keys_of(const Model *model) {
    return meta_find(&model->metadata, "gguf");
}

bool conversion_made(const Model *model) {
    return keys_of(model) != NULL;
}

const char *conversion_architecture(const Model *converted) {
    const char *name = meta_text(keys_of(converted), "general.architecture");
    return name ? name : "";
}

static const Family *family_of(const Model *converted) {
    const char *architecture = conversion_architecture(converted);
    for (int i = 0; i < COUNT_OF(families); i++)
        if (text_equal(architecture, families[i].architecture))
            return &families[i];
    return NULL;
}

bool conversion_is_known(const Model *converted) {
    return family_of(converted) != NULL;
}

static const Name *find_name(const Name *names, const char *path) {
    for (; names->converted; names++)
        if (text_starts(path, names->converted))
            return names;
    return NULL;
}

const char *conversion_original_name(const Model *converted, const char *path, Arena *arena) {
    if (!conversion_is_known(converted))
        return path;
    const Name *name = find_name(outer_names, path);
    if (name)
        return arena_printf(arena, "%s%s", name->original, path + strlen(name->converted));
    if (!text_starts(path, "blk."))
        return path;
    const char *layer = path + strlen("blk.");
    const char *dot = strchr(layer, '.');
    name = dot ? find_name(layer_names, dot + 1) : NULL;
    if (!name)
        return path;
    return arena_printf(arena, "model.layers.%.*s.%s%s", (int)(dot - layer), layer, name->original,
                        dot + 1 + strlen(name->converted));
}

static int64_t attention_setting(const Model *converted, const char *name, int64_t otherwise) {
    Text key = {0};
    text_addf(&key, "%s.attention.%s", conversion_architecture(converted), name);
    int64_t value = meta_int(keys_of(converted), text_string(&key), otherwise);
    text_free(&key);
    return value;
}

int64_t conversion_interleaved_heads(const Model *converted, const char *path) {
    const Family *family = family_of(converted);
    bool is_query = strstr(path, ".attn_q.");
    bool is_key = strstr(path, ".attn_k.");
    if (!family || !family->interleaves || !(is_query || is_key))
        return 0;
    int64_t heads = attention_setting(converted, "head_count", NONE);
    if (is_key)
        heads = attention_setting(converted, "head_count_kv", heads);
    return heads > 0 ? heads : NONE;
}

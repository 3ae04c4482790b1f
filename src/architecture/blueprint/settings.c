#include "architecture/blueprint/settings.h"

#include "architecture/blueprint/families.h"
#include "base/text.h"

#include <math.h>

enum { LONGEST_KEY = 128, DEEPEST_SECTION = 4 };

/* The first key that is there counts. In a key, @ stands for "encoder" or "decoder". */
static const struct {
    const char *config, *gguf;
} spellings[SETTING_COUNT] = {
    [SETTING_LAYERS] = {"@_layers num_@_layers @_num_hidden_layers num_hidden_layers n_layer "
                        "n_layers num_layers depth layers",
                        "@_block_count block_count"},
    [SETTING_EXTRA_LAYERS] = {"num_nextn_predict_layers num_mtp_layers", "nextn_predict_layers"},
    [SETTING_WIDTH] = {"d_model hidden_size n_embd n_embed dim emb_dim embed_dim",
                       "embedding_length"},
    [SETTING_HEADS] = {"@_attention_heads num_@_attention_heads @_num_attention_heads "
                       "num_attention_heads_per_layer num_attention_heads n_head n_heads num_heads "
                       "attention_heads",
                       "attention.head_count"},
    [SETTING_KV_HEADS] = {"@_num_key_value_heads attn_config.kv_n_heads num_key_value_heads "
                          "num_kv_heads n_head_kv n_kv_heads multi_query_group_num",
                          "attention.head_count_kv"},
    [SETTING_KEY_SIZE] = {"head_dim d_kv attention_head_dim kv_channels d_head dim_head",
                          "attention.key_length"},
    [SETTING_VALUE_SIZE] = {"v_head_dim", "attention.value_length"},
    [SETTING_CONTEXT] = {"max_@_positions max_position_embeddings n_positions max_seq_len "
                         "max_sequence_length model_max_length context_length seq_length n_ctx",
                         "context_length"},
    [SETTING_VOCABULARY] = {"@_vocab_size vocab_size padded_vocab_size", "vocab_size"},
    [SETTING_MLP_WIDTH] = {"@_ffn_dim intermediate_size d_ff n_inner ffn_dim ffn_hidden_size "
                           "hidden_dim",
                           "feed_forward_length"},
    [SETTING_ACTIVATION] = {"hidden_activation hidden_act activation_function dense_act_fn "
                            "activation",
                            "hidden_activation"},
    [SETTING_NORM_EPSILON] = {"rms_norm_eps layer_norm_eps layer_norm_epsilon norm_eps "
                              "norm_epsilon",
                              "attention.layer_norm_rms_epsilon attention.layer_norm_epsilon"},
    [SETTING_DROPOUT] = {"hidden_dropout_prob hidden_dropout resid_pdrop dropout_rate dropout",
                         NULL},
    [SETTING_INNER_DROPOUT] = {"activation_dropout dropout_rate", NULL},
    [SETTING_TIED_HEAD] = {"tie_word_embeddings", NULL},
    [SETTING_DTYPE] = {"dtype torch_dtype", NULL},
    [SETTING_IS_PAIR] = {"is_encoder_decoder", NULL},
    [SETTING_IS_CAUSAL] = {"is_decoder", "attention.causal"},
    [SETTING_IS_BIDIRECTIONAL] = {"use_bidirectional_attention", NULL},
    [SETTING_MULTI_QUERY] = {"multi_query", NULL},
    [SETTING_GROUPS_QUERIES] = {"new_decoder_architecture", NULL},
    [SETTING_PRUNED_HEADS] = {"pruned_heads", NULL},

    [SETTING_ROPE_BASE] = {"rope_parameters.full_attention.rope_theta rope_parameters.rope_theta "
                           "rope_theta rotary_emb_base",
                           "rope.freq_base"},
    [SETTING_ROPE_LOCAL_BASE] = {"rope_parameters.sliding_attention.rope_theta "
                                 "rope_local_base_freq",
                                 "rope.freq_base_swa"},
    [SETTING_ROPE_FRACTION] = {"rope_parameters.partial_rotary_factor partial_rotary_factor "
                               "rotary_pct",
                               NULL},
    [SETTING_ROPE_SIZE] = {"rotary_dim", "rope.dimension_count"},
    [SETTING_ROPE_TYPE] = {"rope_parameters.full_attention.rope_type rope_parameters.rope_type "
                           "rope_scaling.rope_type rope_scaling.type",
                           "rope.scaling.type"},
    [SETTING_ROPE_FACTOR] = {"rope_parameters.full_attention.factor rope_parameters.factor "
                             "rope_scaling.factor",
                             "rope.scaling.factor rope.scale_linear"},
    [SETTING_ROPE_ORIGINAL_CONTEXT] = {"original_max_position_embeddings "
                                       "rope_parameters.original_max_position_embeddings "
                                       "rope_scaling.original_max_position_embeddings",
                                       "rope.scaling.original_context_length"},

    [SETTING_LAYER_TYPES] = {"layer_types layers_block_type", NULL},
    [SETTING_LAYER_LETTERS] = {"hybrid_override_pattern", NULL},
    [SETTING_WINDOW] = {"sliding_window sliding_window_size", "attention.sliding_window"},
    [SETTING_USES_WINDOW] = {"use_sliding_window", NULL},
    [SETTING_WINDOW_PATTERN] = {"sliding_window_pattern _sliding_window_pattern",
                                "attention.sliding_window_pattern"},
    [SETTING_FIRST_WINDOW_LAYER] = {"max_window_layers", NULL},
    [SETTING_CHUNK] = {"attention_chunk_size", "attention.chunk_size"},
    [SETTING_SHARED_LAYERS] = {"num_kv_shared_layers", "attention.shared_kv_layers"},
    [SETTING_ATTENTION_LAYERS] = {"attn_layer_indices full_attn_idxs attn_layer_idx", NULL},
    [SETTING_ATTENTION_PERIOD] = {"attn_layer_period", NULL},
    [SETTING_ATTENTION_OFFSET] = {"attn_layer_offset", NULL},
    [SETTING_ATTENTION_INTERVAL] = {"full_attention_interval", "full_attention_interval"},
    [SETTING_CROSS_LAYERS] = {"cross_attention_layers", NULL},
    [SETTING_HAS_CROSS] = {"add_cross_attention", NULL},

    [SETTING_QUERY_RANK] = {"q_lora_rank", "attention.q_lora_rank"},
    [SETTING_KV_RANK] = {"kv_lora_rank", "attention.kv_lora_rank"},
    [SETTING_LATENT_ROPE_SIZE] = {"qk_rope_head_dim", "rope.dimension_count"},
    [SETTING_LATENT_PLAIN_SIZE] = {"qk_nope_head_dim", NULL},
    [SETTING_LATENT_KEY_SIZE] = {"qk_head_dim", "attention.key_length_mla attention.key_length"},
    [SETTING_LATENT_VALUE_SIZE] = {"v_head_dim",
                                   "attention.value_length_mla attention.value_length"},

    [SETTING_INDEX_SIZE] = {"index_head_dim", NULL},

    [SETTING_EXPERTS] = {"n_routed_experts num_local_experts num_experts moe_num_experts "
                         "ffn_config.moe_num_experts",
                         "expert_count"},
    [SETTING_ACTIVE_EXPERTS] = {"num_experts_per_tok num_experts_per_token experts_per_token "
                                "moe_topk moe_k top_k_experts ffn_config.moe_top_k",
                                "expert_used_count"},
    [SETTING_SHARED_EXPERTS] = {"n_shared_experts num_shared_experts moe_num_shared_experts",
                                "expert_shared_count"},
    [SETTING_EXPERT_WIDTH] = {"moe_intermediate_size", "expert_feed_forward_length"},
    [SETTING_DENSE_LAYERS] = {"first_k_dense_replace num_dense_layers",
                              "leading_dense_block_count"},

    [SETTING_STATE_SIZE] = {"mamba_d_state ssm_state_size state_size", "ssm.state_size"},
    [SETTING_STATE_WIDTH] = {"mamba_d_ssm", "ssm.inner_size"},
    [SETTING_STATE_EXPANSION] = {"mamba_expand expand", NULL},
    [SETTING_STATE_HEADS] = {"mamba_num_heads mamba_n_heads", NULL},
    [SETTING_STATE_HEAD_SIZE] = {"mamba_head_dim mamba_d_head", NULL},
    [SETTING_STATE_GROUPS] = {"mamba_n_groups mamba_ngroups n_groups", "ssm.group_count"},
    [SETTING_CONV_KERNEL] = {"mamba_d_conv conv_kernel linear_conv_kernel_dim conv_L_cache",
                             "ssm.conv_kernel shortconv.l_cache"},
    [SETTING_SHORT_KERNEL] = {"conv_L_cache", "shortconv.l_cache"},
    [SETTING_LINEAR_KEY_HEADS] = {"linear_num_key_heads linear_num_heads", "ssm.group_count"},
    [SETTING_LINEAR_KEY_SIZE] = {"linear_key_head_dim linear_head_dim", "ssm.state_size"},
    [SETTING_LINEAR_VALUE_HEADS] = {"linear_num_value_heads linear_num_heads",
                                    "ssm.time_step_rank"},
    [SETTING_LINEAR_VALUE_SIZE] = {"linear_value_head_dim linear_head_dim", NULL},

    [SETTING_IMAGE_SIZE] = {"image_size img_size", "image_size"},
    [SETTING_PATCH_SIZE] = {"patch_size", "patch_size"},
};

/* KerasHub's, where they are others. Its hidden_dim is not the MLP's, and it caches every token,
 * whatever the window. */
static const char *const keras_spellings[SETTING_COUNT] = {
    [SETTING_WIDTH] = "hidden_dim",           [SETTING_HEADS] = "num_query_heads num_heads",
    [SETTING_VOCABULARY] = "vocabulary_size", [SETTING_MLP_WIDTH] = "intermediate_dim",
    [SETTING_ACTIVE_EXPERTS] = "top_k",       [SETTING_WINDOW] = "",
};

static const struct {
    const char *sections; /* of a config, each of which may hold the next */
    const char *side;
    const char *context; /* what @ stands for in the context's key */
    const char *gguf;    /* what its keys have after the architecture, if they are apart */
} scopes[] = {
    [SETTINGS_OF_WHOLE] = {"", "@", "@", NULL},
    [SETTINGS_OF_DECODER] = {"thinker_config text_config llm_config language_config decoder "
                             "decoder_config",
                             "decoder", "target", NULL},
    [SETTINGS_OF_ENCODER] = {"text_config_dict text_config text_encoder encoder encoder_config",
                             "encoder", "source", NULL},
    [SETTINGS_OF_VISION] = {"thinker_config vision_config_dict vision_config visual encoder "
                            "encoder_config",
                            "encoder", "source", "vision"},
    [SETTINGS_OF_AUDIO] = {"thinker_config audio_config audio_encoder encoder encoder_config",
                           "encoder", "source", "audio"},
};

/* For setting_raw: what GGUF calls the keys of a config that have no Setting. */
static const struct {
    const char *config, *gguf;
} counterparts[] = {
    {"is_causal", "attention.causal"},
    {"n_group", "expert_group_count"},
    {"topk_group", "expert_group_used_count"},
    {"norm_topk_prob", "expert_weights_norm"},
    {"routed_scaling_factor", "expert_weights_scale"},
    {"rope_scaling.beta_fast", "rope.scaling.yarn_beta_fast"},
    {"rope_scaling.beta_slow", "rope.scaling.yarn_beta_slow"},
    {"rope_scaling.attention_factor", "rope.scaling.yarn_attn_factor rope.scaling.attn_factor"},
};

/* What a nested section is, where it does not say. */
static const struct {
    const char *whole;
    const char *text, *vision;
} usual_sections[] = {
    {"clip", "clip_text_model", "clip_vision_model"},
    {"siglip", "siglip_text_model", "siglip_vision_model"},
    {"llava", "llama", "clip_vision_model"},
    {"gemma3", "gemma3_text", "siglip_vision_model"},
};

/* Copies the next of the words to `word`, with `side` for its @. False after the last. */
static bool next_word(const char **words, const char *side, char word[LONGEST_KEY]) {
    if (!*words || !**words)
        return false;
    int length = (int)strcspn(*words, " ");
    int before = (int)strcspn(*words, " @");
    if (before < length)
        snprintf(word, LONGEST_KEY, "%.*s%s%.*s", before, *words, side, length - before - 1,
                 *words + before + 1);
    else
        snprintf(word, LONGEST_KEY, "%.*s", length, *words);
    *words += length + strspn(*words + length, " ");
    return true;
}

static const Meta *find_nested(const Meta *group, char *path) {
    while (group && path)
        group = meta_find(group, strsep(&path, "."));
    return group;
}

static const Meta *find_prefixed(const Meta *group, const char *prefix, const char *key) {
    size_t length = strlen(prefix);
    for (const Meta *child = group ? group->first : NULL; child; child = child->next)
        if (child->key && text_starts(child->key, prefix) && text_equal(child->key + length, key))
            return child;
    return NULL;
}

/* With a prefix, keys are GGUF's. A null is found only if no key has a value. */
static const Meta *find_any(const Meta *group, const char *prefix, const char *keys,
                            const char *side) {
    const Meta *null = NULL;
    char key[LONGEST_KEY];
    while (next_word(&keys, side, key)) {
        const Meta *found = prefix ? find_prefixed(group, prefix, key) : find_nested(group, key);
        if (found && found->kind != META_NULL)
            return found;
        if (found)
            null = found;
    }
    return null;
}

static const Meta *find_default(const Settings *settings, const char *keys, const char *side) {
    return find_any(&settings->defaults, "", keys, side);
}

static const Meta *unless_null(const Meta *value) {
    return value && value->kind != META_NULL ? value : NULL;
}

static void enter_section(Settings *settings, SettingsScope scope) {
    for (int depth = 0; depth < DEEPEST_SECTION; depth++) {
        const Meta *inner = find_any(settings->section, NULL, scopes[scope].sections, "");
        if (!inner || inner->kind != META_GROUP)
            return;
        settings->section = inner;
        settings->is_own = true;
    }
}

static const char *type_of(const Meta *config) {
    const char *type = meta_text(config, "model_type");
    return type && *type ? type : NULL;
}

/* transformers 5 keeps what differs in a layer under that layer's number. */
static void find_own_entries(Settings *settings, Arena *arena) {
    const Meta *entries = meta_find(settings->section, "per_layer_config");
    if (!entries || !entries->first)
        return;
    settings->own_entries = arena_array(arena, const Meta *, MOST_LAYERS);
    for (const Meta *entry = entries->first; entry; entry = entry->next) {
        int64_t layer;
        if (entry->key && text_to_int(entry->key, &layer) && layer >= 0 && layer < MOST_LAYERS)
            settings->own_entries[layer] = entry;
    }
}

static void use_config(Settings *settings, Arena *arena, const Meta *config, SettingsScope scope) {
    settings->section = config;
    settings->whole = config;
    const Meta *classes = meta_find(config, "architectures");
    settings->class_name = classes && classes->first ? classes->first->text : NULL;
    enter_section(settings, scope);
    find_own_entries(settings, arena);
    settings->type = type_of(settings->section);
    settings->is_keras = !settings->type && family_find(meta_text(config, "class_name"), false);
    if (settings->is_keras)
        settings->type = meta_text(config, "class_name");
    for (int i = 0; !settings->type && i < COUNT_OF(usual_sections); i++)
        if (text_equal(type_of(config), usual_sections[i].whole))
            settings->type =
                scope == SETTINGS_OF_VISION ? usual_sections[i].vision : usual_sections[i].text;
}

static void use_gguf(Settings *settings, Arena *arena, const Meta *keys, SettingsScope scope) {
    settings->section = keys;
    settings->whole = keys;
    settings->type = meta_text(keys, "general.architecture");
    settings->prefix = arena_printf(arena, "%s.", settings->type ? settings->type : "");
    if (!scopes[scope].gguf)
        return;
    const char *longer = arena_printf(arena, "%s%s.", settings->prefix, scopes[scope].gguf);
    settings->is_own = find_prefixed(keys, longer, "block_count");
    if (settings->is_own)
        settings->prefix = longer;
}

static void add_defaults(Settings *settings, Arena *arena) {
    const char *pairs = settings->row ? settings->row->defaults : NULL;
    char pair[LONGEST_KEY];
    while (next_word(&pairs, "", pair)) {
        char *value = pair;
        const char *key = strsep(&value, "=");
        MetaKind kind = text_is_digit(*value) ? META_NUMBER : META_TEXT;
        if (text_equal(value, "true") || text_equal(value, "false"))
            kind = META_BOOL;
        meta_add(arena, &settings->defaults, key, kind, value);
    }
}

static const char *keys_of(const Settings *settings, Setting setting) {
    if (settings->is_keras && keras_spellings[setting])
        return keras_spellings[setting];
    return settings->prefix ? spellings[setting].gguf : spellings[setting].config;
}

/* The whole config may say these for a section. */
static bool is_inherited(Setting setting) {
    return setting == SETTING_VOCABULARY || setting == SETTING_TIED_HEAD ||
           setting == SETTING_DTYPE || setting == SETTING_IS_PAIR;
}

static void resolve(Settings *settings, Arena *arena, Setting setting, SettingsScope scope) {
    const char *keys = keys_of(settings, setting);
    const char *side = setting == SETTING_CONTEXT ? scopes[scope].context : scopes[scope].side;
    /* A family reads only its own spelling, whatever else a config has been given. */
    const Meta *usual = find_default(settings, keys, side);
    bool has_own_key = usual && (setting == SETTING_ACTIVATION || setting == SETTING_NORM_EPSILON);
    if (has_own_key)
        keys = usual->key;
    const Meta *value = find_any(settings->section, settings->prefix, keys, side);
    if (!unless_null(value) && is_inherited(setting))
        value = unless_null(find_any(settings->whole, settings->prefix, keys, side));
    settings->stated[setting] = unless_null(value);
    if (!value || (has_own_key && !unless_null(value)))
        value = usual;
    if (value && value->count > MOST_LAYERS)
        value = NULL;
    if (value)
        value = meta_read(value, MOST_LAYERS, arena, &(Error){0});
    settings->values[setting] = unless_null(value);
}

static void resolve_all(Settings *settings, Arena *arena, SettingsScope scope) {
    settings->row = family_find(settings->type, settings->prefix);
    bool is_respelled = settings->row && settings->row->family;
    settings->family = is_respelled ? settings->row->family : settings->type;
    add_defaults(settings, arena);
    for (int i = 0; i < SETTING_COUNT; i++)
        resolve(settings, arena, i, scope);
}

static bool lacks(const Settings *settings, const Settings *given, Setting setting) {
    return !settings->stated[setting] && given->stated[setting];
}

/* What a config states and GGUF's keys do not. The scaling of rotations is not among it, since the
 * converter may have turned that into weights. */
static void fill_from_config(Settings *settings, Arena *arena, const Meta *config,
                             SettingsScope scope) {
    static const Setting lone[] = {
        SETTING_HEADS,        SETTING_KV_HEADS,  SETTING_CONTEXT,        SETTING_ACTIVATION,
        SETTING_NORM_EPSILON, SETTING_ROPE_BASE, SETTING_ACTIVE_EXPERTS, SETTING_ROPE_LOCAL_BASE};
    static const Setting of_window[] = {SETTING_WINDOW, SETTING_USES_WINDOW, SETTING_WINDOW_PATTERN,
                                        SETTING_FIRST_WINDOW_LAYER, SETTING_LAYER_TYPES};
    Settings *given = arena_new(arena, Settings);
    use_config(given, arena, config, scope);
    resolve_all(given, arena, scope);
    for (int i = 0; i < COUNT_OF(lone); i++)
        if (lacks(settings, given, lone[i]))
            settings->values[lone[i]] = given->values[lone[i]];
    for (int i = 0; lacks(settings, given, SETTING_WINDOW) && i < COUNT_OF(of_window); i++)
        settings->values[of_window[i]] = given->values[of_window[i]];
}

const Settings *settings_new(Arena *arena, const ModelPart *part, SettingsScope scope) {
    Settings *settings = arena_new(arena, Settings);
    const Meta *gguf = meta_find(part->metadata, "gguf");
    bool has_config = part->config && part->config->kind == META_GROUP;
    if (has_config && !meta_text(gguf, "general.architecture"))
        use_config(settings, arena, part->config, scope);
    else if (gguf && gguf->kind == META_GROUP)
        use_gguf(settings, arena, gguf, scope);
    else
        return settings;
    resolve_all(settings, arena, scope);
    if (settings->prefix && has_config)
        fill_from_config(settings, arena, part->config, scope);
    return settings;
}

static const Meta *find_counterpart(const Settings *settings, const char *keys) {
    char key[LONGEST_KEY];
    while (next_word(&keys, "", key))
        for (int i = 0; i < COUNT_OF(counterparts); i++)
            if (text_equal(key, counterparts[i].config))
                return find_any(settings->section, settings->prefix, counterparts[i].gguf, "");
    return NULL;
}

const Meta *setting_raw(const Settings *settings, const char *keys) {
    const Meta *value = find_any(settings->section, settings->prefix, keys, "");
    if (!value && settings->prefix)
        value = find_counterpart(settings, keys);
    return unless_null(value ? value : find_default(settings, keys, ""));
}

static const Meta *only_item(const Meta *value) {
    if (!value || value->kind != META_LIST)
        return value;
    if (value->count > MOST_LAYERS)
        return NULL;
    for (const Meta *item = value->first; item; item = item->next)
        if (!text_equal(item->text, value->first->text))
            return NULL;
    return value->first;
}

double setting_as_real(const Meta *value, double otherwise) {
    value = only_item(value);
    return value && value->kind == META_NUMBER ? strtod(value->text, NULL) : otherwise;
}

int64_t setting_as_int(const Meta *value, int64_t otherwise) {
    double real = setting_as_real(value, NAN);
    return fabs(real) <= 0x1p53 && real == floor(real) ? (int64_t)real : otherwise;
}

bool setting_as_bool(const Meta *value, bool otherwise) {
    if (value && value->kind == META_BOOL)
        return text_equal(value->text, "true");
    return value && value->kind == META_NUMBER ? setting_as_real(value, 0) != 0 : otherwise;
}

int64_t setting_int(const Settings *settings, Setting setting, int64_t otherwise) {
    return setting_as_int(settings->values[setting], otherwise);
}

double setting_real(const Settings *settings, Setting setting, double otherwise) {
    return setting_as_real(settings->values[setting], otherwise);
}

bool setting_bool(const Settings *settings, Setting setting, bool otherwise) {
    return setting_as_bool(settings->values[setting], otherwise);
}

const char *setting_text(const Settings *settings, Setting setting) {
    const Meta *value = settings->values[setting];
    return value && value->kind == META_TEXT ? value->text : NULL;
}

/* T5 has "relu" or "gated-gelu", by which it means the approximation. */
const char *setting_activation(const Settings *settings) {
    const char *name = setting_text(settings, SETTING_ACTIVATION);
    const Meta *mlp = setting_raw(settings, "feed_forward_proj");
    if (name || !mlp || !mlp->text)
        return name;
    return text_equal(mlp->text, "gated-gelu") ? "gelu_new" : text_after_last(mlp->text, '-');
}

const Meta *setting_at(const Settings *settings, Setting setting, int layer) {
    const Meta *entry = settings->own_entries ? settings->own_entries[layer] : NULL;
    const Meta *own = entry ? find_any(entry, NULL, keys_of(settings, setting), "") : NULL;
    if (own)
        return unless_null(own);
    const Meta *value = settings->values[setting];
    if (!value || value->kind != META_LIST)
        return value;
    const Meta *item = value->first;
    for (int i = 0; item && i < layer; i++)
        item = item->next;
    return unless_null(item);
}

int64_t setting_int_at(const Settings *settings, Setting setting, int layer, int64_t otherwise) {
    return setting_as_int(setting_at(settings, setting, layer), otherwise);
}

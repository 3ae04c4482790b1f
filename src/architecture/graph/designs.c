#include "architecture/graph/designs.h"

#include "architecture/words.h"

#include <strings.h>

#define LLAMA .is_rms = true, .is_gated = true
#define GEMMA                                                                      \
    LLAMA, .norms = NORMS_AROUND, .norms_add_one = true, .scales_embedding = true, \
           .optional_biases = BIAS_QKV | BIAS_OUTPUT
#define BERT                                                                                   \
    .is_encoder = true, .norms = NORMS_ON_SUM, .has_embedding_norm = true, .biases = BIAS_ALL, \
    .lacks_final_norm = true
#define VIT                                                                         \
    .assembly = ASSEMBLY_IMAGE, .is_encoder = true, .positions = POSITIONS_LEARNED, \
    .biases = BIAS_ALL
#define T5                                                                      \
    .assembly = ASSEMBLY_PAIR, .is_rms = true, .positions = POSITIONS_RELATIVE, \
    .is_unscaled = true, .pooling = POOLING_END

static const Design designs[] = {
    {"llama", "Llama", LLAMA, .optional_biases = BIAS_ALL},
    {"mistral", "Mistral", LLAMA},
    {"qwen2", "Qwen2", LLAMA, .biases = BIAS_QKV},
    {"qwen3", "Qwen3", LLAMA, .qk_norm = QK_NORM_BY_HEAD,
     .optional_biases = BIAS_QKV | BIAS_OUTPUT},
    {"gemma2", "Gemma2", GEMMA},
    {"gemma3_text", "Gemma3 Gemma3Text", GEMMA, .qk_norm = QK_NORM_BY_HEAD,
     .has_local_rotation = true, .halves_window = true},
    {"phi3", "Phi3", LLAMA, .may_rotate_part = true, .yarn_means_longrope = true},
    {"olmo2", "Olmo2", LLAMA, .norms = NORMS_ON_OUTPUT, .qk_norm = QK_NORM_WHOLE,
     .optional_biases = BIAS_QKV | BIAS_OUTPUT},
    {"gpt2", "GPT2", .positions = POSITIONS_LEARNED, .is_transposed = true, .biases = BIAS_ALL},
    {"gpt_neox", "GPTNeoX", .may_be_parallel = true, .may_rotate_part = true, .fuses_by_head = true,
     .biases = BIAS_ALL, .optional_biases = BIAS_QKV | BIAS_OUTPUT},
    {"mixtral", "Mixtral", LLAMA, .routing = ROUTING_SOFTMAX, .always_normalizes = true},
    {"qwen3_moe", "Qwen3Moe", LLAMA, .qk_norm = QK_NORM_BY_HEAD, .routing = ROUTING_SOFTMAX,
     .optional_biases = BIAS_QKV | BIAS_OUTPUT},
    {"deepseek_v3", "DeepseekV3", LLAMA, .is_latent = true, .latent_epsilon = 1e-6,
     .rotates_neighbours = true, .routing = ROUTING_GROUPED,
     .optional_biases = BIAS_QKV | BIAS_OUTPUT},
    {"gpt_oss", "GptOss", LLAMA, .has_sinks = true, .needs_rope_type = true,
     .routing = ROUTING_SOFTMAX, .always_normalizes = true, .router_has_bias = true,
     .clamps_experts = true, .biases = BIAS_ALL, .optional_biases = BIAS_QKV | BIAS_OUTPUT},

    {"bert", "Bert", BERT, .positions = POSITIONS_LEARNED, .has_types = true,
     .pooling = POOLING_POOLER},
    {"roberta xlm-roberta camembert", "Roberta XLMRoberta Camembert", BERT,
     .positions = POSITIONS_PAST_PADDING, .has_types = true, .pooling = POOLING_FIRST,
     .head_activation = "gelu"},
    {"distilbert", "DistilBert", BERT, .positions = POSITIONS_LEARNED, .pooling = POOLING_FIRST,
     .classifier_activation = "relu"},

    {"vit", "ViT", VIT, .has_class_token = true, .optional_biases = BIAS_QKV,
     .pooling = POOLING_FIRST},
    {"clip_vision_model", "CLIPVision", VIT, .has_class_token = true, .has_embedding_norm = true,
     .lacks_final_norm = true, .pooling = POOLING_CLIP},
    {"siglip_vision_model", "", VIT},
    {"clip_text_model", "CLIPText", .positions = POSITIONS_LEARNED, .biases = BIAS_ALL,
     .pooling = POOLING_CLIP},
    {"clip", "CLIP", .assembly = ASSEMBLY_CONTRAST},

    {"t5", "T5", T5, .may_scale_output = true},
    {"mt5", "MT5", T5},
    {"bart", "Bart", ASSEMBLY_PAIR, .norms = NORMS_ON_SUM, .has_embedding_norm = true,
     .lacks_final_norm = true, .positions = POSITIONS_LEARNED, .position_offset = 2,
     .may_scale_embedding = true, .biases = BIAS_ALL, .pooling = POOLING_END},
    {"whisper", "Whisper", ASSEMBLY_PAIR, .positions = POSITIONS_LEARNED, .biases = BIAS_ALL,
     .keys_lack_bias = true},

    {"llava", "Llava", .assembly = ASSEMBLY_VISION_TEXT},
    {"gemma3", "Gemma3", ASSEMBLY_VISION_TEXT, .pools_patches = true},
};

const Design *design_find(const char *family) {
    for (int i = 0; i < COUNT_OF(designs); i++)
        if (words_listed(designs[i].families, family))
            return &designs[i];
    return NULL;
}

static const struct {
    const char *endings;
    Task task;
} tasks[] = {
    {"Model", TASK_BASE},
    {"EncoderModel", TASK_ENCODER_ONLY},
    {"ModelWithProjection", TASK_PROJECTION},
    {"ForCausalLM LMHeadModel WithLMHeadModel ForMaskedLM ForConditionalGeneration", TASK_LANGUAGE},
    {"ForPreTraining", TASK_PRETRAINING},
    {"ForSequenceClassification ForImageClassification", TASK_SEQUENCE},
    {"ForTokenClassification", TASK_TOKEN},
    {"ForQuestionAnswering", TASK_ANSWER},
};

Task design_task(const Design *design, const char *class_name) {
    if (!class_name)
        return TASK_UNSTATED;
    const char *stems = design->classes;
    size_t length;
    for (const char *stem; (stem = words_next(&stems, &length));) {
        if (strncasecmp(class_name, stem, length) != 0) /* it was LLaMA at first */
            continue;
        const char *ending = class_name + length;
        for (int i = 0; i < COUNT_OF(tasks); i++)
            if (words_listed(tasks[i].endings, ending))
                return tasks[i].task;
    }
    return TASK_UNKNOWN;
}

/* Settings of relatives and older versions, the values that change nothing, and the families for
 * which the others are built. */
static const struct {
    const char *key, *harmless, *families;
} foreign_settings[] = {
    {"attn_logit_softcapping", "", "gemma2"},
    {"final_logit_softcapping", "", "gemma2 gemma3_text"},
    {"query_pre_attn_scalar", "", "gemma2 gemma3_text"},
    {"use_bidirectional_attention", "false", "gemma3_text"},
    {"scale_attn_weights", "true", "gpt2"},
    {"scale_attn_by_inverse_layer_idx", "false", "gpt2"},
    {"feed_forward_proj", "", "t5 mt5"},
    {"pooler_act", "tanh", "vit"},
    {"position_embedding_type", "absolute", ""},
    {"add_cross_attention", "false", ""},
    {"scoring_func", "sigmoid", ""},
    {"topk_method", "noaux_tc", ""},
    {"rope_interleaved", "false", ""},
    {"rope_traditional", "false", ""},
    {"normalize_before", "false", ""},
    {"normalize_embedding", "true", ""},
    {"add_final_layer_norm", "false", ""},
    {"static_position_embeddings", "false", ""},
    {"clip_qkv", "", ""},
    {"llama_4_scaling", "", ""},
    {"per_layer_config", "", ""},
    {"rope_scaling.mrope_section", "", ""},
    {"rope_parameters.mrope_section", "", ""},
    {"quantization_config.transform_config", "", ""},
};

static bool is_set(const Settings *settings, const char *key, const char *harmless) {
    const Meta *value = setting_raw(settings, key);
    if (!value)
        return false;
    if (value->kind == META_GROUP || value->kind == META_LIST)
        return value->count > 0;
    return !text_equal(value->text, harmless);
}

const char *design_unsupported(const Settings *settings) {
    const char *family = settings->family;
    for (int i = 0; i < COUNT_OF(foreign_settings); i++)
        if (!words_listed(foreign_settings[i].families, family) &&
            is_set(settings, foreign_settings[i].key, foreign_settings[i].harmless))
            return foreign_settings[i].key;
    return NULL;
}

static bool flag(const Settings *settings, const char *key, bool otherwise) {
    return setting_as_bool(setting_raw(settings, key), otherwise);
}

static void tune_biases(Design *design, const Settings *settings) {
    static const struct {
        const char *key;
        unsigned biases;
    } switches[] = {
        {"attention_bias", BIAS_QKV | BIAS_OUTPUT}, {"qkv_bias", BIAS_QKV}, {"mlp_bias", BIAS_MLP}};
    for (int i = 0; i < COUNT_OF(switches); i++) {
        unsigned biases = switches[i].biases & design->optional_biases;
        const Meta *value = setting_raw(settings, switches[i].key);
        if (value && setting_as_bool(value, false))
            design->biases |= biases;
        else if (value)
            design->biases &= ~biases;
    }
}

Design design_tuned(const Design *row, const Settings *settings) {
    Design design = *row;
    tune_biases(&design, settings);
    design.may_be_parallel &= flag(settings, "use_parallel_residual", true);
    design.scales_embedding |= row->may_scale_embedding && flag(settings, "scale_embedding", false);
    design.is_unscaled |= !flag(settings, "scale_attn_weights", true);
    design.halves_window &= setting_bool(settings, SETTING_IS_BIDIRECTIONAL, false);
    if (row->is_latent)
        design.rotates_neighbours = flag(settings, "rope_interleave", true);
    if (row->is_encoder && row->has_types)
        design.is_encoder = !setting_bool(settings, SETTING_IS_CAUSAL, false);
    else if (!row->is_encoder)
        design.is_encoder = design.halves_window || !flag(settings, "is_causal", true);
    const Meta *mlp = setting_raw(settings, "feed_forward_proj");
    if (mlp && mlp->text && text_starts(mlp->text, "gated-"))
        design.is_gated = true;
    return design;
}

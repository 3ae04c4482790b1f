/* The scale of each patch, from PEFT's config, diffusers' copy of it, GGUF's keys or a tensor. */
#include "source/adapter/patches.h"

#include <math.h>

enum { MOST_COMPONENTS = 16 };

/* Those that are followed, that the tensors show, or that matter to training only. Any other must
 * be off. */
static const char *const known_settings[] = {"alpha_pattern",
                                             "auto_mapping",
                                             "base_model_name_or_path",
                                             "bias",
                                             "ensure_weight_tying",
                                             "eva_config",
                                             "exclude_modules",
                                             "fan_in_fan_out",
                                             "inference_mode",
                                             "layers_pattern",
                                             "layers_to_transform",
                                             "lora_alpha",
                                             "lora_bias",
                                             "lora_dropout",
                                             "megatron_core",
                                             "modules_to_save",
                                             "peft_type",
                                             "peft_version",
                                             "r",
                                             "qalora_group_size",
                                             "rank_pattern",
                                             "revision",
                                             "runtime_config",
                                             "target_modules",
                                             "task_type",
                                             "use_dora",
                                             "use_rslora",
                                             "unsloth_fixed",
                                             "corda_config",
                                             "loftq_config",
                                             "merge_weights",
                                             "init_lora_weights",
                                             NULL};

/* The others, such as PiSSA, change the base before they add to it. */
static const char *const plain_starts[] = {"true", "false", "gaussian", "eva", "orthogonal", NULL};

static bool is_on(const Meta *setting) {
    if (!setting || setting->kind == META_NULL)
        return false;
    if (setting->kind == META_GROUP || setting->kind == META_LIST)
        return setting->count;
    return !text_equal(setting->text, "false");
}

static double number_in(const Meta *group, const char *key) {
    const Meta *setting = meta_find(group, key);
    return setting && setting->kind == META_NUMBER ? strtod(setting->text, NULL) : NAN;
}

static bool check_settings(const Meta *config, Error *error) {
    for (const Meta *setting = config->first; setting; setting = setting->next)
        if (setting->key && is_on(setting) && text_index(setting->key, known_settings) == NONE)
            return fail(error, "its setting %s is not supported, and may change the result",
                        setting->key);
    const char *start = meta_text(config, "init_lora_weights");
    if (start && text_index(start, plain_starts) == NONE)
        return fail(error,
                    "its init_lora_weights is %s, which is not supported and may change the base "
                    "too; have PEFT save it as a plain LoRA",
                    start);
    return true;
}

typedef struct {
    const Meta *config;
    Patterns ranks, alphas;
} Settings;

static bool scale_patch(const Settings *settings, Patch *patch, const char *name, Error *error) {
    const Meta *config = settings->config;
    double rank = patterns_value(&settings->ranks, name, number_in(config, "r"));
    patch->alpha = patterns_value(&settings->alphas, name, number_in(config, "lora_alpha"));
    if (!isfinite(patch->alpha) || !isfinite(rank))
        return fail(error, "its config lacks r or lora_alpha");
    if (rank != (double)patch->rank)
        return fail(error, "'%s' has rank %lld, and its config says %g", patch->module,
                    (long long)patch->rank, rank);
    bool is_dora = is_on(meta_find(config, "use_dora"));
    if (is_dora != (patch->shares[SHARE_LENGTHS] != NULL))
        return fail(error, "use_dora is %s, but '%s' has %s magnitudes", is_dora ? "on" : "off",
                    patch->module, is_dora ? "no" : "its");
    if (patch->shares[SHARE_ALPHA])
        return fail(error, "'%s' has an alpha of its own, besides its config's", patch->module);
    patch->is_stabilized = is_on(meta_find(config, "use_rslora"));
    patch->may_be_transposed = is_on(meta_find(config, "fan_in_fan_out"));
    patch->scale = patch->alpha / (patch->is_stabilized ? sqrt(rank) : rank);
    return true;
}

/* For the patches whose names start with `prefix`. */
static bool follow_config(Adapter *adapter, const Meta *config, const char *prefix, Error *error) {
    Settings settings = {.config = config};
    Arena *arena = adapter->arena;
    bool ok = check_settings(config, error) &&
              patterns_read(&settings.ranks, meta_find(config, "rank_pattern"), arena, error) &&
              patterns_read(&settings.alphas, meta_find(config, "alpha_pattern"), arena, error);
    for (int i = 0; ok && i < adapter->patches.count; i++) {
        Patch *patch = &adapter->patches.items[i];
        if (text_starts(patch->module, prefix))
            ok = scale_patch(&settings, patch, patch->module + strlen(prefix), error);
    }
    patterns_release(&settings.ranks);
    patterns_release(&settings.alphas);
    return ok;
}

/* diffusers keeps the configs of all components in one object, under keys such as "unet.r". */
static bool follow_components(Adapter *adapter, const cJSON *json, Error *error) {
    Arena *arena = adapter->arena;
    Meta configs = {0};
    for (const cJSON *item = json->child; item && configs.count <= MOST_COMPONENTS;
         item = item->next) {
        const char *key = text_after_last(item->string, '.');
        const char *prefix = arena_substring(arena, item->string, key - item->string);
        meta_add_json(arena, meta_group(arena, &configs, prefix), key, item);
    }
    if (configs.count > MOST_COMPONENTS)
        return fail(error, "its lora_adapter_metadata has over %d parts", MOST_COMPONENTS);
    for (const Meta *config = configs.first; config; config = config->next)
        if (!follow_config(adapter, config, config->key, error))
            return false;
    return true;
}

static bool follow_header(Adapter *adapter, const char *text, Error *error) {
    Bytes *bytes =
        bytes_in_memory(adapter->arena, "lora_adapter_metadata", text, (int64_t)strlen(text));
    const cJSON *json = json_read(adapter->arena, bytes, 0, bytes->size, error);
    if (!json)
        return false;
    if (!cJSON_IsObject(json))
        return fail(error, "its lora_adapter_metadata is not a JSON object");
    return follow_components(adapter, json, error);
}

/* Without an alpha, kohya, diffusers and llama.cpp all take it to be the rank. */
static void scale_plainly(Patch *patch, double alpha) {
    patch->alpha = patch->shares[SHARE_ALPHA] ? NAN : alpha;
    patch->scale = 1;
    if (patch->shares[SHARE_ALPHA])
        patch->scale = 1 / (double)patch->rank;
    else if (!isnan(alpha))
        patch->scale = alpha / (double)patch->rank;
}

bool adapter_read_settings(Adapter *adapter, Error *error) {
    if (adapter->config)
        return follow_config(adapter, adapter->config, "", error);
    if (meta_find(adapter->gguf, "adapter.alora.invocation_tokens"))
        return fail(error, "it is an activated LoRA, which acts on some tokens only");
    double alpha = number_in(adapter->gguf, "adapter.lora.alpha");
    for (int i = 0; i < adapter->patches.count; i++)
        scale_plainly(&adapter->patches.items[i], alpha == 0 ? NAN : alpha);
    const Meta *header = meta_find(model_whole(adapter->model)->metadata, "safetensors");
    const char *configs = meta_text(header, "lora_adapter_metadata");
    if (configs && !follow_header(adapter, configs, error))
        return false;
    for (int i = 0; i < adapter->patches.count; i++) {
        const Patch *patch = &adapter->patches.items[i];
        adapter->lacks_alpha |= isnan(patch->alpha) && !patch->shares[SHARE_ALPHA];
    }
    if (adapter->lacks_alpha && adapter->has_peft_names)
        return fail(error, "its scale is not known; name the folder that has it and its "
                           "adapter_config.json");
    return true;
}

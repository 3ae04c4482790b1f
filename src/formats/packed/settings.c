/* Finds what the configs of a model's parts say about quantization. */
#include "formats/packed/pairing.h"

static const Meta *first_of(const Meta *group, const char *const *keys) {
    for (; *keys; keys++) {
        const Meta *found = meta_find(group, *keys);
        if (found && found->kind != META_NULL)
            return found;
    }
    return NULL;
}

static const char *first_text(const Meta *group, const char *const *keys) {
    const Meta *found = first_of(group, keys);
    return found && found->kind == META_TEXT ? found->text : NULL;
}

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void read_sizes(Settings *settings, const Meta *quantization) {
    /* compressed-tensors has groups of settings. The first is a hint, used where it fits. */
    const Meta *groups = meta_find(quantization, "config_groups");
    const Meta *sizes = groups ? meta_find(groups->first, "weights") : quantization;
    settings->group_size = meta_int(sizes, "group_size", meta_int(sizes, "q_group_size", 0));
    const Meta *block = first_of(sizes, KEYS("weight_block_size", "block_structure"));
    const Meta *size = block ? block->first : NULL;
    for (int axis = 0; axis < 2 && size && size->kind == META_NUMBER; axis++, size = size->next)
        text_to_int(size->text, &settings->block[axis]);
}

/* Settings in a file of their own, or NULL. */
static const Meta *side_settings(const ModelPart *part) {
    return first_of(part->metadata, KEYS("quantize_config", "quant_config"));
}

static const Settings *read_settings(const ModelPart *part, Arena *arena) {
    const Meta *config = part->config;
    const Meta *text = meta_find(config, "text_config");
    const char *const *names = KEYS("quantization_config", "compression_config", "quantization");
    const Meta *found[] = {first_of(config, names), first_of(text, names), side_settings(part)};
    const Meta *quantization = NULL;
    for (int i = 0; i < COUNT_OF(found) && !quantization; i++)
        quantization = found[i];
    Settings *settings = arena_new(arena, Settings);
    settings->present = quantization;
    settings->method = first_text(quantization, KEYS("quant_method"));
    for (int i = 0; i < COUNT_OF(found) && !settings->layout; i++)
        settings->layout =
            first_text(found[i], KEYS("checkpoint_format", "packing_format", "version", "format"));
    read_sizes(settings, quantization);
    const Meta *holders[] = {config, text, quantization};
    for (int i = 0; i < COUNT_OF(holders); i++)
        if (text_equal(meta_text(holders[i], "expert_dtype"), "fp4"))
            settings->fp4_experts = true;
    const Meta *writer = meta_find(meta_find(quantization, "meta"), "quantizer");
    if (writer && writer->kind == META_LIST)
        writer = writer->first;
    settings->by_gptqmodel = writer && writer->text && text_starts(writer->text, "gptqmodel");
    return settings;
}

const Settings **packed_settings(const Model *model, Arena *arena) {
    const Settings **settings = arena_array(arena, const Settings *, model_module_count(model));
    settings[ROOT_MODULE] = read_settings(model_whole(model), arena);
    for (int i = 1; i < model->parts.count; i++) {
        const ModelPart *part = model->parts.items[i];
        int module = model_find_module(model, part->prefix);
        if (module != NONE && (part->config || side_settings(part)))
            settings[module] = read_settings(part, arena);
    }
    for (int i = ROOT_MODULE + 1; i < model_module_count(model); i++)
        if (!settings[i])
            settings[i] = settings[model_module(model, i)->parent];
    return settings;
}

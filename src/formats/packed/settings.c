/* Finds what the configs in a model's metadata say about quantization. */
#include "formats/packed/pairing.h"

enum { DEEPEST_PART = 3 };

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

static const Settings *read_settings(const Meta *part, Arena *arena) {
    const Meta *config = meta_find(part, "config"), *text = meta_find(config, "text_config");
    const char *const *names = KEYS("quantization_config", "compression_config", "quantization");
    const Meta *found[] = {first_of(config, names), first_of(text, names),
                           first_of(part, KEYS("quantize_config", "quant_config"))};
    const Meta *quantization = found[0] ? found[0] : found[1] ? found[1] : found[2];
    Settings *settings = arena_new(arena, Settings);
    settings->present = quantization;
    settings->method = first_text(quantization, KEYS("quant_method"));
    for (int i = 0; i < COUNT_OF(found) && !settings->layout; i++)
        settings->layout =
            first_text(found[i], KEYS("checkpoint_format", "packing_format", "version", "format"));
    read_sizes(settings, quantization);
    const Meta *holders[] = {config, text, quantization};
    for (int i = 0; i < COUNT_OF(holders); i++)
        settings->fp4_experts |= text_equal(meta_text(holders[i], "expert_dtype"), "fp4");
    const Meta *writer = meta_find(meta_find(quantization, "meta"), "quantizer");
    if (writer && writer->kind == META_LIST)
        writer = writer->first;
    settings->by_gptqmodel = writer && writer->text && text_starts(writer->text, "gptqmodel");
    return settings;
}

/* The metadata of a part of a pipeline is a group with the name of its module. */
static void read_part(const Model *model, const Meta *part, int module, int depth,
                      const Settings **settings, Arena *arena) {
    if (module == NONE)
        return;
    if (!depth || first_of(part, KEYS("config", "quantize_config", "quant_config")))
        settings[module] = read_settings(part, arena);
    for (const Meta *inner = part->first; inner && depth < DEEPEST_PART; inner = inner->next)
        if (inner->kind == META_GROUP && inner->key && *inner->key)
            read_part(model, inner, model_find_below(model, module, inner->key), depth + 1,
                      settings, arena);
}

const Settings **packed_settings(const Model *model, Arena *arena) {
    const Settings **settings = arena_array(arena, const Settings *, model_module_count(model));
    read_part(model, &model->metadata, ROOT_MODULE, 0, settings, arena);
    for (int i = ROOT_MODULE + 1; i < model_module_count(model); i++)
        if (!settings[i])
            settings[i] = settings[model_module(model, i)->parent];
    return settings;
}

#include "architecture/classes.h"

#include <ctype.h>

/* Which modules the parts of a composite config describe. */
static const struct {
    const char *section, *module;
} sections[] = {
    {"vision_config", "vision_tower"},
    {"vision_config", "vision_model"},
    {"vision_config", "visual"},
    {"audio_config", "audio_tower"},
    {"text_config", "language_model"},
    {"text_config", "text_model"},
    {"encoder", "encoder"},
    {"decoder", "decoder"},
};

static const char *recorded_class(const cJSON *config) {
    const cJSON *first = cJSON_GetArrayItem(json_get(config, "architectures"), 0);
    return cJSON_IsString(first) ? first->valuestring : json_string(config, "_class_name");
}

/* "clip_vision_model" is CLIPVisionModel, and "llama" with a head is LlamaForCausalLM. */
static void add_likely_class(Text *name, const char *model_type, bool has_head) {
    static const char *const acronyms[] = {"clip", "vl", "gpt2", "opt", "t5", NULL};
    char *words = mem_string(model_type);
    for (char *rest = words; rest;) {
        char *word = strsep(&rest, "_-");
        bool acronym = text_index(word, acronyms) != NONE;
        for (char *at = word; *at && (acronym || at == word); at++)
            *at = (char)toupper((unsigned char)*at);
        text_add(name, word);
    }
    free(words);
    if (!text_ends(text_string(name), "Model") && !text_ends(text_string(name), "Encoder"))
        text_add(name, has_head ? "ForCausalLM" : "Model");
}

static void name_module(Model *model, int index, const cJSON *config) {
    if (index == NONE || model_module(model, index)->type)
        return;
    Module *module = model_edit_module(model, index);
    const char *recorded = recorded_class(config);
    const char *model_type = json_string(config, "model_type");
    if (recorded) {
        module->type = arena_string(&model->arena, recorded);
    } else if (model_type) {
        Text name = {0};
        add_likely_class(&name, model_type, model_find_below(model, index, "lm_head") != NONE);
        module->type = arena_string(&model->arena, text_string(&name));
        module->type_guessed = true;
        text_free(&name);
    }
}

static void name_sections(Model *model, int parent, const cJSON *config) {
    for (int i = 0; i < COUNT_OF(sections); i++)
        name_module(model, model_find_below(model, parent, sections[i].module),
                    json_get(config, sections[i].section));
}

void classes_from_config(Model *model, const ModelPart *part, const cJSON *config) {
    int root = model_find_module(model, part->prefix);
    if (root == NONE)
        return;
    name_module(model, root, config);
    name_sections(model, root, config);
    int inner = model_find_below(model, root, "model");
    if (inner != NONE)
        name_sections(model, inner, config);
}

/* Class names from a Hugging Face config. */
#include "source/opening.h"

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
    for (char *rest = words, *word; (word = strsep(&rest, "_-"));) {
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
    const char *recorded = recorded_class(config), *model_type = json_string(config, "model_type");
    if (index == NONE || model_module(model, index)->type || (!recorded && !model_type))
        return;
    Text name = {0};
    if (recorded)
        text_add(&name, recorded);
    else
        add_likely_class(&name, model_type, model_find_below(model, index, "lm_head") != NONE);
    model_edit_module(model, index)->type = arena_string(&model->arena, text_string(&name));
    model_edit_module(model, index)->type_guessed = !recorded;
    text_free(&name);
}

static void name_modules(const Opening *opening, const cJSON *config) {
    Model *model = opening->model;
    int root = model_find_module(model, opening->part->prefix);
    if (root == NONE)
        return;
    name_module(model, root, config);
    int parents[] = {root, model_find_below(model, root, "model")};
    for (int p = 0; p < COUNT_OF(parents) && parents[p] != NONE; p++)
        for (int i = 0; i < COUNT_OF(sections); i++)
            name_module(model, model_find_below(model, parents[p], sections[i].module),
                        json_get(config, sections[i].section));
}

void read_config(const Opening *opening, const char *folder) {
    static const char *const stems[] = {"config", "model_index", "adapter_config",
                                        "quantize_config", "quant_config"};
    Model *model = opening->model;
    for (int i = 0; i < COUNT_OF(stems); i++) {
        Arena scratch = {0};
        Error error;
        const char *path = path_join(&scratch, folder, arena_printf(&scratch, "%s.json", stems[i]));
        if (path_exists(path)) {
            Bytes *bytes = file_open(model->pool, path, &error);
            const cJSON *json = bytes ? json_read(&scratch, bytes, 0, bytes->size, &error) : NULL;
            if (json) {
                if (!meta_find(opening->part->metadata,
                               stems[i])) /* as an only subfolder's may be */
                    meta_add_json(&model->arena, opening->part->metadata, stems[i], json);
                name_modules(opening, json);
            } else {
                model_add_note(model, "%s; it is ignored", error.text);
            }
        }
        arena_free(&scratch);
    }
}

#include "architecture/modalities.h"

#include <fnmatch.h>

enum { DEEPEST_PART = 6 };

/* Paths are globs with / for the dots, so that * is one name. Each may also follow a prefix such
 * as "model/". The first row that fits wins. */
static const struct {
    const char *path;
    PartRole role;
    const char *modality; /* NULL: the name that the first * stands for */
    const char *needs;    /* a module that must be beside it */
} rules[] = {
    {"modality_submodules/*/encoders/*", PART_ENCODER, NULL, NULL},
    {"modality_submodules/*/decoders/*", PART_DECODER, NULL, NULL},
    {"modality_submodules/*/input_projections/*", PART_INPUT_PROJECTION, NULL, NULL},
    {"modality_submodules/*/output_projections/*", PART_OUTPUT_PROJECTION, NULL, NULL},
    {"vision_tower", PART_ENCODER, "images", NULL},
    {"vision_model", PART_ENCODER, "images", NULL},
    {"visual", PART_ENCODER, "images", NULL},
    {"visual/merger", PART_INPUT_PROJECTION, "images", NULL},
    {"audio_tower", PART_ENCODER, "audio", NULL},
    {"multi_modal_projector", PART_INPUT_PROJECTION, "images", "vision_tower"},
    {"multi_modal_projector", PART_INPUT_PROJECTION, "audio", "audio_tower"},
    {"multi_modal_projector", PART_INPUT_PROJECTION, "images", NULL},
    {"mm_projector", PART_INPUT_PROJECTION, "images", NULL},
    {"visual_projection", PART_INPUT_PROJECTION, "images", NULL},
    {"connector", PART_INPUT_PROJECTION, "images", "vision_model"},
    {"encoder", PART_ENCODER, "audio", "encoder.conv1"},
    {"decoder", PART_LANGUAGE_MODEL, "", "encoder.conv1"},
    {"v", PART_ENCODER, "images", "v.blk"},
    {"a", PART_ENCODER, "audio", "a.blk"},
    {"mm/a", PART_INPUT_PROJECTION, "audio", NULL},
    {"mm", PART_INPUT_PROJECTION, "images", "v"},
    {"mm", PART_INPUT_PROJECTION, "audio", "a"},
    {"language_model", PART_LANGUAGE_MODEL, "", NULL},
    {"text_model", PART_LANGUAGE_MODEL, "", NULL},
    {"lm_head", PART_LANGUAGE_MODEL, "", NULL},
    {"proj_out", PART_LANGUAGE_MODEL, "", "model.encoder.conv1"},
    {"model", PART_LANGUAGE_MODEL, "", "model.embed_tokens"},
    {"transformer", PART_LANGUAGE_MODEL, "", "transformer.wte"},
};

static const char *const prefixes[] = {"model",      "module",  "_orig_mod",
                                       "base_model", "thinker", NULL};

/* Compares a rule's path with the module's, from their ends. */
static bool fits(const Model *model, int rule, int module, const char **modality) {
    int parent = model_module(model, module)->parent;
    char path[64], *slash;
    snprintf(path, sizeof path, "%s", rules[rule].path);
    *modality = rules[rule].modality;
    do {
        slash = strrchr(path, '/');
        const char *name = slash ? slash + 1 : path;
        if (module == ROOT_MODULE || fnmatch(name, model_module(model, module)->label, 0) != 0)
            return false;
        if (!rules[rule].modality && text_equal(name, "*"))
            *modality = model_module(model, module)->label;
        module = model_module(model, module)->parent;
        *(slash ? slash : path) = '\0';
    } while (slash);
    while (module != ROOT_MODULE &&
           text_index(model_module(model, module)->label, prefixes) != NONE)
        module = model_module(model, module)->parent;
    return module == ROOT_MODULE &&
           (!rules[rule].needs || model_find_below(model, parent, rules[rule].needs) != NONE);
}

static Part match(const Model *model, int module) {
    Part part = {PART_OTHER, NULL, module, NONE, model_module(model, module)->totals->elements};
    const char *modality;
    for (int rule = 0; rule < COUNT_OF(rules) && part.role == PART_OTHER; rule++)
        if (fits(model, rule, module, &modality)) {
            part.role = rules[rule].role;
            part.modality = part.role == PART_LANGUAGE_MODEL ? NULL : modality;
        }
    return part;
}

/* Returns the elements that went to parts. Where a part is found, the rest of its parent is
 * listed piece by piece; a module without any is one Other, unless it lies `inside` a part. */
static int64_t collect(const Model *model, int index, bool inside, Parts *parts) {
    const Module *module = model_module(model, index);
    if (!module->totals->tensors || module->depth > DEEPEST_PART)
        return 0;
    Part part = match(model, index);
    bool matched = part.role != PART_OTHER, any = false;
    int first = parts->count;
    int64_t claimed = 0;
    if (matched)
        vec_push(parts, part);
    for (int i = 0; i < module->child_count; i++)
        claimed += collect(model, module->children[i], inside || matched, parts);
    if (matched) {
        parts->items[first].elements -= claimed;
        return part.elements;
    }
    for (int i = first; i < parts->count; i++)
        any |= parts->items[i].role != PART_OTHER;
    if (!inside && !any && index != ROOT_MODULE) {
        parts->count = first;
        vec_push(parts, part);
        return 0;
    }
    for (int at = module->first; !inside && at < module->own; at++) {
        Totals own = {0};
        totals_add_tensor(&own, model_tensor(model, model->order[at]));
        if (own.tensors)
            vec_push(parts, {PART_OTHER, NULL, NONE, model->order[at], own.elements});
    }
    return claimed;
}

void modalities_find(const Model *model, Parts *parts) {
    collect(model, ROOT_MODULE, false, parts);
}

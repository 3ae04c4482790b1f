#include "architecture/names/modalities.h"

#include "architecture/names/roles.h"
#include "architecture/names/signs.h"
#include "architecture/wrappers.h"

#include <fnmatch.h>

enum { DEEPEST_SECTION = 6, DEEPEST_JUNCTION = 2 };

/* Paths are globs with / for the dots, so that * is one name. Each may also follow a prefix such
 * as "model/". The first row that fits wins. */
static const struct {
    const char *path;
    SectionRole role;
    const char *modality; /* NULL: the name that the first * stands for */
    const char *needs;    /* a module that must be beside it */
} rules[] = {
    {"modality_submodules/*/encoders/*", SECTION_ENCODER, NULL, NULL},
    {"modality_submodules/*/decoders/*", SECTION_DECODER, NULL, NULL},
    {"modality_submodules/*/input_projections/*", SECTION_INPUT_PROJECTION, NULL, NULL},
    {"modality_submodules/*/output_projections/*", SECTION_OUTPUT_PROJECTION, NULL, NULL},
    {"vision_tower", SECTION_ENCODER, "images", NULL},
    {"vision_model", SECTION_ENCODER, "images", NULL},
    {"visual", SECTION_ENCODER, "images", NULL},
    {"visual/merger", SECTION_INPUT_PROJECTION, "images", NULL},
    {"audio_tower", SECTION_ENCODER, "audio", NULL},
    {"multi_modal_projector", SECTION_INPUT_PROJECTION, "images", "vision_tower"},
    {"multi_modal_projector", SECTION_INPUT_PROJECTION, "audio", "audio_tower"},
    {"multi_modal_projector", SECTION_INPUT_PROJECTION, "images", NULL},
    {"mm_projector", SECTION_INPUT_PROJECTION, "images", NULL},
    {"visual_projection", SECTION_OUTPUT_PROJECTION, "images", "text_projection"},
    {"visual_projection", SECTION_INPUT_PROJECTION, "images", NULL},
    {"text_projection", SECTION_OUTPUT_PROJECTION, "text", NULL},
    {"connector", SECTION_INPUT_PROJECTION, "images", "vision_model"},
    {"encoder", SECTION_ENCODER, "audio", "encoder.conv1"},
    {"decoder", SECTION_LANGUAGE_MODEL, "", "encoder.conv1"},
    {"v", SECTION_ENCODER, "images", "v.blk"},
    {"a", SECTION_ENCODER, "audio", "a.blk"},
    {"mm/a", SECTION_INPUT_PROJECTION, "audio", NULL},
    {"mm", SECTION_INPUT_PROJECTION, "images", "v"},
    {"mm", SECTION_INPUT_PROJECTION, "audio", "a"},
    {"git/embeddings", SECTION_LANGUAGE_MODEL, "", NULL},
    {"git/image_encoder", SECTION_ENCODER, "images", NULL},
    {"git/visual_projection", SECTION_INPUT_PROJECTION, "images", NULL},
    {"git/encoder", SECTION_LANGUAGE_MODEL, "", NULL},
    {"language_model", SECTION_LANGUAGE_MODEL, "", NULL},
    {"text_model", SECTION_ENCODER, "text", "text_projection"},
    {"text_model", SECTION_ENCODER, "text", "text_model.encoder"},
    {"text_model", SECTION_LANGUAGE_MODEL, "", NULL},
};

static bool is_at_top(const Model *model, int module) {
    while (module != ROOT_MODULE && wrapper_holds_model(model_module(model, module)->label))
        module = model_module(model, module)->parent;
    return module == ROOT_MODULE;
}

/* Compares a rule's path with the module's, from their ends. */
static bool fits(const Model *model, int rule, int module, const char **modality) {
    int parent = model_module(model, module)->parent;
    char path[64];
    snprintf(path, sizeof path, "%s", rules[rule].path);
    *modality = rules[rule].modality;
    while (*path) {
        char *slash = strrchr(path, '/');
        const char *name = slash ? slash + 1 : path;
        const Module *own = model_module(model, module);
        if (module == ROOT_MODULE || fnmatch(name, own->label, 0) != 0)
            return false;
        if (!rules[rule].modality && text_equal(name, "*"))
            *modality = own->label;
        module = own->parent;
        path[slash ? slash - path : 0] = '\0';
    }
    if (!is_at_top(model, module))
        return false;
    return !rules[rule].needs || model_find_below(model, parent, rules[rule].needs) != NONE;
}

static Section match(const Model *model, int module) {
    Section section = {SECTION_OTHER, NULL, module, NONE,
                       model_module(model, module)->totals->elements};
    const char *modality;
    for (int rule = 0; rule < COUNT_OF(rules); rule++)
        if (fits(model, rule, module, &modality)) {
            section.role = rules[rule].role;
            section.modality = section.role == SECTION_LANGUAGE_MODEL ? NULL : modality;
            break;
        }
    return section;
}

/* True when something inside the module has a section of its own. */
static bool is_split(const Model *model, int module, const Sections *sections, int first) {
    for (int i = first; i < sections->count; i++) {
        const Section *section = &sections->items[i];
        if (section->role != SECTION_OTHER || section->module == NONE ||
            model_module(model, section->module)->parent != module)
            return true;
    }
    return false;
}

/* True when it holds an encoder and a decoder, or a tower. */
static bool is_junction(const Model *model, const Module *module) {
    Signs signs = 0;
    for (int i = 0; i < module->child_count; i++) {
        const Module *child = model_module(model, module->children[i]);
        Signs own = child->child_count ? signs_of(child->label) : 0;
        if (!(own & (SIGN(ATTENTION) | SIGN(EMBEDDING))))
            signs |= own;
    }
    bool is_pair = (signs & SIGN(ENCODER)) && (signs & SIGN(DECODER));
    bool is_tower = label_modality(module->label) != MODALITY_UNKNOWN;
    if (label_stack_kind(module->label) != STACK_UNNAMED)
        return false;
    return is_pair || (!is_tower && (signs & (SIGN(IMAGE) | SIGN(AUDIO))));
}

/* Returns the elements that went to sections. Where a section is found, the rest of its parent is
 * listed piece by piece; a module without any is one Other, unless it lies `inside` a section. */
static int64_t collect(const Model *model, int index, bool inside, Sections *sections) {
    const Module *module = model_module(model, index);
    if (!module->totals->tensors || module->depth > DEEPEST_SECTION)
        return 0;
    Section section = match(model, index);
    bool matched = section.role != SECTION_OTHER;
    int first = sections->count;
    int64_t claimed = 0;
    if (matched)
        vec_push(sections, section);
    for (int i = 0; i < module->child_count; i++)
        claimed += collect(model, module->children[i], inside || matched, sections);
    if (matched) {
        sections->items[first].elements -= claimed;
        return section.elements;
    }
    if (inside)
        return claimed;
    bool splits = is_split(model, index, sections, first) ||
                  (module->depth <= DEEPEST_JUNCTION && is_junction(model, module));
    if (index != ROOT_MODULE && !splits) {
        sections->count = first;
        vec_push(sections, section);
        return 0;
    }
    for (int at = module->first; at < module->own; at++) {
        Totals own = {0};
        totals_add_tensor(&own, model_tensor(model, model->order[at]));
        if (own.tensors)
            vec_push(sections, {SECTION_OTHER, NULL, NONE, model->order[at], own.elements});
    }
    return claimed;
}

void modalities_find(const Model *model, Sections *sections) {
    collect(model, ROOT_MODULE, false, sections);
    modalities_infer(model, sections);
}

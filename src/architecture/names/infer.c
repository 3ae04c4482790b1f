/* Places the parts of a model that has no named towers: by their stage in the forward pass, and by
 * what the first weights in them read. */
#include "architecture/names/leaves.h"
#include "architecture/names/modalities.h"
#include "architecture/names/stages.h"

static const char *const modality_names[] = {NULL, "text", "images", "audio"};

typedef struct {
    Stage stage;
    Slot slot;
    Modality reads; /* by its label, or by its own input layer */
    bool projects;
    bool has_body;        /* layers or convolutions */
    bool reads_both_ways; /* it has what only encoders of text have */
} Evidence;

/* A convolution reads the input if that has as many channels as a picture, a waveform or a mel
 * spectrogram has. */
static Modality modality_of_kernel(const Tensor *tensor) {
    const Array *form = tensor_form(tensor);
    bool has_channels_last = leaf_is_kernel(tensor);
    int64_t channels = form->shape[has_channels_last ? form->rank - 2 : 1];
    if (form->rank == 3)
        return channels == 1 || channels == 80 || channels == 128 ? MODALITY_AUDIO
                                                                  : MODALITY_UNKNOWN;
    const int64_t *sides = form->shape + (has_channels_last ? 0 : form->rank - 2);
    bool is_square = sides[0] == sides[1];
    return is_square && channels <= 4 ? MODALITY_IMAGE : MODALITY_UNKNOWN;
}

static void weigh_tensor(const Model *model, Role module, const Tensor *tensor,
                         Evidence *evidence) {
    Slot slot = role_of_own_tensor(model, module, tensor).slot;
    const Array *form = tensor_form(tensor);
    bool is_kernel = form->rank >= 3 && label_is_weight(tensor->label) && !slot_is_in_layer(slot);
    Modality reads = MODALITY_UNKNOWN;
    if (slot == SLOT_TOKEN_EMBEDDING)
        reads = MODALITY_TEXT;
    else if (slot == SLOT_PATCH_EMBEDDING || slot == SLOT_CLASS_TOKEN)
        reads = MODALITY_IMAGE;
    else if (is_kernel && !evidence->has_body)
        reads = modality_of_kernel(tensor);
    if (!evidence->reads)
        evidence->reads = reads;
    evidence->has_body |= is_kernel || slot_is_in_layer(slot);
    bool is_grouped_norm = slot == SLOT_EMBEDDING_NORM && module.scope == SCOPE_WEIGHT &&
                           !(signs_of(model_module(model, tensor->module)->label) & ~SIGN(NORM));
    evidence->reads_both_ways |= slot == SLOT_TYPE_EMBEDDING || is_grouped_norm;
}

/* Of like siblings, the first stands for all. */
static void weigh_module(const Model *model, Role role, int index, Evidence *evidence) {
    const Module *module = model_module(model, index);
    for (int at = module->first; at < module->own; at++)
        weigh_tensor(model, role, model_tensor(model, model->order[at]), evidence);
    for (int i = 0; i < module->child_count; i++) {
        int child = module->children[i];
        if (model_module(model, child)->run)
            weigh_module(model, role_of_child(model, role, child), child, evidence);
    }
}

static Evidence evidence_of(const Model *model, const Section *section) {
    Evidence evidence = {0};
    if (section->module == NONE) {
        const Tensor *tensor = model_tensor(model, section->tensor);
        Role role = role_of_tensor(model, tensor);
        weigh_tensor(model, role_of_module(model, tensor->module), tensor, &evidence);
        evidence.slot = role.slot;
        evidence.stage = role.slot ? stage_of(role, 0, true) : STAGE_BODY;
        return evidence;
    }
    const Module *module = model_module(model, section->module);
    Role role = role_of_module(model, section->module);
    evidence.slot = role.slot;
    Signs signs = signs_of(module->label);
    evidence.stage = stage_of(role, signs, !module->child_count);
    evidence.projects = signs & SIGN(PROJECTION);
    if (evidence.stage != STAGE_CONDITION)
        evidence.reads = label_modality(module->label);
    weigh_module(model, role, section->module, &evidence);
    evidence.has_body |= role.scope == SCOPE_LAYERS;
    evidence.reads_both_ways |= evidence.stage == STAGE_ENCODER;
    return evidence;
}

/* How far the walk through the sections has come. */
typedef struct {
    Modality modality;
    bool generates; /* text, one token after another: it is a language model */
    bool decodes;
} Passage;

static SectionRole section_in_language_model(const Evidence *evidence) {
    bool writes_tokens = evidence->slot != SLOT_CLASSIFIER && evidence->slot != SLOT_POOLER;
    if (evidence->stage >= STAGE_POOLER)
        return writes_tokens ? SECTION_LANGUAGE_MODEL : SECTION_HEAD;
    bool is_known = evidence->slot || evidence->reads || evidence->has_body;
    return is_known ? SECTION_LANGUAGE_MODEL : SECTION_OTHER;
}

static SectionRole section_of(const Evidence *evidence, const Passage *passage) {
    if (passage->generates)
        return section_in_language_model(evidence);
    if (!passage->modality || evidence->slot == SLOT_LOGIT_SCALE)
        return SECTION_OTHER;
    switch (evidence->stage) {
    case STAGE_CONDITION:
    case STAGE_EMBEDDING:
    case STAGE_EMBEDDING_NORM:
        return SECTION_EMBEDDING;
    case STAGE_STEM:
        return evidence->slot == SLOT_PATCH_EMBEDDING || evidence->slot == SLOT_CLASS_TOKEN
                   ? SECTION_EMBEDDING
                   : SECTION_ENCODER;
    case STAGE_INPUT_PROJECTION:
    case STAGE_BRIDGE:
        return SECTION_INPUT_PROJECTION;
    case STAGE_ENCODER:
        return SECTION_ENCODER;
    case STAGE_DECODER_INPUT:
        return evidence->projects ? SECTION_INPUT_PROJECTION : SECTION_DECODER;
    case STAGE_DECODER:
        return SECTION_DECODER;
    case STAGE_POOLER:
    case STAGE_HEAD:
        return SECTION_HEAD;
    default:
        break;
    }
    if (!evidence->slot && !evidence->reads && !evidence->has_body)
        return SECTION_OTHER;
    return passage->decodes ? SECTION_DECODER : SECTION_ENCODER;
}

static Modality modality_named(const char *name) {
    for (Modality modality = MODALITY_TEXT; modality <= MODALITY_AUDIO; modality++)
        if (text_equal(name, modality_names[modality]))
            return modality;
    return MODALITY_UNKNOWN;
}

/* Text starts a language model, unless an encoder reads it first. */
static bool starts_language_model(const Evidence *all, int first, int count) {
    enum { LOOKAHEAD = 16 };
    for (int i = first; i < MIN(count, first + LOOKAHEAD); i++) {
        if (modality_is_media(all[i].reads))
            continue;
        if (all[i].stage == STAGE_DECODER)
            return true;
        if (all[i].reads_both_ways)
            return false;
        if (all[i].has_body)
            return true;
    }
    return true;
}

static void enter(Passage *passage, const Section *section, const Evidence *all, int index,
                  int count) {
    const Evidence *evidence = &all[index];
    if (section->role != SECTION_OTHER) {
        bool generates = section->role == SECTION_LANGUAGE_MODEL;
        *passage = (Passage){generates ? MODALITY_TEXT : modality_named(section->modality),
                             generates, false};
    } else if (evidence->reads && evidence->reads != passage->modality) {
        bool generates =
            evidence->reads == MODALITY_TEXT && starts_language_model(all, index, count);
        *passage = (Passage){evidence->reads, generates, false};
    } else if (evidence->slot == SLOT_HEAD && !passage->modality) {
        *passage = (Passage){MODALITY_TEXT, true, false};
    }
    if (evidence->stage == STAGE_DECODER || evidence->stage == STAGE_ENCODER)
        passage->decodes = evidence->stage == STAGE_DECODER;
}

void modalities_infer(const Model *model, Sections *sections) {
    int count = sections->count;
    Evidence *all = mem_array(Evidence, count);
    for (int i = 0; i < count; i++)
        if (sections->items[i].role == SECTION_OTHER)
            all[i] = evidence_of(model, &sections->items[i]);
    /* What stands before the input layer belongs with it. */
    Passage passage = {0};
    for (int i = 0; i < count && !passage.modality; i++)
        enter(&passage, &sections->items[i], all, i, count);
    passage.decodes = false;
    for (int i = 0; i < count; i++) {
        Section *section = &sections->items[i];
        enter(&passage, section, all, i, count);
        if (section->role != SECTION_OTHER)
            continue;
        section->role = section_of(&all[i], &passage);
        if (section->role < SECTION_LANGUAGE_MODEL)
            section->modality = modality_names[passage.modality];
    }
    free(all);
}

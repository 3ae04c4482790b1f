/* The tree's nodes when it is grouped by modality. */
#include "architecture/names/modalities.h"
#include "report/tree/nodes.h"

static const char *const titles[] = {
    "Embeddings",         "Encoders", "Input Projections", "Decoders",
    "Output Projections", "Heads",    "Language Model",    "Other"};

static void begin_heading(Tree *tree, const char *title, int module) {
    vec_push(&tree->headings, {title, 0, module});
    outline_begin(&tree->outline, NODE_HEADING, tree->headings.count - 1, 0, true);
}

/* Adds to the heading being built, and all above it. */
static void count_in_headings(Tree *tree, int64_t elements) {
    const Node *nodes = tree->outline.nodes.items;
    for (int at = tree->outline.building; at != NONE; at = nodes[at].parent)
        tree->headings.items[nodes[at].ref].elements += elements;
}

static bool belongs(const Section *section, SectionRole role, const char *modality) {
    return section->role == role && text_equal(section->modality, modality);
}

static void add_group(Tree *tree, const Sections *sections, SectionRole role,
                      const char *modality) {
    int members = 0;
    int last = NONE;
    for (int i = 0; i < sections->count; i++)
        if (belongs(&sections->items[i], role, modality)) {
            members++;
            last = sections->items[i].module;
        }
    if (!members)
        return;
    bool is_module = role == SECTION_LANGUAGE_MODEL && members == 1 && last != NONE &&
                     model_module(tree->outline.subject->model, last)->type;
    begin_heading(tree, titles[role], is_module ? last : NONE);
    for (const Section *section = sections->items; section < vec_end(sections); section++) {
        if (!belongs(section, role, modality))
            continue;
        count_in_headings(tree, section->elements);
        if (section->module == NONE)
            outline_add(&tree->outline, NODE_TENSOR, section->tensor, true);
        else if (!is_module)
            tree_add_module(
                tree, section->module,
                modality ? model_module(tree->outline.subject->model, section->module)->parent
                         : ROOT_MODULE);
        else if (tree->options.complete)
            tree_add_contents(tree, section->module);
    }
    outline_end(&tree->outline);
}

typedef VEC(Sections) SectionsList;

/* The sections of each modality, in the order that they first appear. */
static SectionsList split_by_modality(const Sections *sections) {
    SectionsList list = {0};
    Map places = {0};
    for (int i = 0; i < sections->count; i++) {
        if (!sections->items[i].modality)
            continue;
        int *place = map_at(&places, sections->items[i].modality);
        if (*place == NONE || !list.items) {
            *place = list.count;
            vec_push(&list, {0});
        }
        vec_push(&list.items[*place], sections->items[i]);
    }
    map_free(&places);
    return list;
}

void tree_add_modalities(Tree *tree) {
    const Model *model = tree->outline.subject->model;
    Sections sections = {0};
    modalities_find(model, &sections);
    begin_heading(tree, model_module(model, ROOT_MODULE)->label, ROOT_MODULE);
    SectionsList modalities = split_by_modality(&sections);
    if (modalities.count)
        begin_heading(tree, "Modalities", NONE);
    for (int i = 0; i < modalities.count; i++) {
        const char *modality = modalities.items[i].items[0].modality;
        begin_heading(tree, modality, NONE);
        for (SectionRole role = SECTION_EMBEDDING; role <= SECTION_HEAD; role++)
            add_group(tree, &modalities.items[i], role, modality);
        outline_end(&tree->outline);
        vec_free(&modalities.items[i]);
    }
    if (modalities.count)
        outline_end(&tree->outline);
    add_group(tree, &sections, SECTION_LANGUAGE_MODEL, NULL);
    add_group(tree, &sections, SECTION_OTHER, NULL);
    outline_end(&tree->outline);
    vec_free(&modalities);
    vec_free(&sections);
}

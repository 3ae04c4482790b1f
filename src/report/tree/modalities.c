/* The tree's nodes when it is grouped by modality. */
#include "architecture/modalities.h"
#include "report/tree/nodes.h"

static const char *const titles[] = {"Encoders",           "Input Projections", "Decoders",
                                     "Output Projections", "Language Model",    "Other"};

static void begin_heading(Tree *tree, const char *title, int module) {
    vec_push(&tree->headings, {title, 0, module});
    outline_begin(&tree->outline, NODE_HEADING, tree->headings.count - 1, 0, true);
}

/* Adds to the heading being built, and all above it. */
static void count(Tree *tree, int64_t elements) {
    const Node *nodes = tree->outline.nodes.items;
    for (int at = tree->outline.building; at != NONE; at = nodes[at].parent)
        tree->headings.items[nodes[at].ref].elements += elements;
}

static bool belongs(const Part *part, PartRole role, const char *modality) {
    return part->role == role && text_equal(part->modality, modality);
}

static void add_group(Tree *tree, const Parts *parts, PartRole role, const char *modality) {
    int members = 0, last = NONE;
    for (int i = 0; i < parts->count; i++)
        if (belongs(&parts->items[i], role, modality)) {
            members++;
            last = parts->items[i].module;
        }
    if (!members)
        return;
    bool is_module = role == PART_LANGUAGE_MODEL && members == 1 &&
                     model_module(tree->outline.subject->model, last)->type;
    begin_heading(tree, titles[role], is_module ? last : NONE);
    for (const Part *part = parts->items; part < parts->items + parts->count; part++) {
        if (!belongs(part, role, modality))
            continue;
        count(tree, part->elements);
        if (part->module == NONE)
            outline_add(&tree->outline, NODE_TENSOR, part->tensor, true);
        else if (!is_module)
            tree_add_module(tree, part->module,
                            modality
                                ? model_module(tree->outline.subject->model, part->module)->parent
                                : ROOT_MODULE);
        else if (tree->options.complete)
            tree_add_contents(tree, part->module);
    }
    outline_end(&tree->outline);
}

typedef VEC(Parts) PartsList;

/* The parts of each modality, in the order that they first appear. */
static PartsList split_by_modality(const Parts *parts) {
    PartsList list = {0};
    Map places = {0};
    for (int i = 0; i < parts->count; i++) {
        if (!parts->items[i].modality)
            continue;
        int *place = map_at(&places, parts->items[i].modality);
        if (*place == NONE || !list.items) {
            *place = list.count;
            vec_push(&list, {0});
        }
        vec_push(&list.items[*place], parts->items[i]);
    }
    map_free(&places);
    return list;
}

void tree_add_modalities(Tree *tree) {
    const Model *model = tree->outline.subject->model;
    Parts parts = {0};
    modalities_find(model, &parts);
    begin_heading(tree, model_module(model, ROOT_MODULE)->label, ROOT_MODULE);
    PartsList modalities = split_by_modality(&parts);
    if (modalities.count)
        begin_heading(tree, "Modalities", NONE);
    for (int i = 0; i < modalities.count; i++) {
        const char *modality = modalities.items[i].items[0].modality;
        begin_heading(tree, modality, NONE);
        for (PartRole role = PART_ENCODER; role <= PART_OUTPUT_PROJECTION; role++)
            add_group(tree, &modalities.items[i], role, modality);
        outline_end(&tree->outline);
        vec_free(&modalities.items[i]);
    }
    if (modalities.count)
        outline_end(&tree->outline);
    add_group(tree, &parts, PART_LANGUAGE_MODEL, NULL);
    add_group(tree, &parts, PART_OTHER, NULL);
    outline_end(&tree->outline);
    vec_free(&modalities);
    vec_free(&parts);
}

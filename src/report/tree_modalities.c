/* The tree's nodes when it is grouped by modality. */
#include "analysis/modalities.h"
#include "report/tree_nodes.h"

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
    const Module *modules = tree->outline.subject->model->modules.items;
    int members = 0, last = NONE;
    for (int i = 0; i < parts->count; i++)
        if (belongs(&parts->items[i], role, modality)) {
            members++;
            last = parts->items[i].module;
        }
    if (!members)
        return;
    bool is_module = role == PART_LANGUAGE_MODEL && members == 1 && modules[last].type;
    begin_heading(tree, titles[role], is_module ? last : NONE);
    for (const Part *part = parts->items; part < parts->items + parts->count; part++) {
        if (!belongs(part, role, modality))
            continue;
        count(tree, part->elements);
        if (part->module == NONE)
            outline_add(&tree->outline, NODE_TENSOR, part->tensor, true);
        else if (!is_module)
            tree_add_module(tree, part->module,
                            modality ? modules[part->module].parent : ROOT_MODULE);
        else if (tree->options.complete)
            tree_add_contents(tree, part->module);
    }
    outline_end(&tree->outline);
}

void tree_add_modalities(Tree *tree) {
    const Model *model = tree->outline.subject->model;
    Parts parts = {0};
    Map seen = {0};
    modalities_find(model, &parts);
    begin_heading(tree, model->modules.items[ROOT_MODULE].label, ROOT_MODULE);
    for (int i = 0; i < parts.count; i++) {
        const char *modality = parts.items[i].modality;
        if (!modality || map_get(&seen, modality) != NONE)
            continue;
        if (!seen.count)
            begin_heading(tree, "Modalities", NONE);
        *map_at(&seen, modality) = i;
        begin_heading(tree, modality, NONE);
        for (PartRole role = PART_ENCODER; role <= PART_OUTPUT_PROJECTION; role++)
            add_group(tree, &parts, role, modality);
        outline_end(&tree->outline);
    }
    if (seen.count)
        outline_end(&tree->outline);
    add_group(tree, &parts, PART_LANGUAGE_MODEL, NULL);
    add_group(tree, &parts, PART_OTHER, NULL);
    outline_end(&tree->outline);
    map_free(&seen);
    vec_free(&parts);
}

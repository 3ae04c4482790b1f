/* The tree of modules: adding to it, and finding by label and by path. */
#include "model/modules.h"

#include "model/graph.h"

/* Most modules have no more, and going through them is quicker than a visit to the index. */
enum { FEW_CHILDREN = 6 };

static uint64_t hash_child(int parent, const char *label, size_t length) {
    return hash_bytes(hash_seed() + (uint64_t)parent, label, length);
}

static bool has_label(const Module *module, const char *label, size_t length) {
    return (size_t)module->label_length == length && memcmp(module->label, label, length) == 0;
}

static int find_among_few(const Model *model, const Module *parent, const char *label,
                          size_t length) {
    bool finished = model->order;
    int at = NONE;
    for (int i = 0; i < parent->child_count; i++) {
        if (finished)
            at = parent->children[i];
        else
            at = i ? model_module(model, at)->elder : parent->youngest;
        if (has_label(model_module(model, at), label, length))
            return at;
    }
    return NONE;
}

int model_find_child(const Model *model, int parent, const char *label, size_t length) {
    if (model_module(model, parent)->child_count <= FEW_CHILDREN)
        return find_among_few(model, model_module(model, parent), label, length);
    HashSearch search = hash_search(hash_child(parent, label, length));
    for (int at; (at = hash_index_next(&model->modules_by_label, &search)) != NONE;) {
        const Module *child = model_module(model, at);
        if (child->parent == parent && has_label(child, label, length))
            return at;
    }
    return NONE;
}

static void enter_in_index(Model *model, int index) {
    const Module *module = model_module(model, index);
    uint64_t hash = hash_child(module->parent, module->label, module->label_length);
    hash_index_add(&model->modules_by_label, hash, index);
}

static void link_to_parent(Model *model, int index) {
    Module *module = model_edit_module(model, index);
    Module *parent = model_edit_module(model, module->parent);
    module->elder = parent->child_count ? parent->youngest : NONE;
    parent->youngest = index;
    parent->child_count++;
    if (parent->child_count > FEW_CHILDREN)
        enter_in_index(model, index);
    if (parent->child_count == FEW_CHILDREN + 1)
        for (int at = module->elder; at != NONE; at = model_module(model, at)->elder)
            enter_in_index(model, at);
}

int model_add_child(Model *model, int parent, const char *label, size_t length) {
    int child = model_find_child(model, parent, label, length);
    int depth = model_module(model, parent)->depth + 1;
    if (child != NONE || depth > LIMIT_NESTING || model->modules.count == LIMIT_MODULES)
        return child;
    vec_push(&model->modules, {.label = map_intern(&model->texts, &model->arena, label, length),
                               .label_length = (int)length,
                               .parent = parent,
                               .depth = (short)depth});
    link_to_parent(model, model->modules.count - 1);
    return model->modules.count - 1;
}

/* Where the first label of a path ends; NULL if all that is left is a tensor's label. */
static const char *end_of_label(const char *path) {
    if (!*path)
        return NULL;
    const char *dot = strchr(path + 1, '.');
    return dot && dot[1] ? dot : NULL;
}

int model_descend(Model *model, int module, const char **path) {
    for (const char *dot; (dot = end_of_label(*path)); *path = dot + 1) {
        int child = model_add_child(model, module, *path, dot - *path);
        if (child == NONE)
            break;
        module = child;
    }
    return module;
}

int model_follow(const Model *model, const char **path) {
    int module = ROOT_MODULE;
    for (const char *dot; (dot = end_of_label(*path)); *path = dot + 1) {
        int child = model_find_child(model, module, *path, dot - *path);
        if (child == NONE)
            break;
        module = child;
    }
    return module;
}

int model_add_module(Model *model, const char *path) {
    int parent = model_descend(model, ROOT_MODULE, &path);
    int child = *path ? model_add_child(model, parent, path, strlen(path)) : NONE;
    return child == NONE ? parent : child;
}

void model_remove_modules(Model *model, const bool *marked) {
    int count = model->modules.count;
    int *moved = mem_array(int, count);
    hash_index_free(&model->modules_by_label);
    model->modules.count = 1;
    model_edit_module(model, ROOT_MODULE)->child_count = 0;
    for (int i = ROOT_MODULE + 1; i < count; i++) {
        if (marked[i])
            continue;
        Module module = model->modules.items[i];
        module.parent = moved[module.parent];
        module.child_count = 0;
        moved[i] = model->modules.count++;
        model->modules.items[moved[i]] = module;
        link_to_parent(model, moved[i]);
    }
    for (int i = 0; i < model->tensors.count; i++)
        model->tensors.items[i].module = moved[model->tensors.items[i].module];
    for (int i = 0; i < model->parts.count; i++) {
        Graph *graph = model->parts.items[i]->graph;
        for (int op = 0; graph && op < graph->ops.count; op++)
            graph->ops.items[op].module = moved[graph->ops.items[op].module];
    }
    text_clear(&model->latest.prefix);
    model->latest.module = ROOT_MODULE;
    free(moved);
}

int model_find_module(const Model *model, const char *path) {
    return model_find_below(model, ROOT_MODULE, path);
}

int model_find_below(const Model *model, int module, const char *path) {
    while (*path && module != NONE) {
        /* A label may hold dots itself: take the shortest one that exists. */
        const char *end = path;
        int child, tries = 0;
        do {
            end = text_find_or_end(end + 1, '.');
            child = model_find_child(model, module, path, end - path);
        } while (child == NONE && *end && ++tries < LIMIT_NESTING);
        if (child == NONE && *end) { /* or all that is left, as past the limit of levels */
            end += strlen(end);
            child = model_find_child(model, module, path, end - path);
        }
        module = child;
        path = *end ? end + 1 : end;
    }
    return module;
}

void model_add_path(Text *text, const Model *model, int ancestor, int module) {
    if (module == ancestor || module == ROOT_MODULE)
        return;
    const Module *own = &model->modules.items[module];
    if (own->parent != ancestor && own->parent != ROOT_MODULE) {
        model_add_path(text, model, ancestor, own->parent);
        text_add(text, ".");
    }
    text_add(text, own->label);
}

bool model_contains(const Model *model, int ancestor, int module) {
    while (module > ancestor)
        module = model->modules.items[module].parent;
    return module == ancestor;
}

int64_t label_number(const char *label, size_t *stem_length) {
    size_t length = strlen(label), stem = length;
    while (stem && text_is_digit(label[stem - 1]))
        stem--;
    *stem_length = stem;
    if (stem == length || length - stem > 9)
        return NONE;
    int64_t number = 0;
    while (stem < length)
        number = number * 10 + (label[stem++] - '0');
    return number;
}

#include "architecture/axes/layers.h"

#include "architecture/names/roles.h"

/* Where no layer is recognised, the outermost numbered module serves: "3" rather than "stage3". */
static int layer_around(const Model *model, int module) {
    int plain = NONE;
    int numbered = NONE;
    for (; module != ROOT_MODULE; module = model_module(model, module)->parent) {
        size_t stem;
        if (label_number(model_module(model, module)->label, &stem) == NONE)
            continue;
        if (role_of_module(model, module).begins_layer)
            return module;
        numbered = module;
        if (!stem)
            plain = module;
    }
    return plain == NONE ? numbered : plain;
}

static bool differ_only_in_number(const char *label, const char *other) {
    size_t stem;
    size_t other_stem;
    if (label_number(label, &stem) == NONE || label_number(other, &other_stem) == NONE)
        return text_equal(label, other);
    return stem == other_stem && memcmp(label, other, stem) == 0;
}

/* The modules whose paths are that of `module` but for their numbers, in the order of the tree. */
static IntVec find_alike(const Model *model, int module) {
    IntVec alike = {0};
    if (module == ROOT_MODULE) {
        vec_push(&alike, module);
        return alike;
    }
    const Module *own = model_module(model, module);
    IntVec parents = find_alike(model, own->parent);
    for (int i = 0; i < parents.count; i++) {
        const Module *parent = model_module(model, parents.items[i]);
        for (int j = 0; j < parent->child_count; j++)
            if (differ_only_in_number(own->label, model_module(model, parent->children[j])->label))
                vec_push(&alike, parent->children[j]);
    }
    vec_free(&parents);
    return alike;
}

/* The module that a tensor is in, or that a capture is of. NONE if there is neither. */
static int module_of(const Model *model, const char *name) {
    char *stem = mem_string(name);
    if (model_find_named(model, name) == NONE)
        stem[strcspn(stem, "@")] = '\0';
    int tensor = model_find_named(model, stem);
    int module = NONE;
    if (tensor != NONE)
        module = model_tensor(model, tensor)->module;
    else if (strchr(name, '@'))
        module = model_find_module(model, stem);
    free(stem);
    return module;
}

static bool add_nearest(Text *text, const Model *model, int layer, const char *inside,
                        int direction) {
    IntVec layers = find_alike(model, layer);
    int at = 0;
    while (at < layers.count && layers.items[at] != layer)
        at++;
    size_t start = text->length;
    bool found = false;
    for (at += direction; !found && at >= 0 && at < layers.count; at += direction) {
        model_add_path(text, model, ROOT_MODULE, layers.items[at]);
        text_add(text, inside);
        found = module_of(model, text->data + start) != NONE;
        if (!found)
            text_truncate(text, start);
    }
    vec_free(&layers);
    return found;
}

bool layers_add_neighbour(Text *text, const Model *model, const char *name, int direction,
                          Error *error) {
    int module = module_of(model, name);
    int layer = module == NONE ? NONE : layer_around(model, module);
    Text prefix = {0};
    if (layer != NONE)
        model_add_path(&prefix, model, ROOT_MODULE, layer);
    bool is_inside = layer != NONE && text_starts(name, text_string(&prefix));
    const char *inside = is_inside ? name + prefix.length : NULL;
    text_free(&prefix);
    if (!inside)
        return fail(error, "this tensor is in no layer");
    return add_nearest(text, model, layer, inside, direction) ||
           fail(error, "no %s layer has this tensor", direction > 0 ? "later" : "earlier");
}

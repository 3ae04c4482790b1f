/* In the older .h5, a nested model's variables keep the scopes of their layers' first names.
 * A scope that the config lacks goes to a layer by its place in the list, as in Keras. */
#include "formats/keras/classes.h"

typedef VEC(Layer *) Layers;

typedef struct {
    Layers strays;          /* scopes that the config lacks, in the order of the list */
    Layers trained, frozen; /* layers whose variables were not found; the list has them so */
} Unmatched;

static bool has_weights_by_class(const Layer *layer) {
    const Class *class = class_of(layer);
    const Slot *slot = class ? &class->slots[0] : NULL;
    if (slot && slot->name)
        return class_needs_variables(layer) ||
               !cJSON_IsFalse(json_get(layer->config, slot->argument));
    return class_has_parts(layer) || (layer->first && has_weights_by_class(layer->first));
}

static bool is_frozen(const Layer *layer) {
    return cJSON_IsFalse(json_get(layer->config, "trainable"));
}

static void find_unmatched(Layer *model, bool is_in_frozen, Unmatched *found) {
    for (Layer *layer = model->first; layer; layer = layer->next) {
        bool is_late = is_in_frozen || is_frozen(layer);
        if (!layer->entry) {
            vec_push(&found->strays, layer);
        } else if (config_layers(layer)) {
            find_unmatched(layer, is_late, found);
        } else if (!layer->same_as && !layer_count_variables(layer) &&
                   has_weights_by_class(layer)) {
            is_late |=
                layer_is(layer, "Normalization") || (layer->first && is_frozen(layer->first));
            Layers *list = is_late ? &found->frozen : &found->trained;
            vec_push(list, layer);
        }
    }
}

/* A scope that is a class's default name must go to a layer of that class. */
static bool do_all_fit(const Layers *strays, const Layers *vacant) {
    if (strays->count != vacant->count)
        return false;
    for (int i = 0; i < strays->count; i++) {
        const Layer *stray = strays->items[i], *layer = vacant->items[i];
        if (stray->class_name && !text_equal(stray->class_name, layer->class_name))
            return false;
    }
    return true;
}

/* What is left of the scope is empty, and so is not shown. */
static bool take_over(Keras *keras, Layer *layer, Layer *scope, Error *error) {
    layer->is_stored = true;
    if (layer_is(layer, "TimeDistributed") && layer->first && !scope->first)
        return take_over(keras, layer->first, scope, error);
    layer->variables = scope->variables;
    layer->last_variable = scope->last_variable;
    layer->variable_count = scope->variable_count;
    for (Layer *inner = scope->first; inner; inner = inner->next) {
        Layer *own = layer_find(keras, &keras->by_name, layer, inner->name);
        if (!own) {
            own = layer_add(keras, layer, inner->name, error);
            if (!own)
                return false;
            class_from_name(keras, own);
        }
        if (!take_over(keras, own, inner, error))
            return false;
    }
    scope->variables = scope->last_variable = NULL;
    scope->first = scope->last = NULL;
    scope->variable_count = 0;
    scope->class_name = NULL;
    scope->sort = SORT_STATE;
    return true;
}

static void doubt(Keras *keras, const Layer *model, const Layers *strays, const Layers *vacant) {
    int count = 0;
    for (int i = 0; i < strays->count; i++)
        count += layer_count_variables(strays->items[i]);
    for (int i = 0; i < vacant->count; i++)
        vacant->items[i]->may_be_renamed = true;
    model_add_doubt(keras->load->model, DOUBT_ASSUMED, count,
                    "%s: '%s' has weights under names that its config lacks, such as '%s'; "
                    "whether those are frozen is a guess",
                    keras->load->bytes->name, model->path, strays->items[0]->name);
}

bool renamed_match(Keras *keras, Layer *model, Error *error) {
    Unmatched found = {0};
    find_unmatched(model, false, &found);
    Layers *vacant = &found.trained;
    for (int i = 0; i < found.frozen.count; i++)
        vec_push(vacant, found.frozen.items[i]);
    bool ok = true;
    if (do_all_fit(&found.strays, vacant)) {
        for (int i = 0; ok && i < vacant->count; i++)
            ok = take_over(keras, vacant->items[i], found.strays.items[i], error);
    } else if (found.strays.count) {
        doubt(keras, model, &found.strays, vacant);
    }
    vec_free(&found.strays);
    vec_free(&found.trained);
    vec_free(&found.frozen);
    return ok;
}

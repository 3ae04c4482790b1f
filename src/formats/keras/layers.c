/* The tree of layers. */
#include "base/number.h"
#include "formats/keras/reading.h"

enum { ITEM_BYTES = 256 };

void keras_begin(Keras *keras, Load *load) {
    *keras = (Keras){.load = load, .room = (int64_t)LIMIT_KERAS_ITEMS * ITEM_BYTES};
    Layer *root = arena_new(&keras->arena, Layer);
    root->name = root->path = "";
    vec_push(&keras->layers, root);
}

void keras_end(Keras *keras) {
    vec_free(&keras->layers);
    map_free(&keras->by_name);
    map_free(&keras->by_ancestor);
    map_free(&keras->by_group);
    map_free(&keras->by_shared_id);
    map_free(&keras->scopes);
    arena_free(&keras->arena);
}

bool keras_spend(Keras *keras, size_t bytes, Error *error) {
    keras->room -= (int64_t)MAX(bytes, (size_t)ITEM_BYTES);
    if (keras->room < 0)
        return fail(error, "over the limit of %s layers, variables and calls",
                    number_grouped(LIMIT_KERAS_ITEMS).text);
    return progress_step(keras->load->progress, 0, error);
}

Layer *layer_find(const Keras *keras, const Map *map, const Layer *scope, const char *name) {
    int index = name ? map_find(map, scope->index, name, strlen(name)) : NONE;
    return index < 0 ? NULL : keras->layers.items[index];
}

void layer_enter(Keras *keras, Map *map, const Layer *scope, const char *name, const Layer *layer) {
    *map_entry(map, scope->index, arena_string(&keras->arena, name), strlen(name)) = layer->index;
}

bool layer_is(const Layer *layer, const char *class_name) {
    return !layer->is_custom && text_equal(layer->class_name, class_name);
}

static const char *free_name(Keras *keras, const Layer *parent, const char *wanted, Error *error) {
    const char *name = arena_string(&keras->arena, wanted);
    for (int copy = 2; layer_find(keras, &keras->by_name, parent, name); copy++) {
        if (!keras_spend(keras, strlen(wanted), error))
            return NULL;
        name = arena_printf(&keras->arena, "%s#%d", wanted, copy);
    }
    return name;
}

Layer *layer_add(Keras *keras, Layer *parent, const char *name, Error *error) {
    if (parent->depth == LIMIT_KERAS_NESTING)
        return fail_null(error, "layers nest past the limit of %d levels", LIMIT_KERAS_NESTING);
    if (!keras_spend(keras, strlen(parent->path) + strlen(name), error))
        return NULL;
    Layer *layer = arena_new(&keras->arena, Layer);
    layer->name = free_name(keras, parent, *name ? name : "unnamed", error);
    if (!layer->name)
        return NULL;
    layer->path = layer->name;
    if (parent->depth)
        layer->path = arena_printf(&keras->arena, "%s.%s", parent->path, layer->name);
    if (parent->sort == SORT_STATE)
        layer->sort = SORT_STATE;
    layer->index = keras->layers.count;
    layer->depth = parent->depth + 1;
    layer->parent = parent;
    layer->place = parent->inner_count++;
    *(parent->last ? &parent->last->next : &parent->first) = layer;
    parent->last = layer;
    vec_push(&keras->layers, layer);
    layer_enter(keras, &keras->by_name, parent, layer->name, layer);
    return layer;
}

Variable *layer_add_variable(Keras *keras, Layer *layer, const char *name, Error *error) {
    if (!keras_spend(keras, strlen(layer->path) + strlen(name), error))
        return NULL;
    Variable *variable = arena_new(&keras->arena, Variable);
    variable->name = arena_string(&keras->arena, name);
    variable->tensor = NONE;
    *(layer->variables ? &layer->last_variable->next : &layer->variables) = variable;
    layer->last_variable = variable;
    layer->variable_count++;
    return variable;
}

int layer_count_variables(const Layer *layer) {
    int count = layer->variable_count;
    for (const Layer *inner = layer->first; inner; inner = inner->next)
        count += layer_count_variables(inner);
    return count;
}

/* The older format stores a shared layer in each place. */
static void tie_variables(Layer *layer, const Layer *original) {
    const Variable *theirs = original->variables;
    for (Variable *own = layer->variables; own && theirs; own = own->next, theirs = theirs->next)
        if (text_equal(own->name, theirs->name) &&
            array_same_shape(&own->traits.array, &theirs->traits.array))
            own->original = theirs;
}

static bool copy_variables(Keras *keras, Layer *layer, const Layer *original, Error *error) {
    for (const Variable *theirs = original->variables; theirs; theirs = theirs->next) {
        Variable *own = layer_add_variable(keras, layer, theirs->name, error);
        if (!own)
            return false;
        own->traits = theirs->traits;
        own->file = theirs->file;
        own->original = theirs;
    }
    return true;
}

static bool share(Keras *keras, Layer *layer, const Layer *original, Error *error) {
    if (!keras_spend(keras, (size_t)layer->variable_count, error))
        return false;
    if (layer->variables)
        tie_variables(layer, original);
    else if (!copy_variables(keras, layer, original, error))
        return false;
    if (!layer->class_name) {
        layer->class_name = original->class_name;
        layer->is_custom = original->is_custom;
        layer->is_guessed = original->is_guessed;
        layer->sort = original->sort;
    }
    for (const Layer *theirs = original->first; theirs; theirs = theirs->next) {
        Layer *own = layer_find(keras, &keras->by_name, layer, theirs->name);
        if (!own)
            own = layer_add(keras, layer, theirs->name, error);
        if (!own || !share(keras, own, theirs, error))
            return false;
    }
    return true;
}

static bool holds(const Layer *outer, const Layer *layer) {
    while (layer && layer != outer)
        layer = layer->parent;
    return layer;
}

/* Before Keras marked shared layers, the only sign was that the second has no place of its own. */
static const Layer *find_original(Keras *keras, Map *stored, const Layer *layer) {
    int *first = map_at(stored, layer->name);
    if (*first == NONE && layer->is_stored)
        *first = layer->index;
    if (layer->same_as || layer->is_stored || *first == NONE || keras->is_partial)
        return layer->same_as;
    const Layer *namesake = keras->layers.items[*first];
    return text_equal(namesake->class_name, layer->class_name) ? namesake : NULL;
}

bool layers_share(Keras *keras, Error *error) {
    Map stored = {0};
    bool ok = true;
    for (int i = 1; ok && i < keras->layers.count; i++) {
        Layer *layer = keras->layers.items[i];
        const Layer *original = layer->entry ? find_original(keras, &stored, layer) : NULL;
        if (original && !holds(original, layer))
            ok = share(keras, layer, original, error);
    }
    map_free(&stored);
    return ok;
}

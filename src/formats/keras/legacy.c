/* The older .h5. An attribute lists the model's layers, each of which is a group, and an attribute
 * of that lists its variables by their scopes: "sequential/lstm/lstm_cell/kernel:0". */
#include "formats/keras/keras.h"
#include "formats/keras/reading.h"

#define OWN_WEIGHTS "top_level_model_weights"

typedef VEC(const char *) Names;

bool legacy_has_signs(const Meta *attributes) {
    return meta_find(attributes, "layer_names") || meta_find(attributes, "layer_names0") ||
           meta_find(attributes, "model_config");
}

static void add_texts(Names *names, const Meta *list) {
    for (const Meta *item = list->first; item; item = item->next)
        if (item->kind == META_TEXT)
            vec_push(names, item->text);
}

/* A list too long for one attribute is cut into KEY0, KEY1 and so on. */
static bool read_names(const WeightsFile *file, Hdf5Object *group, const char *key, Names *names,
                       Error *error) {
    const Meta *attributes = hdf5_attributes(file->hdf5, group, error);
    if (!attributes)
        return false;
    const Meta *list = meta_find(attributes, key);
    if (list)
        add_texts(names, list);
    for (int i = 0; i < LIMIT_NESTING; i++) {
        list = meta_find(attributes, arena_printf(&file->keras->arena, "%s%d", key, i));
        if (!list)
            break;
        add_texts(names, list);
    }
    return true;
}

/* What follows the layer's own scope. A second model in one process has "dense_1" for "dense". */
static const char *after_scope(const Keras *keras, const Layer *layer, const char *scope,
                               const char *name) {
    size_t length = strlen(scope);
    for (const char *at = name; length && at; at = strchr(at, '/')) {
        if (*at == '/')
            at++;
        if (strncmp(at, scope, length) == 0 && at[length] == '/')
            return at + length + 1;
    }
    const char *slash = strchr(name, '/');
    if (!length || !slash || !text_starts(name, scope) || name[length] != '_')
        return name;
    bool is_child = map_find(&keras->by_ancestor, layer->index, name, slash - name) != NONE;
    bool is_counted = name + length + 1 + strspn(name + length + 1, "0123456789") == slash;
    return is_counted && !is_child ? slash + 1 : name;
}

/* transformers writes PyTorch's "layer.0" as "layer_._0", and "cls" as "mlm___cls". */
static char *copy_label(char *to, const char *scope, size_t length) {
    const char *end = scope + length;
    const char *mark = memmem(scope, length, "___", 3);
    for (const char *at = mark && mark + 3 < end ? mark + 3 : scope; at < end; at++) {
        if (text_starts(at, "_._")) {
            *to++ = '.';
            at += strlen("._");
        } else {
            *to++ = *at;
        }
    }
    return to;
}

static const char *plain_label(Keras *keras, const char *scope) {
    char *label = arena_array(&keras->arena, char, strlen(scope) + 1);
    copy_label(label, scope, strlen(scope));
    return label;
}

void keras_path_of_key(char *key) {
    const char *scope = strchr(key, '/');
    if (!scope || !text_ends(key, ":0"))
        return;
    char *end = key;
    while (*scope++ == '/') {
        size_t length = strcspn(scope, "/");
        end = copy_label(end, scope, length);
        *end++ = '.';
        scope += length;
    }
    end[-1 - (int)strlen(":0")] = '\0';
}

/* Keras 2 leaves out the scopes of nested models, so a layer may be further down. */
static Layer *find_inside(const Keras *keras, const Layer *outer, const char *scope) {
    Layer *layer = layer_find(keras, &keras->by_name, outer, scope);
    return layer || !outer->depth ? layer : layer_find(keras, &keras->by_ancestor, outer, scope);
}

/* Cuts the first scope from `*rest`. A layer's own name may have slashes, as DenseNet's "conv1/bn"
 * does, so it is the longest that the config has. */
static char *take_scope(const Keras *keras, const Layer *outer, char **rest) {
    enum { MOST_SLASHES = 8 };
    char *scope = *rest;
    char *end = strchr(scope, '/');
    char *slash = end;
    for (int i = 0; i < MOST_SLASHES && (slash = strchr(slash + 1, '/')); i++) {
        *slash = '\0';
        const Layer *layer = find_inside(keras, outer, scope);
        *slash = '/';
        if (layer && layer->entry)
            end = slash;
    }
    *end = '\0';
    *rest = end + 1;
    return scope;
}

/* A model lists all its layers. One that is built again in a process has "dense_1" for "dense". */
static Layer *find_uncounted(Keras *keras, const Layer *outer, const char *scope) {
    size_t stem;
    if (!outer->depth || !config_layers(outer) || label_number(scope, &stem) == NONE || !stem ||
        scope[stem - 1] != '_')
        return NULL;
    const Layer *outermost = outer;
    while (outermost->depth > 1)
        outermost = outermost->parent;
    const char *name = arena_substring(&keras->arena, scope, stem - 1);
    bool is_taken = layer_find(keras, &keras->scopes, outermost, name);
    return is_taken ? NULL : find_inside(keras, outer, name);
}

static Layer *layer_of_scope(Keras *keras, Layer *outer, const char *scope, Error *error) {
    Layer *layer = find_inside(keras, outer, scope);
    if (!layer)
        layer = find_uncounted(keras, outer, scope);
    const char *label = plain_label(keras, scope);
    if (!layer)
        layer = layer_find(keras, &keras->by_name, outer, label);
    if (layer)
        return layer;
    layer = layer_add(keras, outer, label, error);
    if (layer && layer->sort != SORT_STATE)
        class_from_name(keras, layer);
    return layer;
}

/* In Keras 3, a layer that two models share has the scope of the one that built it. */
static char *skip_other_models(Keras *keras, const Layer *model, char *name) {
    if (keras->is_keras_2 || !model->depth || !config_layers(model))
        return name;
    for (char *at = name, *slash; (slash = strchr(at, '/')); at = slash + 1)
        if (map_find(&keras->by_ancestor, model->index, at, slash - at) != NONE)
            return at;
    return name;
}

static bool add_variable(const WeightsFile *file, Layer *layer, const char *name,
                         Hdf5Object *dataset, Error *error) {
    Keras *keras = file->keras;
    char *rest = skip_other_models(keras, layer, arena_string(&keras->arena, name));
    /* In Keras 2, what is wrapped has no scope of its own. */
    bool is_wrapped = layer_is(layer, "TimeDistributed") && layer->first && keras->is_keras_2;
    if (is_wrapped && !text_starts(name, layer->first->name))
        layer = layer->first;
    /* A layer that was renamed keeps the scope of its first name. */
    if (layer->entry && !layer->first && class_needs_variables(layer))
        rest += text_after_last(rest, '/') - rest;
    while (strchr(rest, '/')) {
        layer = layer_of_scope(keras, layer, take_scope(keras, layer, &rest), error);
        if (!layer)
            return false;
        layer->is_stored = true;
    }
    if (text_ends(rest, ":0"))
        rest[strlen(rest) - strlen(":0")] = '\0';
    return weights_add_dataset(file, layer, rest, dataset, error);
}

static bool report_missing(const WeightsFile *file, const char *name, Error *error) {
    if (error->kind != ERROR_DAMAGED && error->kind != ERROR_MISSING)
        return false;
    Load *load = file->keras->load;
    model_add_problem(load->model, "%s: '%s' is listed, but cannot be read: %s", load->bytes->name,
                      name, error->text);
    file->keras->is_partial = true;
    return true;
}

/* transformers stores tied embeddings again, under the same scopes, with the layer that borrows
 * them. Two layers can have the same name, but not in the scope of the same model. */
static bool is_borrowed(Keras *keras, const char *name, bool is_in_own_scope) {
    if (keras_root(keras)->config || strchr(name, '/') == strrchr(name, '/'))
        return false;
    if (is_in_own_scope)
        layer_enter(keras, &keras->by_shared_id, keras_root(keras), name, keras_root(keras));
    return !is_in_own_scope && layer_find(keras, &keras->by_shared_id, keras_root(keras), name);
}

static bool read_variable(const WeightsFile *file, Layer *layer, const char *scope,
                          Hdf5Object *group, const char *name, Error *error) {
    if (!keras_spend(file->keras, strlen(name) + strlen(scope), error))
        return false;
    Hdf5Object *dataset = hdf5_find(file->hdf5, group, name, error);
    if (dataset && hdf5_kind(dataset) != HDF5_DATASET)
        return fail_damaged(error, "it is no dataset");
    if (!dataset)
        return false;
    const char *own = after_scope(file->keras, layer, scope, name);
    return is_borrowed(file->keras, name, own != name) ||
           add_variable(file, layer, own, dataset, error);
}

static void enter_scopes(Keras *keras, const Layer *layer, const Names *names) {
    for (int i = 0; i < names->count; i++) {
        const char *name = after_scope(keras, layer, layer->name, names->items[i]);
        layer_enter(keras, &keras->scopes, layer,
                    arena_substring(&keras->arena, name, strcspn(name, "/")), layer);
    }
}

static bool read_variables(const WeightsFile *file, Layer *layer, const char *scope,
                           Hdf5Object *group, Error *error) {
    Names names = {0};
    bool ok = read_names(file, group, "weight_names", &names, error);
    bool is_nested = layer->depth && config_layers(layer) && !layer->is_stored;
    layer->is_stored = true;
    if (is_nested)
        enter_scopes(file->keras, layer, &names);
    for (int i = 0; ok && i < names.count; i++)
        ok = read_variable(file, layer, scope, group, names.items[i], error) ||
             report_missing(file, names.items[i], error);
    vec_free(&names);
    return ok && (!is_nested || renamed_match(file->keras, layer, error));
}

static bool read_layer(const WeightsFile *file, Hdf5Object *weights, const char *name,
                       Error *error) {
    if (!keras_spend(file->keras, strlen(name), error))
        return false;
    Hdf5Object *group = hdf5_find(file->hdf5, weights, name, error);
    if (group && hdf5_kind(group) == HDF5_DATASET) /* in transformers' shards */
        return add_variable(file, keras_root(file->keras), name, group, error);
    Layer *layer = group ? layer_of_scope(file->keras, keras_root(file->keras), name, error) : NULL;
    return layer && read_variables(file, layer, name, group, error);
}

static bool read_layers(const WeightsFile *file, Hdf5Object *weights, Error *error) {
    Names names = {0};
    bool ok = read_names(file, weights, "layer_names", &names, error);
    for (int i = 0; ok && i < names.count; i++)
        ok = read_layer(file, weights, names.items[i], error) ||
             report_missing(file, names.items[i], error);
    vec_free(&names);
    Hdf5Object *own = hdf5_find(file->hdf5, weights, OWN_WEIGHTS, &(Error){0});
    Layer *root = keras_root(file->keras);
    const char *scope = json_string(root->config, "name");
    return ok && (!own || read_variables(file, root, scope ? scope : "", own, error));
}

static bool read_optimizer(const WeightsFile *file, Error *error) {
    Hdf5Object *group =
        hdf5_find(file->hdf5, hdf5_root(file->hdf5), "optimizer_weights", &(Error){0});
    if (!group)
        return true;
    Layer *optimizer = layer_add(file->keras, keras_root(file->keras), "optimizer", error);
    if (!optimizer)
        return false;
    optimizer->sort = SORT_STATE;
    return read_variables(file, optimizer, "", group, error) ||
           report_missing(file, "optimizer_weights", error);
}

static bool is_list_of_names(const char *key) {
    return text_starts(key, "layer_names") || text_equal(key, "model_config");
}

static void add_metadata(Keras *keras, const Meta *attributes) {
    Load *load = keras->load;
    for (const Meta *item = attributes->first; item; item = item->next) {
        bool is_known = meta_find(load->part->metadata, item->key); /* from another shard */
        if (!item->text || item->first || is_list_of_names(item->key) || is_known)
            continue;
        const cJSON *json = NULL;
        if (text_equal(item->key, "training_config"))
            json = json_parse(&keras->arena, item->text, strlen(item->text), &(Error){0});
        if (json)
            meta_add_json(&load->model->arena, load->part->metadata, item->key, json);
        else
            meta_add(&load->model->arena, load->part->metadata, item->key, item->kind, item->text);
    }
}

/* Without its config, the weights still have their names. */
static bool read_config(Keras *keras, const char *text, Error *error) {
    const cJSON *json = json_parse(&keras->arena, text, strlen(text), error);
    if (json && config_is_object(json))
        return config_read(keras, json, error);
    model_add_problem(keras->load->model, "%s: its model_config is ignored: %s",
                      keras->load->bytes->name, json ? "it names no class of model" : error->text);
    return true;
}

/* Keras writes the keys of one layer in one order. */
static bool is_same_json(const cJSON *a, const cJSON *b) {
    if (!a || !b || !a->child || !b->child)
        return a && b && !a->child && !b->child && cJSON_Compare(a, b, true);
    for (a = a->child, b = b->child; a && b; a = a->next, b = b->next)
        if (!is_same_json(a, b))
            return false;
    return !a && !b;
}

/* Without Keras 2's mark, a shared layer cannot be told from a copy of it, as in a cloned model. */
static void doubt_twins(Keras *keras) {
    Map firsts = {0};
    int count = 0;
    const Layer *example = NULL, *its_twin = NULL;
    for (int i = 1; i < keras->layers.count; i++) {
        const Layer *layer = keras->layers.items[i];
        bool is_listed = layer->entry && config_layers(layer->parent);
        int variables = is_listed && !config_layers(layer) ? layer_count_variables(layer) : 0;
        if (!variables)
            continue;
        int *first = map_at(&firsts, layer->name);
        if (*first == NONE)
            *first = i;
        const Layer *twin = keras->layers.items[*first];
        if (twin == layer || !text_equal(twin->class_name, layer->class_name) ||
            !is_same_json(twin->config, layer->config))
            continue;
        count += variables;
        if (!example) {
            example = layer;
            its_twin = twin;
        }
    }
    map_free(&firsts);
    if (example)
        model_add_doubt(keras->load->model, DOUBT_ASSUMED, count,
                        "%s: layers such as '%s' and '%s' both count, but may be one that two "
                        "models share; only a .keras file records that",
                        keras->load->bytes->name, its_twin->path, example->path);
}

bool legacy_read(const WeightsFile *file, Error *error) {
    Keras *keras = file->keras;
    Hdf5Object *root = hdf5_root(file->hdf5);
    const Meta *attributes = hdf5_attributes(file->hdf5, root, error);
    if (!attributes)
        return false;
    add_metadata(keras, attributes);
    const char *version = meta_text(attributes, "keras_version");
    keras->is_keras_2 = !version || !text_starts(version, "3");
    const char *config = meta_text(attributes, "model_config");
    if (config && !read_config(keras, config, error))
        return false;
    Hdf5Object *weights = hdf5_find(file->hdf5, root, "model_weights", &(Error){0});
    if (!read_layers(file, weights ? weights : root, error))
        return false;
    if (!keras->is_keras_2)
        doubt_twins(keras);
    return read_optimizer(file, error);
}

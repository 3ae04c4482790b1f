/* The weights that Keras 3 writes. Each layer is a group, with its variables under vars/ by number.
 * A group is named after the attribute that holds the layer or, in a list, after its class. */
#include "formats/keras/reading.h"
#include "formats/strings.h"

/* A group that is being read: a layer, or a list that one holds. */
typedef struct {
    Layer *layer;
    const char *list; /* its path from the layer's group; "" for that group itself */
    int depth;
} Place;

bool weights_add_dataset(const WeightsFile *file, Layer *layer, const char *name,
                         Hdf5Object *dataset, Error *error) {
    Traits traits = {0};
    if (!hdf5_describe(file->hdf5, dataset, &traits, error))
        return false;
    Variable *variable = layer_add_variable(file->keras, layer, name, error);
    if (!variable)
        return false;
    variable->traits = traits;
    variable->file = file->file;
    return true;
}

/* Damage to one group leaves the others to show. A limit or a cancellation does not. */
static bool go_on(const WeightsFile *file, const Layer *layer, const char *name, Error *error) {
    if (error->kind != ERROR_DAMAGED && error->kind != ERROR_MISSING)
        return false;
    Model *model = file->keras->load->model;
    model_add_problem(model, "%s: '%s%s%s' is left out: %s", model->files.items[file->file].path,
                      layer->path, *layer->path ? "." : "", name, error->text);
    file->keras->is_partial = true;
    return true;
}

static const char *own_name(const WeightsFile *file, Hdf5Object *variables) {
    return meta_text(hdf5_attributes(file->hdf5, variables, &(Error){0}), "name");
}

static Hdf5Object *find_variables(const WeightsFile *file, Hdf5Object *group) {
    Hdf5Object *found = hdf5_find(file->hdf5, group, "vars", &(Error){0});
    return found && hdf5_kind(found) == HDF5_GROUP ? found : NULL;
}

static bool holds_state(const char *key) {
    static const char *const words[] = {"optimizer", "metric", "tracker", "seed_generator"};
    for (int i = 0; i < COUNT_OF(words); i++)
        if (strstr(key, words[i]))
            return true;
    return false;
}

/* Where the class of a layer in a list is all that its name would say, "layers" is left out. */
static const char *label_of_group(Keras *keras, const char *key) {
    if (text_starts(key, "layers/"))
        key += strlen("layers/");
    return strings_replace(arena_string(&keras->arena, key), '/', '.');
}

static Layer *add_layer(Keras *keras, Place place, const char *key, const char *name,
                        Error *error) {
    bool is_optimizer = text_equal(key, "optimizer");
    bool is_state = place.layer->sort == SORT_STATE || is_optimizer ||
                    text_starts(key, "metrics/") || text_starts(key, "_metrics/");
    /* A model that is its own class may hold more, under any name. */
    bool may_be_state = !*place.list && holds_state(key);
    bool goes_by_group = !name || is_state;
    Layer *layer =
        layer_add(keras, place.layer, goes_by_group ? label_of_group(keras, key) : name, error);
    if (!layer)
        return NULL;
    layer->is_named_as_state = may_be_state;
    layer->attribute = *place.list ? NULL : arena_string(&keras->arena, key);
    if (is_state)
        layer->sort = SORT_STATE;
    else if (*place.list)
        class_from_group(keras, layer, text_after_last(key, '/'));
    else
        class_from_name(keras, layer);
    return layer;
}

static Layer *layer_of_group(const WeightsFile *file, Place place, const char *key,
                             Hdf5Object *variables, Error *error) {
    Keras *keras = file->keras;
    const char *name = own_name(file, variables);
    Layer *layer = layer_find(keras, &keras->by_name, place.layer, name);
    if (!layer || layer->is_stored || !layer->entry || config_layers(place.layer))
        layer = add_layer(keras, place, key, name, error);
    if (layer)
        layer_enter(keras, &keras->by_group, place.layer, key, layer);
    return layer;
}

static const char *key_in(Keras *keras, Place place, const char *name) {
    if (text_equal(name, "_layer_checkpoint_dependencies")) /* in Keras 2.13 */
        name = "layers";
    return *place.list ? arena_printf(&keras->arena, "%s/%s", place.list, name) : name;
}

static Place step_to(Keras *keras, Place place, const char *key) {
    Layer *known = layer_find(keras, &keras->by_group, place.layer, key);
    return known ? (Place){known, "", place.depth + 1} : (Place){place.layer, key, place.depth + 1};
}

static bool read_group(const WeightsFile *file, Place place, Hdf5Object *group, Error *error);

static bool enter_group(const WeightsFile *file, Place place, const char *name, Hdf5Object *group,
                        Error *error) {
    Keras *keras = file->keras;
    /* On Windows, some versions wrote a whole path as one name. */
    char *rest = arena_string(&keras->arena, name);
    while (strchr(rest, '\\') && place.depth < LIMIT_NESTING)
        place = step_to(keras, place, key_in(keras, place, strsep(&rest, "\\")));
    const char *key = key_in(keras, place, rest);
    Place inside = step_to(keras, place, key);
    Hdf5Object *variables = *inside.list ? find_variables(file, group) : NULL;
    if (variables) {
        inside = (Place){layer_of_group(file, place, key, variables, error), "", inside.depth};
        if (!inside.layer)
            return false;
    }
    return read_group(file, inside, group, error);
}

static bool read_link(const WeightsFile *file, Place place, Hdf5Object *group, const Hdf5Link *link,
                      Error *error) {
    Keras *keras = file->keras;
    if (!keras_spend(keras, strlen(place.list) + strlen(link->name), error))
        return false;
    Hdf5Object *object = hdf5_follow(file->hdf5, group, link, error);
    if (!object)
        return false;
    if (hdf5_kind(object) == HDF5_GROUP)
        return enter_group(file, place, link->name, object, error);
    if (hdf5_kind(object) != HDF5_DATASET)
        return true;
    const char *key = key_in(keras, place, link->name);
    const char *name =
        text_starts(key, "vars/") ? key + strlen("vars/") : label_of_group(keras, key);
    return weights_add_dataset(file, place.layer, name, object, error);
}

static int64_t last_address(const WeightsFile *file, Hdf5Object *group) {
    Hdf5Links links = {0};
    if (!group || !hdf5_list(file->hdf5, group, &links, &(Error){0}) || !links.count)
        return NONE;
    return links.items[links.count - 1].address;
}

static int by_address(int a, int b, void *context) {
    const int64_t *addresses = context;
    return COMPARE(addresses[a], addresses[b]);
}

/* The file does not keep the order of a model's layers, but they were written in it. A small object
 * may fill an earlier gap, so a layer goes by the furthest of three of its own. */
static const int *order_of_writing(const WeightsFile *file, Hdf5Object *list, Hdf5Links links) {
    int64_t *addresses = mem_array(int64_t, links.count);
    int *order = arena_array(&file->keras->arena, int, links.count);
    for (int i = 0; i < links.count; i++) {
        Hdf5Object *group = hdf5_follow(file->hdf5, list, &links.items[i], &(Error){0});
        int64_t inside = last_address(file, group);
        int64_t of_variable = group ? last_address(file, find_variables(file, group)) : NONE;
        addresses[i] = MAX(links.items[i].address, MAX(inside, of_variable));
        order[i] = i;
    }
    sort_indices(order, links.count, by_address, addresses);
    free(addresses);
    return order;
}

static bool read_group(const WeightsFile *file, Place place, Hdf5Object *group, Error *error) {
    if (place.depth >= LIMIT_NESTING)
        return fail(error, "groups nest past the limit of %d levels", LIMIT_NESTING);
    if (!place.layer->is_stored && !class_add_parts(file->keras, place.layer, error))
        return false;
    place.layer->is_stored = true;
    Hdf5Links links;
    if (!hdf5_list(file->hdf5, group, &links, error))
        return false;
    bool lacks_order = text_equal(place.list, "layers") && !config_layers(place.layer);
    const int *order = lacks_order ? order_of_writing(file, group, links) : NULL;
    for (int i = 0; i < links.count; i++) {
        const Hdf5Link *link = &links.items[order ? order[i] : i];
        if (!read_link(file, place, group, link, error) &&
            !go_on(file, place.layer, link->name, error))
            return false;
    }
    return true;
}

bool weights_read(const WeightsFile *file, Error *error) {
    return read_group(file, (Place){keras_root(file->keras), "", 0}, hdf5_root(file->hdf5), error);
}

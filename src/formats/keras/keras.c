/* The files of a Keras model. A .keras is a zip of config.json, metadata.json and the weights. The
 * same three may lie in a folder, and the weights may be shards that a JSON file lists. */
#include "formats/keras/keras.h"

#include "formats/keras/reading.h"

#define WEIGHTS "model.weights.h5"
#define INDEX "model.weights.json"
#define WEIGHTS_ENDING ".weights.h5"
#define INDEX_ENDING ".weights.json"

static bool has_member(const Load *load, const char *name) {
    return zip_member_find(load->zip, name) != NONE;
}

static bool is_index(const Load *load) {
    return text_ends(load->bytes->name, INDEX_ENDING) && strstr(load->head, "\"weight_map\"");
}

/* A model's own group of variables is mostly empty, and has only numbers in it. */
static bool has_numbered_variables(Hdf5 *file) {
    Error error;
    Hdf5Object *variables = hdf5_find(file, hdf5_root(file), "vars", &error);
    Hdf5Links links;
    if (!variables || hdf5_kind(variables) != HDF5_GROUP ||
        !hdf5_list(file, variables, &links, &error))
        return false;
    return !links.count || text_equal(links.items[0].name, "0");
}

static bool has_weights(const Load *load) {
    Arena scratch = {0};
    Hdf5 *file = hdf5_open(load->bytes, &scratch, &(Error){0});
    bool has = file && (legacy_has_signs(hdf5_attributes(file, hdf5_root(file), &(Error){0})) ||
                        has_numbered_variables(file));
    hdf5_close(file);
    arena_free(&scratch);
    return has;
}

static bool recognise(const Load *load) {
    if (load->zip)
        return has_member(load, "config.json") &&
               (has_member(load, "metadata.json") || text_ends(load->bytes->name, ".keras")) &&
               (has_member(load, WEIGHTS) || has_member(load, INDEX) ||
                has_member(load, "model.weights.npz"));
    if (is_index(load))
        return true;
    /* A later shard has nothing but its name to tell it by. */
    return hdf5_recognise(load) &&
           (text_ends(load->bytes->name, WEIGHTS_ENDING) || has_weights(load));
}

static const char *path_beside(Keras *keras, const char *name) {
    Arena *arena = &keras->load->model->arena;
    return path_join(arena, path_folder(arena, keras->load->bytes->name), name);
}

static Bytes *open_member(Load *load, const char *name, bool is_document, Error *error) {
    int64_t index = zip_member_find(load->zip, name);
    if (index == NONE) {
        error_set_as(error, ERROR_MISSING, "%s is not in the archive", name);
        return NULL;
    }
    return is_document ? zip_member_open_document(load->zip, index, error)
                       : zip_member_open(load->zip, index, error);
}

static const cJSON *read_document(Keras *keras, const char *name, Error *error) {
    Load *load = keras->load;
    Bytes *bytes = load->zip ? open_member(load, name, true, error)
                             : store_open(load->store, path_beside(keras, name), error);
    return bytes ? json_read(&keras->arena, bytes, 0, bytes->size, error) : NULL;
}

/* Beside loose weights, a config.json may be missing or another library's. */
static bool read_config(Keras *keras, Error *error) {
    Load *load = keras->load;
    const cJSON *config = read_document(keras, "config.json", error);
    if (!config_is_object(config)) {
        if (load->zip)
            model_add_problem(load->model, "%s: its config is ignored: %s", load->bytes->name,
                              config ? "it names no class of model" : error->text);
        return true;
    }
    const cJSON *about = read_document(keras, "metadata.json", error);
    for (const cJSON *item = cJSON_IsObject(about) ? about->child : NULL; item; item = item->next)
        meta_add_json(&load->model->arena, load->part->metadata, item->string, item);
    const char *version = json_string(about, "keras_version");
    keras->is_keras_2 = version && text_starts(version, "2");
    return config_read(keras, config, error);
}

static bool read_weights(Keras *keras, const Load *of_file, Error *error) {
    WeightsFile file = {keras, hdf5_open(of_file->bytes, &of_file->model->arena, error),
                        of_file->file};
    if (!file.hdf5)
        return false;
    const char *name = text_after_last(of_file->bytes->name, '/');
    bool is_alone = of_file == keras->load;
    bool ok = true;
    if (is_alone && legacy_has_signs(hdf5_attributes(file.hdf5, hdf5_root(file.hdf5), error)))
        ok = legacy_read(&file, error);
    else if (is_alone && text_equal(name, WEIGHTS))
        ok = read_config(keras, error) && weights_read(&file, error);
    else
        ok = weights_read(&file, error);
    hdf5_report_faults(file.hdf5, of_file->model);
    hdf5_close(file.hdf5);
    return ok;
}

/* Weights that cannot be read leave the layers and the graph to show. */
static bool read_other_file(Keras *keras, const char *name, Error *error) {
    Load *load = keras->load;
    Load other = *load;
    if (load->zip)
        other.bytes = open_member(load, name, false, error);
    else
        load_open_beside(load, path_beside(keras, name), &other, error);
    if (other.bytes && read_weights(keras, &other, error))
        return true;
    if (error->kind != ERROR_DAMAGED && error->kind != ERROR_MISSING)
        return fail_in(error, "%s", name);
    keras->is_partial = true;
    load_report_unread(load->model, load->zip ? load->bytes->name : path_beside(keras, name),
                       error);
    return true;
}

static bool add_shard(Map *shards, const cJSON *name, Error *error) {
    if (!cJSON_IsString(name) || strchr(name->valuestring, '/') ||
        !path_stays_inside(name->valuestring))
        return fail_damaged(error, "its weight_map names a shard that is no file beside it");
    *map_at(shards, name->valuestring) = 0;
    return shards->keys.count <= LIMIT_FILES || fail(error, "it lists too many shards");
}

static bool list_shards(const cJSON *index, Map *shards, Error *error) {
    const cJSON *map = json_get(index, "weight_map");
    if (!cJSON_IsObject(map) || !map->child)
        return fail_damaged(error, "a shard index without a weight_map");
    for (const cJSON *entry = map->child; entry; entry = entry->next) {
        if (!cJSON_IsArray(entry) && !add_shard(shards, entry, error))
            return false;
        for (const cJSON *name = entry->child; name; name = name->next)
            if (!add_shard(shards, name, error))
                return false;
    }
    return true;
}

static int by_shard_name(int a, int b, void *context) {
    const MapKey *keys = context;
    return text_compare_naturally(keys[a].name, keys[b].name);
}

/* In order, since a layer's name is in the first shard that has a part of it. */
static bool read_shards(Keras *keras, const cJSON *index, Error *error) {
    Map shards = {0};
    bool ok = list_shards(index, &shards, error);
    int count = ok ? shards.keys.count : 0;
    int *order = arena_array(&keras->arena, int, count);
    for (int i = 0; i < count; i++) {
        order[i] = i;
        if (!keras->load->zip)
            store_expect(keras->load->store, path_beside(keras, shards.keys.items[i].name), 0,
                         HEAD_BYTES);
    }
    sort_indices(order, count, by_shard_name, shards.keys.items);
    for (int i = 0; ok && i < count; i++)
        ok = read_other_file(keras, shards.keys.items[order[i]].name, error);
    map_free(&shards);
    return ok;
}

static bool read_index(Keras *keras, Error *error) {
    Bytes *bytes = keras->load->bytes;
    const cJSON *index = json_read(&keras->arena, bytes, 0, bytes->size, error);
    bool has_config = text_equal(text_after_last(bytes->name, '/'), INDEX);
    return index && (!has_config || read_config(keras, error)) && read_shards(keras, index, error);
}

static bool read_archive(Keras *keras, Error *error) {
    if (!read_config(keras, error))
        return false;
    if (has_member(keras->load, WEIGHTS))
        return read_other_file(keras, WEIGHTS, error);
    if (!has_member(keras->load, INDEX))
        return fail(error, "its weights are pickled in model.weights.npz, which is not read; load "
                           "the model in Keras, and save it again");
    const cJSON *index = read_document(keras, INDEX, error);
    return index && read_shards(keras, index, error);
}

/* NAME_00001.weights.h5 is a shard if NAME.weights.json is beside it. */
static void doubt_if_shard(Keras *keras) {
    enum { DIGITS = 5 };
    const char *path = keras->load->bytes->name;
    const char *number = text_after_last(path, '_');
    if (number == path || strspn(number, "0123456789") != DIGITS ||
        !text_equal(number + DIGITS, WEIGHTS_ENDING))
        return;
    const char *index =
        arena_printf(&keras->arena, "%.*s" INDEX_ENDING, (int)(number - 1 - path), path);
    if (store_has(keras->load->store, index))
        model_add_doubt(keras->load->model, DOUBT_LEFT_OUT, 1,
                        "%s is one shard; for the whole model, open %s", path, index);
}

static bool read_files(Keras *keras, Error *error) {
    if (keras->load->zip)
        return read_archive(keras, error);
    if (is_index(keras->load))
        return read_index(keras, error);
    doubt_if_shard(keras);
    return read_weights(keras, keras->load, error);
}

/* The latest problem says why there is nothing. */
static bool check_any(const Keras *keras, Error *error) {
    const Messages *problems = &keras->load->model->problems;
    if (keras->layers.count > 1 || keras_root(keras)->variables || !keras->is_partial ||
        !problems->count)
        return true;
    return fail_damaged(error,
                        "%s; no part of this Keras model can be read, so copy or save it again",
                        *vec_last(problems));
}

static bool load_keras(Load *load, Error *error) {
    Keras keras;
    keras_begin(&keras, load);
    bool ok =
        read_files(&keras, error) && check_any(&keras, error) && keras_add_tensors(&keras, error);
    if (ok)
        keras_add_graph(&keras);
    keras_end(&keras);
    return ok;
}

const Format format_keras = {"Keras", recognise, load_keras};

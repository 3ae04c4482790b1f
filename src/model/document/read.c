#include "model/document/document.h"

#include "base/number.h"
#include "model/profile.h"
#include "tensor/stored.h"

#include <errno.h>

const char *document_text(Model *model, const cJSON *json, const char *key) {
    return arena_string_or_null(&model->arena, json_string(json, key));
}

bool document_check_word(const cJSON *json, Error *error) {
    return !cJSON_IsString(json) || strlen(json->valuestring) <= LIMIT_WORD_BYTES ||
           fail(error, "'%.20s...' is over the limit of %s bytes for a size, dtype or device",
                json->valuestring, number_grouped(LIMIT_WORD_BYTES).text);
}

bool document_check_words(const cJSON *json, Error *error) {
    return document_check_word(json_get(json, "dtype"), error) &&
           document_check_word(json_get(json, "device"), error) &&
           document_check_word(json_get(json, "container"), error);
}

const DType *document_dtype(Model *model, const cJSON *json) {
    const char *name = json_string(json, "dtype");
    if (!name)
        return NULL;
    const DType *known = dtype_named(name);
    if (known)
        return known;
    DType *unknown = arena_new(&model->arena, DType);
    *unknown = (DType){.name = arena_string(&model->arena, name), .block_elements = 1};
    return unknown;
}

static bool read_integer(const cJSON *json, Repr repr, int64_t *number) {
    if (cJSON_IsBool(json)) {
        *number = cJSON_IsTrue(json);
        return true;
    }
    if (!cJSON_IsString(json)) {
        if (!json_to_int(json, number))
            return false;
        if (repr == REPR_BOOL)
            return *number == 0 || *number == 1;
        return repr == REPR_I64 || *number >= 0;
    }
    if (repr == REPR_I64)
        return text_to_int(json->valuestring, number);
    char *end;
    errno = 0;
    *number = (int64_t)strtoull(json->valuestring, &end, 10);
    return repr == REPR_U64 && text_is_digit(*json->valuestring) && !*end && !errno;
}

bool document_read_value(Model *model, const cJSON *json, Repr repr, void *values, int64_t index) {
    double real;
    switch (repr) {
    case REPR_F32:
        if (!json_to_real(json, &real))
            return false;
        ((float *)values)[index] = (float)real;
        return true;
    case REPR_F64:
        return json_to_real(json, (double *)values + index);
    case REPR_C128:
        return cJSON_IsArray(json) && cJSON_GetArraySize(json) == 2 &&
               json_to_real(json->child, (double *)values + 2 * index) &&
               json_to_real(json->child->next, (double *)values + 2 * index + 1);
    case REPR_TEXT:
        if (cJSON_IsString(json))
            ((const char **)values)[index] = arena_string(&model->arena, json->valuestring);
        return cJSON_IsString(json);
    default:
        return read_integer(json, repr, (int64_t *)values + index);
    }
}

typedef VEC(const cJSON *) Leaves;

static void collect_leaves(const cJSON *json, bool pairs, Leaves *leaves) {
    bool is_pair = pairs && json->child && !cJSON_IsArray(json->child);
    if (!cJSON_IsArray(json) || is_pair) {
        vec_push(leaves, json);
        return;
    }
    for (const cJSON *item = json->child; item; item = item->next)
        collect_leaves(item, pairs, leaves);
}

static bool read_values(Model *model, const cJSON *json, Array *array, Error *error) {
    Repr repr = array->dtype->repr;
    Leaves leaves = {0};
    collect_leaves(json, repr == REPR_C128, &leaves);
    void *values = arena_alloc(&model->arena, leaves.count, repr_size(repr));
    bool ok = leaves.count == array->count ||
              fail(error, "it has %s, and its shape needs %s",
                   number_counted(leaves.count, "value").text, number_grouped(array->count).text);
    for (int i = 0; ok && i < leaves.count; i++)
        ok = document_read_value(model, leaves.items[i], repr, values, i) ||
             fail(error, "value %d is not one of dtype %s", i, array->dtype->name);
    if (ok)
        stored_attach_decoded(array, &model->arena, values);
    vec_free(&leaves);
    return ok;
}

bool document_read_array(Model *model, const cJSON *json, Array *array, Error *error) {
    *array = (Array){.dtype = document_dtype(model, json), .rank = NONE};
    const cJSON *shape = json_get(json, "shape");
    const cJSON *values = json_get(json, "values");
    if (!document_check_words(json, error))
        return false;
    if (!shape || cJSON_IsNull(shape))
        return true;
    int64_t sizes[LIMIT_RANK];
    int64_t rank = 0;
    bool whole = cJSON_IsArray(shape);
    for (const cJSON *size = shape->child; size; size = size->next) {
        if (!json_to_int(size, &sizes[MIN(rank, LIMIT_RANK - 1)]))
            whole = false;
        rank++;
    }
    if (!whole)
        return fail(error, "its shape is not a list of whole numbers");
    if (!array_set_shape(array, &model->arena, sizes, rank, error))
        return false;
    bool has_values = values && !cJSON_IsNull(values);
    bool decodable = array->dtype && array->dtype->repr != REPR_NONE;
    if (has_values && decodable)
        return read_values(model, values, array, error);
    return true;
}

int document_module(Model *model, const char *path) {
    int listed = model_find_module(model, path); /* this also finds labels that have dots */
    return listed == NONE ? model_add_module(model, path) : listed;
}

/* Where the "label" starts in the path that it ends; 0 without one. */
static size_t label_start(const cJSON *json, const char *path) {
    const char *label = json_string(json, "label");
    return label && *label && text_ends(path, label) ? strlen(path) - strlen(label) : 0;
}

static int add_module(Model *model, const cJSON *json, const char *path) {
    size_t start = label_start(json, path);
    if (!*path || !json_string(json, "label"))
        return document_module(model, path);
    size_t parent_length = start ? start - 1 : 0; /* without the dot */
    int parent = document_module(model, arena_substring(&model->arena, path, parent_length));
    int child = model_add_child(model, parent, path + start, strlen(path + start));
    return child == NONE ? parent : child;
}

static bool read_module(Model *model, const cJSON *json, Error *error) {
    const char *path = json_string(json, "path");
    if (!path)
        return fail(error, "a module has no path");
    int index = add_module(model, json, path);
    Module *module = model_edit_module(model, index);
    module->type = document_text(model, json, "type");
    module->type_guessed = module->type && cJSON_IsTrue(json_get(json, "type_guessed"));
    module->config = document_text(model, json, "config");
    module->profile = profile_read(&model->arena, json);
    return true;
}

static bool read_tensor(Model *model, const cJSON *json, Error *error) {
    const char *path = json_string(json, "path");
    const char *module = json_string(json, "module");
    if (!path)
        return fail(error, "a tensor has no path");
    Traits traits = {.array.rank = NONE};
    Tensor *tensor = module
                         ? model_add_tensor_in(model, document_module(model, module), path, error)
                         : model_add_tensor(model, path, error);
    if (!tensor || !document_read_array(model, json, &traits.array, error))
        return fail_in(error, "tensor '%s'", path);
    if (module)
        model_move_tensor(model, model_tensor_count(model) - 1, tensor->module,
                          label_start(json, path));
    const Array *array = &traits.array;
    const cJSON *trainable = json_get(json, "trainable");
    const char *kind_name = json_string(json, "kind");
    int kind = text_index(kind_name, kind_names);
    if (kind_name && kind == NONE)
        model_add_note(model, "tensor '%s': the kind '%s' is not parameter, buffer or array", path,
                       kind_name);
    tensor->kind = kind == NONE ? KIND_UNRECORDED : kind;
    tensor->kind_guessed = cJSON_IsTrue(json_get(json, "kind_guessed"));
    tensor->undecoded = cJSON_IsTrue(json_get(json, "undecoded"));
    if (cJSON_IsBool(trainable))
        tensor->trainable = cJSON_IsTrue(trainable) ? TRAINABLE_YES : TRAINABLE_NO;
    traits.device = document_text(model, json, "device");
    traits.note = document_text(model, json, "note");
    traits.bytes =
        json_int(json, "bytes", array->dtype ? dtype_bytes(array->dtype, array->count) : 0);
    if (array->count && !traits.bytes && !json_get(json, "bytes"))
        model_add_note(model,
                       "tensor '%s': its bytes are not counted, since its dtype has no known size",
                       path);
    tensor_describe(tensor, &traits);
    return traits.bytes >= 0 || fail(error, "tensor '%s': its bytes are negative", path);
}

static bool read_link(Model *model, const cJSON *json, const char *key, int index, int *link,
                      Error *error) {
    const char *path = json_string(json, key);
    *link = path ? model_find_tensor(model, path) : NONE;
    if (path && (*link == NONE || *link == index))
        return fail(error, "tensor '%s': its %s, '%s', is no other tensor",
                    tensor_path(model_tensor(model, index)), key, path);
    return true;
}

static void read_alias(Model *model, const cJSON *json, int index) {
    const char *alias = json_string(json, "alias");
    if (!alias)
        return;
    Text prefix = {0};
    model_add_path(&prefix, model, ROOT_MODULE, model_tensor(model, index)->module);
    if (prefix.length)
        text_add(&prefix, ".");
    if (!text_starts(alias, text_string(&prefix)) ||
        !model_alias_tensor(model, index, alias + prefix.length))
        model_add_note(model, "tensor '%s': its alias, '%s', is taken or lies outside its module",
                       tensor_path(model_tensor(model, index)), alias);
    text_free(&prefix);
}

/* Links are read once all tensors are known. They lead to tensors that are counted themselves. */
static bool link_tensors(Model *model, const cJSON *list, int first, Error *error) {
    Tensor *tensors = model->tensors.items;
    int index = first;
    for (const cJSON *json = list ? list->child : NULL; json; json = json->next) {
        if (!read_link(model, json, "tied_to", index, &tensors[index].tied_to, error) ||
            !read_link(model, json, "piece_of", index, &tensors[index].piece_of, error))
            return false;
        read_alias(model, json, index);
        index++;
    }
    for (index = first; index < model_tensor_count(model); index++) {
        Tensor *tensor = &tensors[index];
        const Tensor *original = tensor->tied_to == NONE ? NULL : &tensors[tensor->tied_to];
        if (original && original->tied_to != NONE)
            return fail(error, "tensor '%s': it is tied to '%s', which is tied itself",
                        tensor_path(tensor), tensor_path(original));
    }
    return true;
}

static bool read_device(Model *model, const cJSON *json, Error *error) {
    const char *name = document_text(model, json, "name");
    if (!name)
        return fail(error, "a device has no name");
    vec_push(&model->devices, {name, MAX(json_int(json, "used", NONE), NONE),
                               MAX(json_int(json, "capacity", NONE), NONE)});
    return true;
}

static bool read_note(Model *model, const cJSON *json, Error *error) {
    if (!cJSON_IsString(json))
        return fail(error, "a note is not a string");
    model_add_note(model, "%s", json->valuestring);
    return true;
}

/* A kind of a later release is taken for a guess. Undecoded tensors bring their own doubt. */
static bool read_doubt(Model *model, const cJSON *json, Error *error) {
    const char *name = json_string(json, "kind");
    const char *message = json_string(json, "message");
    int64_t count = json_int(json, "count", 1);
    if (!name || !message || count < 1 || count > INT32_MAX)
        return fail(error, "a doubt needs a kind, a message and a count above 0");
    int kind = text_index(name, doubt_names);
    if (kind == NONE)
        kind = DOUBT_ASSUMED;
    if (kind != DOUBT_UNDECODED)
        doubts_add(&model->doubts, &model->arena, kind, (int)count, "%s", message);
    return true;
}

static bool read_list(Model *model, const cJSON *document, const char *key,
                      bool (*read)(Model *, const cJSON *, Error *), Error *error) {
    const cJSON *list = json_get(document, key);
    if (list && !cJSON_IsArray(list) && !cJSON_IsNull(list))
        return fail(error, "'%s' is not a list", key);
    for (const cJSON *item = list ? list->child : NULL; item; item = item->next)
        if (!read(model, item, error))
            return false;
    return true;
}

bool document_read_remarks(Model *model, const cJSON *json, Error *error) {
    return read_list(model, json, "notes", read_note, error) &&
           read_list(model, json, "doubts", read_doubt, error);
}

bool document_read(Model *model, const cJSON *document, Error *error) {
    int64_t version = json_int(document, "tenscope", 0);
    if (version < 1)
        return fail(
            error,
            "JSON, but not a model document: it has no \"tenscope\": 1; for the model that it belongs to, name its folder");
    if (version > DOCUMENT_VERSION)
        return fail(error, "a model document of version %lld; this tenscope reads up to %d",
                    (long long)version, DOCUMENT_VERSION);
    if (json_string(document, "name"))
        model_edit_module(model, ROOT_MODULE)->label = document_text(model, document, "name");
    model->unordered |= cJSON_IsTrue(json_get(document, "unordered"));
    const cJSON *metadata = json_get(document, "metadata");
    const cJSON *graph = json_get(document, "graph");
    for (const cJSON *item = cJSON_IsObject(metadata) ? metadata->child : NULL; item;
         item = item->next)
        meta_add_json(&model->arena, &model->metadata, item->string, item);
    int first = model_tensor_count(model);
    return read_list(model, document, "modules", read_module, error) &&
           read_list(model, document, "tensors", read_tensor, error) &&
           link_tensors(model, json_get(document, "tensors"), first, error) &&
           read_list(model, document, "devices", read_device, error) &&
           document_read_remarks(model, document, error) &&
           (!cJSON_IsObject(graph) || model->graph ||
            document_read_graph(model, model_whole(model), graph, error));
}

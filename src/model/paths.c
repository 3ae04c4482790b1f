/* Tensors by path. A path is not kept as long as the labels above a tensor spell it. */
#include "base/number.h"
#include "model/modules.h"

/* The length of a module's path with a dot after it; 0 for the root. */
static size_t prefix_length(const Model *model, int module) {
    size_t length = 0;
    for (; module != ROOT_MODULE; module = model_module(model, module)->parent)
        length += model_module(model, module)->label_length + 1;
    return length;
}

static bool is_prefix_of(const Model *model, int module, const char *text, size_t length) {
    for (; module != ROOT_MODULE; module = model_module(model, module)->parent) {
        const Module *own = model_module(model, module);
        if (length <= (size_t)own->label_length || text[length - 1] != '.')
            return false;
        length -= own->label_length + 1;
        if (memcmp(text + length, own->label, own->label_length) != 0)
            return false;
    }
    return !length;
}

static void add_prefix(Text *text, const Model *model, int module) {
    size_t length = prefix_length(model, module);
    char *end = text_extend(text, length) + length;
    for (; module != ROOT_MODULE; module = model_module(model, module)->parent) {
        const Module *own = model_module(model, module);
        *--end = '.';
        end -= own->label_length;
        memcpy(end, own->label, own->label_length);
    }
}

/* NULL when it has to be put together. */
static const char *kept_path(const Tensor *tensor) {
    return tensor->label_is_path ? tensor->label : tensor_traits(tensor)->path;
}

const char *tensor_add_path(Text *text, const Tensor *tensor) {
    const char *kept = kept_path(tensor);
    if (!kept)
        add_prefix(text, tensor_traits(tensor)->model, tensor->module);
    text_add(text, kept ? kept : tensor->label);
    return text_string(text);
}

const char *tensor_peek_path(const Tensor *tensor, Text *scratch) {
    const char *kept = kept_path(tensor);
    if (kept)
        return kept;
    text_clear(scratch);
    return tensor_add_path(scratch, tensor);
}

const char *tensor_path_start(const Tensor *tensor) {
    const char *start = kept_path(tensor);
    if (start)
        return start;
    const Model *model = tensor_traits(tensor)->model;
    const Module *module = model_module(model, tensor->module);
    while (module->parent != ROOT_MODULE)
        module = model_module(model, module->parent);
    return module->label;
}

bool tensor_has_path(const Tensor *tensor, const char *path, size_t length) {
    const char *kept = kept_path(tensor);
    const char *end = kept ? kept : tensor->label;
    size_t end_length = strlen(end);
    if (end_length > length || memcmp(path + length - end_length, end, end_length) != 0)
        return false;
    int module = kept ? ROOT_MODULE : tensor->module;
    return is_prefix_of(tensor_traits(tensor)->model, module, path, length - end_length);
}

/* A path on its way into the index. */
typedef struct {
    const char *text;
    size_t length;
    uint64_t hash;
} Key;

static Key key_of(const char *path) {
    size_t length = strlen(path);
    return (Key){path, length, hash_bytes(hash_seed(), path, length)};
}

/* The entries of paths that were given up stay in the index, and match nothing. */
static int find_tensor(const Model *model, Key key) {
    HashSearch search = hash_search(key.hash);
    for (int at; (at = hash_index_next(&model->tensors_by_path, &search)) != NONE;)
        if (tensor_has_path(model_tensor(model, at), key.text, key.length))
            return at;
    return NONE;
}

int model_find_tensor(const Model *model, const char *path) {
    return find_tensor(model, key_of(path));
}

/* Room that stays unused is never touched. Packed weights add up to half as many tensors again. */
void model_expect(Model *model, int tensors) {
    tensors = MIN(tensors, LIMIT_TENSORS / 8); /* it is only what a file claims */
    int total = model->tensors.count + tensors + tensors / 2;
    vec_reserve(&model->tensors, total);
    hash_index_reserve(&model->tensors_by_path, total);
}

/* The path itself or, if that is taken, "PATH#2" and so on. */
static Key free_key(Model *model, const char *path) {
    Key key = key_of(path);
    int first = find_tensor(model, key);
    if (first == NONE)
        return key;
    int *copies = map_entry(&model->copies, first, "", 0);
    do {
        *copies = MAX(*copies, 1) + 1;
        key = key_of(arena_printf(&model->arena, "%s#%d", path, *copies));
    } while (find_tensor(model, key) != NONE);
    model_add_note(model, "'%s' is the name of more than one tensor; one is listed as '%s'", path,
                   key.text);
    return key;
}

/* It has no module and no label yet. */
static Tensor *push_tensor(Model *model, Key key) {
    if (!model->shared_traits.count)
        model_share_traits(model, &(Traits){.array.rank = NONE});
    hash_index_add(&model->tensors_by_path, key.hash, model->tensors.count);
    vec_push(&model->tensors, {.traits = model->shared_traits.items[0],
                               .file = NONE,
                               .tied_to = NONE,
                               .piece_of = NONE,
                               .kind = KIND_UNRECORDED});
    return vec_last(&model->tensors);
}

static bool check_room(const Model *model, Error *error) {
    return model->tensors.count < LIMIT_TENSORS ||
           fail(error, "over the limit of %s tensors", number_grouped(LIMIT_TENSORS).text);
}

/* A tensor whose path its modules do not spell has it in traits of its own. */
static void set_name(Model *model, Tensor *tensor, int module, const char *path,
                     size_t label_start) {
    bool spelled = !label_start || is_prefix_of(model, module, path, label_start);
    if (!spelled || tensor_traits(tensor)->path) {
        Traits *own = tensor_edit(tensor);
        if (!text_equal(own->path, path))
            own->path = arena_string(&model->arena, path);
        tensor->label = own->path + label_start;
    } else if (label_start) {
        tensor->label = model_intern(model, path + label_start);
    } else if (path != tensor->label) {
        tensor->label = arena_string(&model->arena, path);
    }
    tensor->module = module;
    tensor->label_is_path = !label_start;
}

Tensor *model_add_tensor_in(Model *model, int module, const char *path, Error *error) {
    if (!check_room(model, error))
        return NULL;
    Key key = free_key(model, path);
    Tensor *tensor = push_tensor(model, key);
    set_name(model, tensor, module, key.text, 0);
    return tensor;
}

static size_t common_length(const char *a, const char *b, size_t most) {
    enum { WORD = sizeof(uint64_t) };
    size_t length = 0;
    while (length + WORD <= most && load_le(a + length, WORD) == load_le(b + length, WORD))
        length += WORD;
    while (length < most && a[length] == b[length])
        length++;
    return length;
}

/* Neighbours in a file share most of their path, so this starts from the last tensor's module. */
static int module_of_path(Model *model, Key key, const char **label) {
    Text *prefix = &model->latest.prefix;
    size_t shared = common_length(key.text, text_string(prefix), MIN(key.length, prefix->length));
    size_t start = prefix->length;
    int module = model->latest.module;
    while (start && (start > shared || start == key.length)) {
        start -= model_module(model, module)->label_length + 1;
        module = model_module(model, module)->parent;
    }
    *label = key.text + start;
    model->latest.module = model_descend(model, module, label);
    text_truncate(prefix, start);
    text_append(prefix, key.text + start, *label - key.text - start);
    return model->latest.module;
}

Tensor *model_add_tensor(Model *model, const char *path, Error *error) {
    if (!check_room(model, error))
        return NULL;
    Key key = free_key(model, path);
    const char *label;
    int module = module_of_path(model, key, &label);
    Tensor *tensor = push_tensor(model, key);
    tensor->module = module;
    tensor->label = map_intern(&model->texts, &model->arena, label, key.text + key.length - label);
    tensor->label_is_path = module == ROOT_MODULE;
    return tensor;
}

/* Where a tensor's label would start in another path: where it does now, if the two agree so far.
 */
static size_t label_start_in(const Model *model, const Tensor *tensor, Key key) {
    if (tensor->label_is_path)
        return 0;
    const char *kept = kept_path(tensor);
    size_t start =
        kept ? strlen(kept) - strlen(tensor->label) : prefix_length(model, tensor->module);
    if (start > key.length)
        return 0;
    bool agree = kept ? memcmp(kept, key.text, start) == 0
                      : is_prefix_of(model, tensor->module, key.text, start);
    return agree ? start : 0;
}

int model_copy_tensor(Model *model, int index, const char *path) {
    if (model->tensors.count == LIMIT_TENSORS)
        return NONE;
    Key key = key_of(path);
    Tensor *copy = push_tensor(model, key);
    *copy = *model_tensor(model, index);
    if (tensor_traits(copy)->path)
        copy->traits = arena_copy(&model->arena, tensor_traits(copy), 1, sizeof(Traits));
    set_name(model, copy, copy->module, path, label_start_in(model, copy, key));
    return model->tensors.count - 1;
}

void model_rename_tensor(Model *model, int index, const char *path) {
    Key key = key_of(path);
    Tensor *tensor = model_edit_tensor(model, index);
    set_name(model, tensor, tensor->module, path, label_start_in(model, tensor, key));
    hash_index_add(&model->tensors_by_path, key.hash, index);
}

void model_move_tensor(Model *model, int index, int module, size_t label_start) {
    Tensor *tensor = model_edit_tensor(model, index);
    Text scratch = {0};
    set_name(model, tensor, module, tensor_peek_path(tensor, &scratch), label_start);
    text_free(&scratch);
}

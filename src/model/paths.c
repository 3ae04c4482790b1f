/* Tensors by path. A path is not kept as long as the labels above a tensor spell it.
 *
 * Nearly all tensors lie, with a few others, in the module that their path leads to. Those are
 * found through a chain in that module, which is near in memory to what was used last. The rest are
 * in an index by whole path. Both keep the entries of names that were given up: they match nothing.
 */
#include "base/number.h"
#include "model/modules.h"

enum { LONGEST_CHAIN = 16 };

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

/* Those who ask for one path mostly ask for all, in about the order in which they were added. */
static void prefetch_following(const Tensor *tensor) {
    enum { AHEAD = 24 };
    const Model *model = tensor_traits(tensor)->model;
    int module = MIN(tensor->module + AHEAD, model_module_count(model) - 1);
    __builtin_prefetch(&model_module(model, module)->parent);
    __builtin_prefetch(&model_module(model, MAX(module - 1, 0))->parent);
    __builtin_prefetch((const char *)tensor + AHEAD * sizeof *tensor);
    __builtin_prefetch((const char *)tensor + (AHEAD + 1) * sizeof *tensor);
}

/* NULL when it has to be put together. */
static const char *kept_path(const Tensor *tensor) {
    return tensor->label_is_path ? tensor->label : tensor_traits(tensor)->path;
}

const char *tensor_add_path(Text *text, const Tensor *tensor) {
    const char *kept = kept_path(tensor);
    if (!kept) {
        prefetch_following(tensor);
        add_prefix(text, tensor_traits(tensor)->model, tensor->module);
    }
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

const char *tensor_add_place(Text *text, const Tensor *tensor) {
    add_prefix(text, tensor_traits(tensor)->model, tensor->module);
    text_add(text, tensor->label);
    return text_string(text);
}

const char *tensor_add_name(Text *text, const Tensor *tensor) {
    return tensor->aliased ? tensor_add_place(text, tensor) : tensor_add_path(text, tensor);
}

const char *tensor_peek_name(const Tensor *tensor, Text *scratch) {
    if (!tensor->aliased)
        return tensor_peek_path(tensor, scratch);
    text_clear(scratch);
    return tensor_add_place(scratch, tensor);
}

const char *tensor_path_start(const Tensor *tensor) {
    const char *start = kept_path(tensor);
    if (start)
        return start;
    prefetch_following(tensor);
    const Model *model = tensor_traits(tensor)->model;
    const Module *module = model_module(model, tensor->module);
    while (module->parent != ROOT_MODULE)
        module = model_module(model, module->parent);
    return module->label;
}

bool tensor_has_path(const Tensor *tensor, const char *path, size_t length) {
    const char *kept = tensor_traits(tensor)->path;
    const char *end = kept ? kept : tensor->label;
    size_t end_length = strlen(end);
    if (end_length > length || memcmp(path + length - end_length, end, end_length) != 0)
        return false;
    int module = kept || tensor->label_is_path ? ROOT_MODULE : tensor->module;
    return is_prefix_of(tensor_traits(tensor)->model, module, path, length - end_length);
}

static uint64_t hash_path(const char *path, size_t length) {
    return hash_bytes(hash_seed(), path, length);
}

static int find_in_index(const Model *model, const char *path) {
    if (!model->tensors_by_path.count)
        return NONE;
    size_t length = strlen(path);
    HashSearch search = hash_search(hash_path(path, length));
    for (int at; (at = hash_index_next(&model->tensors_by_path, &search)) != NONE;)
        if (tensor_has_path(model_tensor(model, at), path, length))
            return at;
    return NONE;
}

/* The label is the first `stem_length` bytes of `stem`, and then `suffix`. */
static int find_in_chain(const Model *model, int module, const char *stem, size_t stem_length,
                         const char *suffix) {
    int at = model_module(model, module)->chain;
    for (int left = model_module(model, module)->chain_length; left; left--) {
        const Tensor *tensor = model_tensor(model, at);
        if (tensor->is_chained &&
            (!stem_length || strncmp(tensor->label, stem, stem_length) == 0) &&
            text_equal(tensor->label + stem_length, suffix))
            return at;
        at = tensor->next_in_chain;
    }
    return NONE;
}

int model_find_tensor(const Model *model, const char *path) {
    int found = find_in_index(model, path);
    if (found != NONE || !model->has_chains)
        return found;
    int module = model_follow(model, &path);
    return find_in_chain(model, module, "", 0, path);
}

static bool has_alias(const Model *model, const Tensor *tensor, const char *name, size_t length) {
    return tensor->aliased && text_ends(name, tensor->label) &&
           is_prefix_of(model, tensor->module, name, length - strlen(tensor->label));
}

/* Aliases are in the index of paths. */
int model_find_named(const Model *model, const char *name) {
    int found = model_find_tensor(model, name);
    if (found != NONE || !model->tensors_by_path.count)
        return found;
    size_t length = strlen(name);
    HashSearch search = hash_search(hash_path(name, length));
    for (int at; (at = hash_index_next(&model->tensors_by_path, &search)) != NONE;)
        if (has_alias(model, model_tensor(model, at), name, length))
            return at;
    return NONE;
}

/* True when the path with this change still leads to the module whose chain has the tensor. */
static bool stays_in_chain(const Tensor *tensor, size_t cut, const char *suffix) {
    return tensor->is_chained && cut <= strlen(tensor->label) && *suffix &&
           !strchr(tensor->label, '.') && !strchr(suffix, '.');
}

int model_find_beside(const Model *model, int index, size_t cut, const char *suffix) {
    const Tensor *tensor = model_tensor(model, index);
    if (stays_in_chain(tensor, cut, suffix)) {
        int found = find_in_chain(model, tensor->module, tensor->label, strlen(tensor->label) - cut,
                                  suffix);
        if (found != NONE || !model->tensors_by_path.count)
            return found;
    }
    Text path = {0};
    tensor_add_path(&path, tensor);
    text_truncate(&path, path.length - MIN(cut, path.length));
    text_add(&path, suffix);
    int found = model_find_tensor(model, path.data);
    text_free(&path);
    return found;
}

static void enter_in_index(Model *model, int index) {
    Tensor *tensor = model_edit_tensor(model, index);
    Text scratch = {0};
    const char *path = tensor_peek_path(tensor, &scratch);
    hash_index_add(&model->tensors_by_path, hash_path(path, strlen(path)), index);
    tensor->is_chained = false;
    text_free(&scratch);
}

/* For a tensor in the module that its path leads to. */
static void enter_in_chain(Model *model, int index) {
    Tensor *tensor = model_edit_tensor(model, index);
    Module *module = model_edit_module(model, tensor->module);
    if (module->chain_length == LONGEST_CHAIN) {
        enter_in_index(model, index);
        return;
    }
    tensor->is_chained = true;
    tensor->next_in_chain = module->chain;
    module->chain = index;
    module->chain_length++;
    model->has_chains = true;
}

/* Room that stays unused is never touched. Packed weights add up to half as many tensors again. */
void model_expect(Model *model, int tensors) {
    tensors = MIN(tensors, LIMIT_TENSORS / 8); /* it is only what a file claims */
    vec_reserve(&model->tensors, model->tensors.count + tensors + tensors / 2);
    vec_reserve(&model->modules, model->modules.count + tensors);
}

/* "PATH#2" and so on, for a path that tensor `first` has taken. */
static const char *number_path(Model *model, const char *path, int first) {
    int *copies = map_entry(&model->copies, first, "", 0);
    const char *numbered;
    do {
        *copies = MAX(*copies, 1) + 1;
        numbered = arena_printf(&model->arena, "%s#%d", path, *copies);
    } while (model_find_tensor(model, numbered) != NONE);
    model_add_note(model, "'%s' is the name of more than one tensor; one is listed as '%s'", path,
                   numbered);
    return numbered;
}

/* It has no module and no label yet. */
static Tensor *push_tensor(Model *model) {
    if (!model->shared_traits.count)
        model_share_traits(model, &(Traits){.array.rank = NONE});
    static const Tensor blank = {
        .file = NONE, .tied_to = NONE, .piece_of = NONE, .kind = KIND_UNRECORDED};
    vec_push(&model->tensors, blank);
    Tensor *tensor = vec_last(&model->tensors);
    atomic_init(&tensor->traits, model->shared_traits.items[0]);
    return tensor;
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
    tensor->aliased = false;
}

Tensor *model_add_tensor_in(Model *model, int module, const char *path, Error *error) {
    if (!check_room(model, error))
        return NULL;
    int taken = model_find_tensor(model, path);
    if (taken != NONE)
        path = number_path(model, path, taken);
    Tensor *tensor = push_tensor(model);
    set_name(model, tensor, module, path, 0);
    enter_in_index(model, model->tensors.count - 1);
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
static int module_of_path(Model *model, const char *path, size_t length, const char **label) {
    Text *prefix = &model->latest.prefix;
    size_t shared = common_length(path, text_string(prefix), MIN(length, prefix->length));
    size_t start = prefix->length;
    int module = model->latest.module;
    while (start && (start > shared || start == length)) {
        start -= model_module(model, module)->label_length + 1;
        module = model_module(model, module)->parent;
    }
    *label = path + start;
    model->latest.module = model_descend(model, module, label);
    text_truncate(prefix, start);
    text_append(prefix, path + start, *label - path - start);
    return model->latest.module;
}

Tensor *model_add_tensor(Model *model, const char *path, Error *error) {
    if (!check_room(model, error))
        return NULL;
    size_t length = strlen(path);
    const char *label;
    int module = module_of_path(model, path, length, &label);
    int taken = find_in_chain(model, module, "", 0, label);
    if (taken == NONE)
        taken = find_in_index(model, path);
    if (taken != NONE)
        return model_add_tensor(model, number_path(model, path, taken), error);
    Tensor *tensor = push_tensor(model);
    tensor->module = module;
    tensor->label = map_intern(&model->texts, &model->arena, label, path + length - label);
    tensor->label_is_path = module == ROOT_MODULE;
    enter_in_chain(model, model->tensors.count - 1);
    return tensor;
}

void model_rename_tensor(Model *model, int index, const char *path) {
    Tensor *tensor = model_edit_tensor(model, index);
    Text scratch = {0};
    const char *old = tensor_peek_path(tensor, &scratch);
    size_t label_start = tensor->aliased ? 0 : strlen(old) - strlen(tensor->label);
    bool same_start = strncmp(old, path, label_start) == 0;
    const char *label = same_start ? path + label_start : path;
    bool stays = same_start && stays_in_chain(tensor, 0, label);
    set_name(model, tensor, tensor->module, path, label - path);
    if (!stays)
        enter_in_index(model, index);
    text_free(&scratch);
}

int model_copy_tensor(Model *model, int index, const char *suffix) {
    if (model->tensors.count == LIMIT_TENSORS)
        return NONE;
    int copied = model->tensors.count;
    Tensor *copy = push_tensor(model);
    *copy = *model_tensor(model, index);
    bool chained = copy->is_chained && (!*suffix || stays_in_chain(copy, 0, suffix));
    Text *label = &model->latest.label;
    text_clear(label);
    text_add(label, copy->label);
    text_add(label, suffix);
    copy->label = map_intern(&model->texts, &model->arena, label->data, label->length);
    if (tensor_traits(copy)->path) {
        Traits *own = arena_copy(&model->arena, tensor_traits(copy), 1, sizeof *own);
        own->path = arena_printf(&model->arena, "%s%s", own->path, suffix);
        copy->traits = own;
    }
    if (chained)
        enter_in_chain(model, copied);
    else
        enter_in_index(model, copied);
    return copied;
}

void model_move_tensor(Model *model, int index, int module, size_t label_start) {
    Tensor *tensor = model_edit_tensor(model, index);
    Text scratch = {0};
    set_name(model, tensor, module, tensor_peek_path(tensor, &scratch), label_start);
    if (tensor->is_chained)
        enter_in_index(model, index);
    text_free(&scratch);
}

bool model_alias_tensor(Model *model, int index, const char *label) {
    Tensor *tensor = model_edit_tensor(model, index);
    Text alias = {0};
    add_prefix(&alias, model, tensor->module);
    text_add(&alias, label);
    bool is_free = *label && model_find_named(model, alias.data) == NONE;
    if (is_free) {
        tensor_edit(tensor); /* its own traits keep the path */
        if (tensor->is_chained)
            enter_in_index(model, index);
        tensor->label = model_intern(model, label);
        tensor->label_is_path = false;
        tensor->aliased = true;
        hash_index_add(&model->tensors_by_path, hash_path(alias.data, alias.length), index);
    }
    text_free(&alias);
    return is_free;
}

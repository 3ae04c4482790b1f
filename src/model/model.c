#include "model/model.h"

#include "base/number.h"
#include "model/graph.h"

const char *const kind_names[] = {"parameter", "buffer", "array", NULL};

Model *model_new(const char *source) {
    Model *model = mem_new(Model);
    model->references = 1;
    model->pool = file_pool_new(&model->arena);
    model->source = arena_string(&model->arena, source);
    model->latest.path = "";
    vec_push(&model->modules, {.label = model->source, .parent = NONE});
    return model;
}

Model *model_retain(const Model *model) {
    Model *shared = (Model *)model;
    shared->references++;
    return shared;
}

void model_release(Model *model) {
    if (!model || --model->references)
        return;
    graph_free(model->graph);
    vec_free(&model->modules);
    vec_free(&model->tensors);
    vec_free(&model->files);
    vec_free(&model->devices);
    vec_free(&model->problems);
    vec_free(&model->mismatches);
    vec_free(&model->notes);
    map_free(&model->tensor_paths);
    map_free(&model->module_labels);
    arena_free(&model->arena);
    free(model);
}

/* Room that stays unused is never touched. Packed weights add up to half as many tensors again. */
void model_expect(Model *model, int tensors) {
    tensors = MIN(tensors, LIMIT_TENSORS / 8); /* it is only what a file claims */
    int total = model->tensors.count + tensors + tensors / 2;
    vec_reserve(&model->tensors, total);
    map_reserve(&model->tensor_paths, total);
}

int model_add_child(Model *model, int parent, const char *label, size_t length) {
    int child = map_find(&model->module_labels, parent, label, length);
    int depth = model->modules.items[parent].depth + 1;
    if (child != NONE || depth > LIMIT_NESTING || model->modules.count == LIMIT_MODULES)
        return child;
    const char *kept = arena_substring(&model->arena, label, length);
    vec_push(&model->modules, {.label = kept, .parent = parent, .depth = depth});
    return *map_entry(&model->module_labels, parent, kept, length) = model->modules.count - 1;
}

/* Follows `*path` down from `module` as far as its last dot, and moves it past what was used.
 * A dot that would leave an empty label stays part of the name. */
static int descend(Model *model, int module, const char **path) {
    const char *dot;
    while (**path && (dot = strchr(*path + 1, '.')) && dot[1]) {
        int child = model_add_child(model, module, *path, dot - *path);
        if (child == NONE)
            break;
        module = child;
        *path = dot + 1;
    }
    return module;
}

int model_add_module(Model *model, const char *path) {
    int parent = descend(model, ROOT_MODULE, &path);
    int child = *path ? model_add_child(model, parent, path, strlen(path)) : NONE;
    return child == NONE ? parent : child;
}

/* Neighbours in a file share most of their path: start from the last tensor's module. */
static void place_by_path(Model *model, Tensor *tensor) {
    const char *path = tensor->path, *previous = model->latest.path;
    int module = model->latest.module;
    size_t shared = 0, start = module == ROOT_MODULE ? 0 : model->latest.label - previous;
    while (shared < start && path[shared] == previous[shared])
        shared++;
    for (; start && (start > shared || !path[start]); module = model->modules.items[module].parent)
        start -= strlen(model->modules.items[module].label) + 1;
    tensor->label = path + start;
    tensor->module = model->latest.module = descend(model, module, &tensor->label);
    model->latest.path = path;
    model->latest.label = tensor->label;
}

Tensor *model_add_tensor_in(Model *model, int module, const char *path, Error *error) {
    if (model->tensors.count == LIMIT_TENSORS)
        return fail_null(error, "over the limit of %s tensors", number_grouped(LIMIT_TENSORS).text);
    const char *kept = arena_string(&model->arena, path);
    int *entry = map_at(&model->tensor_paths, kept);
    if (*entry != NONE) {
        /* Copies are counted under the first one's index, so that the next is found at once. */
        int *copies = map_entry(&model->tensor_paths, 1 + *entry, "", 0);
        int number = *copies = MAX(*copies, 1) + 1;
        while (map_get(&model->tensor_paths,
                       kept = arena_printf(&model->arena, "%s#%d", path, number)) != NONE)
            *copies = ++number;
        model_add_note(model, "'%s' is the name of more than one tensor; one is listed as '%s'",
                       path, kept);
        entry = map_at(&model->tensor_paths, kept);
    }
    *entry = model->tensors.count;
    vec_push(&model->tensors, {.path = kept,
                               .label = kept,
                               .array.rank = NONE,
                               .module = module,
                               .file = NONE,
                               .tied_to = NONE,
                               .piece_of = NONE,
                               .kind = KIND_UNRECORDED});
    return vec_last(&model->tensors);
}

Tensor *model_add_tensor(Model *model, const char *path, Error *error) {
    Tensor *tensor = model_add_tensor_in(model, ROOT_MODULE, path, error);
    if (tensor)
        place_by_path(model, tensor);
    return tensor;
}

void model_rename_tensor(Model *model, int index, const char *path) {
    Tensor *tensor = &model->tensors.items[index];
    size_t prefix = tensor->label - tensor->path;
    bool same_prefix = strncmp(path, tensor->path, prefix) == 0;
    *map_at(&model->tensor_paths, tensor->path) = NONE;
    tensor->path = arena_string(&model->arena, path);
    tensor->label = tensor->path + (same_prefix ? prefix : 0);
    *map_at(&model->tensor_paths, tensor->path) = index;
}

int model_add_file(Model *model, const char *path, int64_t size) {
    vec_push(&model->files, {arena_string(&model->arena, path), size});
    return model->files.count - 1;
}

/* A message is as short as an error, or one long name could fill memory by being in them all. */
static void add_message(Model *model, Messages *list, const char *format, va_list arguments) {
    if (list->count > LIMIT_MESSAGES)
        return;
    Error message;
    if (list->count < LIMIT_MESSAGES)
        error_vset(&message, format, arguments);
    else
        error_set(&message, "and more, past the limit of %s that are listed",
                  number_grouped(LIMIT_MESSAGES).text);
    vec_push(list, arena_string(&model->arena, message.text));
}

void model_add_problem(Model *model, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_message(model, &model->problems, format, arguments);
    va_end(arguments);
}

void model_add_mismatch(Model *model, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_message(model, &model->mismatches, format, arguments);
    va_end(arguments);
}

void model_add_note(Model *model, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_message(model, &model->notes, format, arguments);
    va_end(arguments);
}

int model_find_tensor(const Model *model, const char *path) {
    return map_get(&model->tensor_paths, path);
}

int model_find_child(const Model *model, int parent, const char *label) {
    return map_find(&model->module_labels, parent, label, strlen(label));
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
            end = strchrnul(end + 1, '.');
            child = map_find(&model->module_labels, module, path, end - path);
        } while (child == NONE && *end && ++tries < LIMIT_NESTING);
        if (child == NONE && *end) { /* or all that is left, as past the limit of levels */
            end += strlen(end);
            child = map_find(&model->module_labels, module, path, end - path);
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

void totals_add_tensor(Totals *totals, const Tensor *tensor) {
    if (tensor->piece_of != NONE)
        return;
    const Array *array = &tensor->array;
    Totals one = {.tensors = 1,
                  .unfrozen = tensor->trainable == TRAINABLE_YES,
                  .frozen = tensor->trainable == TRAINABLE_NO && tensor->kind == KIND_PARAMETER,
                  .absent = array->absence != NULL,
                  .unshaped = array->rank == NONE};
    if (tensor->tied_to != NONE) {
        one.tied = array->count;
    } else {
        one.elements = one.by_kind[tensor->kind] = array->count;
        one.trainable = one.unfrozen ? array->count : 0;
        one.bytes = tensor->bytes;
    }
    totals_add(totals, &one);
}

void totals_add(Totals *totals, const Totals *more) {
    totals->elements += more->elements; /* the limits keep these sums in range */
    for (int kind = 0; kind < KIND_COUNT; kind++)
        totals->by_kind[kind] += more->by_kind[kind];
    totals->trainable += more->trainable;
    totals->tied += more->tied;
    totals->bytes = capped_add(totals->bytes, more->bytes);
    totals->tensors += more->tensors;
    totals->unfrozen += more->unfrozen;
    totals->frozen += more->frozen;
    totals->absent += more->absent;
    totals->unshaped += more->unshaped;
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

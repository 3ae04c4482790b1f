/* Seals a model: orders its tree, sums it up and finds the runs of like modules. */
#include "base/number.h"
#include "model/graph.h"
#include "model/graph_parts.h"
#include "model/profile.h"

/* "0" and "1" are a run; "fc1" and "fc2" are just two names. */
enum { SHORTEST_NAMED_RUN = 4 };

/* Labels are shared, so the same few pairs of them are compared in every layer. */
typedef struct {
    const char *a, *b;
    int order;
} Comparison;

typedef struct {
    const Model *model;
    int (*compare)(const char *a, const char *b);
    Comparison recent[64];
} Sorting;

static int compare_labels(Sorting *sorting, const char *a, const char *b) {
    size_t place = hash_int((uintptr_t)a * 3, (uintptr_t)b) % COUNT_OF(sorting->recent);
    Comparison *known = &sorting->recent[place];
    if (known->a != a || known->b != b)
        *known = (Comparison){a, b, sorting->compare(a, b)};
    return known->order;
}

static int by_module_label(int a, int b, void *context) {
    const Model *model = ((Sorting *)context)->model;
    return compare_labels(context, model_module(model, a)->label, model_module(model, b)->label);
}

static int by_tensor_label(int a, int b, void *context) {
    const Model *model = ((Sorting *)context)->model;
    return compare_labels(context, model_tensor(model, a)->label, model_tensor(model, b)->label);
}

bool model_children_are_numbered(const Model *model, const Module *module) {
    for (int i = 0; i < module->child_count; i++)
        if (!text_is_digit(model->modules.items[module->children[i]].label[0]))
            return false;
    return true;
}

static void link_children(Model *model) {
    Module *modules = model->modules.items;
    int *next = arena_array(&model->arena, int, model->modules.count);
    for (int i = 0; i < model->modules.count; i++) {
        modules[i].children = next;
        next += modules[i].child_count;
        modules[i].child_count = 0;
        if (i != ROOT_MODULE) {
            Module *parent = &modules[modules[i].parent];
            parent->children[parent->child_count++] = i;
        }
    }
    Sorting sorting = {.model = model, .compare = text_compare_naturally};
    for (int i = 0; i < model->modules.count; i++)
        if (modules[i].child_count > 1 && model_children_are_numbered(model, &modules[i]))
            sort_indices(modules[i].children, modules[i].child_count, by_module_label, &sorting);
}

static int by_key(int a, int b, void *context) {
    const int64_t *keys = context;
    return COMPARE(keys[a], keys[b]);
}

static void rank_children(Model *model, const IntVec *ranks) {
    int64_t *keys = mem_array(int64_t, model->modules.count);
    for (int i = 0; i < model->modules.count; i++) {
        Module *module = &model->modules.items[i];
        if (model_children_are_numbered(model, module))
            continue;
        for (int k = 0; k < module->child_count; k++) {
            int child = module->children[k];
            bool is_ranked = child < ranks->count && ranks->items[child] != NONE;
            int64_t rank = is_ranked ? ranks->items[child] : INT32_MAX;
            keys[child] = rank * module->child_count + k;
        }
        sort_indices(module->children, module->child_count, by_key, keys);
    }
    free(keys);
}

/* `own` comes in as the number of the module's own tensors, and is left at `first`. */
static int reserve_ranges(Model *model, Module *module, int first) {
    module->end = first + module->own;
    module->first = module->own = first;
    for (int i = 0; i < module->child_count; i++)
        module->end =
            reserve_ranges(model, &model->modules.items[module->children[i]], module->end);
    return module->end;
}

static void order_tensors(Model *model, const Guesses *guesses) {
    Module *modules = model->modules.items;
    for (int i = 0; i < model->tensors.count; i++)
        modules[model->tensors.items[i].module].own++;
    reserve_ranges(model, &modules[ROOT_MODULE], 0);
    for (int i = 0; i < model->tensors.count; i++)
        model->order[modules[model->tensors.items[i].module].own++] = i;
    Sorting sorting = {.model = model, .compare = guesses->compare_tensors};
    for (int i = 0; model->unordered && i < model->modules.count; i++)
        sort_indices(model->order + modules[i].first, modules[i].own - modules[i].first,
                     by_tensor_label, &sorting);
}

static uint64_t hash_tensor(uint64_t hash, const Tensor *tensor) {
    const Array *array = tensor_form(tensor);
    /* A label that an exporter made up, as in "onnx::Exp_354", differs between like layers. */
    hash = hash_string(hash, tensor->label_is_path || tensor->aliased ? NULL : tensor->label);
    hash = hash_string(hash_string(hash, dtype_name(array->dtype)), tensor_device(tensor));
    for (int axis = 0; axis < array->rank; axis++)
        hash = hash_int(hash, array->shape[axis]);
    return hash_int(hash, tensor->undecoded << 4 | tensor->trainable << 2 |
                              (tensor->tied_to != NONE) << 1 | !array->absence);
}

static bool continues(const Module *previous, const Module *next) {
    size_t stem, next_stem;
    int64_t number = label_number(previous->label, &stem);
    return number != NONE && previous->signature == next->signature &&
           label_number(next->label, &next_stem) == number + 1 && stem == next_stem &&
           strncmp(previous->label, next->label, stem) == 0;
}

static void find_runs(Module *modules, const Module *parent) {
    const int *children = parent->children;
    for (int start = 0, end = 0; start < parent->child_count; start = end) {
        for (end++; end < parent->child_count; end++)
            if (!continues(&modules[children[end - 1]], &modules[children[end]]))
                break;
        bool folds =
            end - start >= SHORTEST_NAMED_RUN || text_is_digit(modules[children[start]].label[0]);
        for (int i = start; i < end; i++)
            modules[children[i]].run = folds ? 0 : 1;
        if (folds)
            modules[children[start]].run = end - start;
    }
}

/* Like modules have equal totals, and mostly get one copy of them. */
typedef struct {
    const Totals *by_signature[256];
} KeptTotals;

static const Totals *keep_totals(Model *model, KeptTotals *kept, uint64_t signature,
                                 const Totals *totals) {
    const Totals **place = &kept->by_signature[signature % COUNT_OF(kept->by_signature)];
    if (!*place || !totals_equal(*place, totals))
        *place = arena_copy(&model->arena, totals, 1, sizeof *totals);
    return *place;
}

/* Keras numbers its default names through the whole model: "dropout", and then "dropout_1". */
static size_t telling_length(const Module *module) {
    size_t stem;
    bool is_counted = !module->totals->tensors && label_number(module->label, &stem) != NONE &&
                      stem > 1 && module->label[stem - 1] == '_';
    return is_counted ? stem - 1 : (size_t)module->label_length;
}

static void sum_up(Model *model, Module *module, KeptTotals *kept) {
    Totals totals = {0};
    uint64_t hash = hash_string(hash_string(0, module->type), module->config);
    for (int at = module->first; at < module->own; at++) {
        const Tensor *tensor = model_tensor(model, model->order[at]);
        if (tensor->piece_of != NONE) /* the type of its weight stands for it */
            continue;
        totals_add_tensor(&totals, tensor);
        hash = hash_tensor(hash, tensor);
    }
    for (int i = 0; i < module->child_count; i++) {
        const Module *child = model_module(model, module->children[i]);
        totals_add(&totals, child->totals);
        if (child->totals->tensors || child->type) /* or else it is just some exporter's scope */
            hash =
                hash_int(hash_bytes(hash, child->label, telling_length(child)), child->signature);
    }
    module->signature = hash;
    module->totals = keep_totals(model, kept, hash, &totals);
    find_runs(model->modules.items, module);
    profile_split_runs(model, module);
}

static void doubt_undecoded(Model *model) {
    int count = model_totals(model)->undecoded;
    if (!count)
        return;
    const Tensor *first = NULL;
    for (int i = 0; !first; i++) {
        const Tensor *tensor = model_tensor(model, model->order[i]);
        if (tensor->undecoded && tensor->piece_of == NONE)
            first = tensor;
    }
    Text name = {0};
    doubts_add(&model->doubts, &model->arena, DOUBT_UNDECODED, count,
               "%s not decoded, such as '%s'; %s counted in stored elements, not in parameters",
               number_counted(count, "packed tensor").text, tensor_add_name(&name, first),
               count == 1 ? "it is" : "they are");
    text_free(&name);
}

void model_finish(Model *model, const Guesses *guesses) {
    model_finish_ranked(model, guesses, &(IntVec){0});
}

void model_finish_ranked(Model *model, const Guesses *guesses, const IntVec *ranks) {
    for (int i = 0; i < model->parts.count; i++)
        if (model->parts.items[i]->graph)
            graph_finish(model, model->parts.items[i]->graph);
    for (int i = 0; i < model->tensors.count; i++)
        guesses->kind(&model->tensors.items[i]);
    if (model->modules.count == LIMIT_MODULES)
        model_add_note(model, "past the limit of %s modules, names are not split at their dots",
                       number_grouped(LIMIT_MODULES).text);
    link_children(model);
    model->order = arena_array(&model->arena, int, model->tensors.count);
    if (model->unordered)
        guesses->order_modules(model);
    if (ranks->count)
        rank_children(model, ranks);
    order_tensors(model, guesses);
    model->modules.items[ROOT_MODULE].run = 1;
    KeptTotals kept = {0};
    for (int i = model->modules.count - 1; i >= 0; i--) {
        guesses->module_type(model, &model->modules.items[i]);
        sum_up(model, &model->modules.items[i], &kept);
    }
    doubt_undecoded(model);
    graph_parts_finish(model);
}

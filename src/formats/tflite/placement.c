/* The converter's names for constants say little, and change from one conversion to the next. So
 * each is placed and named by the first op that computes with it. */
#include "base/indices.h"
#include "formats/strings.h"
#include "formats/tflite/layers.h"
#include "formats/tflite/reading.h"
#include "formats/tflite/scopes.h"

#include <ctype.h>

#define CONSTANTS "(constants)"

typedef struct {
    Reading *reading;
    Model *model;
    Graph *graph;
    int *sources;    /* by value: the constant that it is, or is prepared from; or NONE */
    int *homes;      /* by value: the module of the first op that uses it, or NONE */
    int *bases;      /* by block: the module of the op that runs it */
    bool skips_root; /* all scopes start with `root`, which is the model's own name */
    NamePart root;
    Map counts; /* by module and label: how many have asked for it */
    Text label;
} Placing;

static Constant *constant_at(const Placing *placing, int constant) {
    return &placing->reading->constants.items[constant];
}

static const Array *form_of(const Placing *placing, int constant) {
    return &constant_at(placing, constant)->traits.array;
}

static bool is_placed(const Placing *placing, int constant) {
    return constant_at(placing, constant)->tensor != NONE;
}

static int source_of(const Placing *placing, const Op *op, int input) {
    int value = op->inputs.items[input];
    return value == NONE ? NONE : placing->sources[value];
}

static bool is_preparation(const Placing *placing, const Op *op) {
    return layer_prepares(op) && source_of(placing, op, 0) != NONE;
}

static bool holds_reals(const Placing *placing, int constant) {
    return repr_is_floating(form_of(placing, constant)->dtype->repr) ||
           tflite_is_quantized(placing->reading, constant_at(placing, constant)->table);
}

/* What a loop changes is its state, and what it starts with is no weight. */
static bool is_state(const Placing *placing, const Op *op, int input) {
    const Attribute *held = op_attribute(op, "body");
    if (!held || held->kind != ATTRIBUTE_BLOCK)
        return false;
    const Block *body = &placing->graph->blocks.items[held->blocks[0]];
    return input < MIN(body->inputs.count, body->outputs.count) &&
           body->inputs.items[input] != body->outputs.items[input];
}

/* Sizes, axes, indices and single factors are not. */
static bool is_weight(const Placing *placing, const Op *op, int input) {
    int constant = source_of(placing, op, input);
    if (constant == NONE || is_state(placing, op, input))
        return false;
    const Array *form = form_of(placing, constant);
    Text label = {0};
    bool has_role = layer_add_label(&label, layer_of(op), input);
    text_free(&label);
    if (has_role && form->dtype->block_bytes == 1 && form->rank > 1 && form->dtype != DTYPE(BOOL))
        return true;
    return holds_reals(placing, constant) && (has_role || form->count > 1);
}

/* The first weight that the op is the first to use, or NONE. */
static int own_weight(const Placing *placing, const Op *op) {
    for (int i = 0; i < op->inputs.count; i++)
        if (is_weight(placing, op, i) && !is_placed(placing, source_of(placing, op, i)))
            return source_of(placing, op, i);
    return NONE;
}

/* Names also list other layers that had equal constants, so the op of the right kind comes first.
 */
static bool find_scope(const Placing *placing, const Op *op, int weight, Scope *scope) {
    const Layer *layer = layer_of(op);
    const char *source = layer ? layer->source : NULL;
    const char *result = op_title(placing->graph, op);
    const char *held = weight == NONE ? "" : constant_at(placing, weight)->name;
    if (source && (scope_find(held, source, scope) || scope_find(result, source, scope)))
        return true;
    return scope_find(result, NULL, scope) || scope_find(held, NULL, scope);
}

static bool same_part(NamePart a, NamePart b) {
    return a.length == b.length && memcmp(a.text, b.text, a.length) == 0;
}

/* Subgraphs may have lost it, so the first block that has scoped weights decides. */
static void find_root(Placing *placing) {
    bool has_deeper = false;
    int block = NONE;
    bool *was_seen =
        arena_array(&placing->reading->scratch, bool, placing->reading->constants.count);
    for (int i = 0; i < placing->graph->ops.count; i++) {
        const Op *op = &placing->graph->ops.items[i];
        Scope scope;
        int weight = is_preparation(placing, op) ? NONE : own_weight(placing, op);
        if (block != NONE && op->block != block)
            break;
        if (weight == NONE || was_seen[weight]) /* its name may be long, and its users many */
            continue;
        was_seen[weight] = true;
        if (!find_scope(placing, op, weight, &scope))
            continue;
        block = op->block;
        if (placing->root.text && !same_part(placing->root, scope.levels[0].label))
            return;
        placing->root = scope.levels[0].label;
        has_deeper |= scope.depth > 1;
    }
    placing->skips_root = has_deeper;
}

static int add_child(Placing *placing, int parent, NamePart label) {
    Text *text = &placing->label;
    text_clear(text);
    text_append(text, label.text, label.length);
    strings_replace(text->data, '.', '_');
    int child = model_add_child(placing->model, parent, text->data, text->length);
    return child == NONE ? parent : child;
}

/* PyTorch's names lose a ModuleList, so the items of two lists would have the same labels. */
static int add_level(Placing *placing, int parent, const ScopeLevel *level) {
    int child = add_child(placing, parent, level->label);
    const char *type = model_module(placing->model, child)->type;
    if (!type || !level->type.length || same_part((NamePart){type, strlen(type)}, level->type))
        return child;
    const char *start = level->type.text;
    return add_child(placing, parent,
                     (NamePart){start, level->label.text + level->label.length - start});
}

static int module_of_scope(Placing *placing, const Scope *scope) {
    Model *model = placing->model;
    int module = placing->reading->root_module;
    bool skips = placing->skips_root && same_part(placing->root, scope->levels[0].label);
    for (int i = 0; i < scope->depth; i++) {
        const ScopeLevel *level = &scope->levels[i];
        if (i || !skips)
            module = add_level(placing, module, level);
        Module *own = model_edit_module(model, module);
        if (level->type.length && !own->type)
            own->type = arena_substring(&model->arena, level->type.text, level->type.length);
    }
    return module;
}

/* Adds "_1", "_2" and so on to `placing->label`, from its second use in the module. */
static const char *number_label(Placing *placing, int module) {
    Text *label = &placing->label;
    const char *key = arena_string(&placing->reading->scratch, label->data);
    int *count = map_entry(&placing->counts, module, key, label->length);
    if (++*count)
        text_addf(label, "_%d", *count);
    return label->data;
}

static void add_lower(Text *text, const char *word) {
    for (; *word; word++)
        *text_extend(text, 1) = (char)(isalnum((unsigned char)*word) ? tolower(*word) : '_');
}

/* Without a scope, an op that has weights stands for a module. */
static int module_of_op(Placing *placing, const Op *op) {
    int weight = own_weight(placing, op);
    int base = placing->bases[op->block];
    Scope scope;
    if (find_scope(placing, op, weight, &scope))
        return module_of_scope(placing, &scope);
    if (weight == NONE)
        return base;
    text_clear(&placing->label);
    add_lower(&placing->label, op->type);
    const char *label = number_label(placing, base);
    int module = model_add_child(placing->model, base, label, strlen(label));
    return module == NONE ? base : module;
}

/* Its path stays the file's name for it. */
static void settle(Placing *placing, int index, int module, Kind kind) {
    Reading *reading = placing->reading;
    Constant *constant = constant_at(placing, index);
    text_clear(&reading->text);
    text_addf(&reading->text, "%s%s", reading->part->prefix, constant->name);
    constant->tensor =
        tflite_add_tensor(reading, module, reading->text.data, number_label(placing, module),
                          &constant->traits, constant->extent.file);
    constant->held = constant->tensor;
    if (constant->tensor != NONE)
        model_edit_tensor(placing->model, constant->tensor)->kind = kind;
}

/* A norm's weights reach a MUL and an ADD, and so does a bias that was not fused. */
static const char *label_by_arithmetic(const Placing *placing, const Op *op, const Array *form) {
    bool is_vector = form->rank > 0 && form->count == form->shape[form->rank - 1];
    bool has_weight = map_find(&placing->counts, op->module, "weight", strlen("weight")) != NONE;
    if (text_equal(op->type, "MUL") && is_vector)
        return "weight";
    return text_equal(op->type, "ADD") && (is_vector || has_weight) ? "bias" : "constant";
}

static void place_weight(Placing *placing, const Op *op, int input) {
    int constant = source_of(placing, op, input);
    const Layer *layer = layer_of(op);
    Module *module = model_edit_module(placing->model, op->module);
    text_clear(&placing->label);
    if (!layer_add_label(&placing->label, layer, input)) {
        const Array *form = form_of(placing, constant);
        text_add(&placing->label, label_by_arithmetic(placing, op, form));
    } else if (!module->type && op->module != placing->reading->root_module) {
        module->type = layer->type;
        module->type_guessed = true;
    }
    settle(placing, constant, op->module, KIND_PARAMETER);
}

/* Layers share these, so under their first user they would make like layers differ. */
static void place_constant(Placing *placing, int constant, const Op *user) {
    int root = placing->reading->root_module;
    int module = model_add_child(placing->model, root, CONSTANTS, strlen(CONSTANTS));
    Text *label = &placing->label;
    text_clear(label);
    if (user && user->module != root) {
        model_add_path(label, placing->model, root, user->module);
        text_add(label, ".");
        strings_replace(label->data, '.', '/');
    }
    add_lower(label, user ? user->type : "constant");
    settle(placing, constant, MAX(module, root), KIND_BUFFER);
}

static void place_op(Placing *placing, Op *op) {
    op->module = module_of_op(placing, op);
    for (int i = 0; i < op->inputs.count; i++) {
        int input = op->inputs.items[i];
        if (input != NONE && placing->homes[input] == NONE)
            placing->homes[input] = op->module;
        if (is_weight(placing, op, i) && !is_placed(placing, source_of(placing, op, i)))
            place_weight(placing, op, i);
    }
    for (int k = 0, block; (block = op_subgraph(op, k, NULL)) != NONE; k++)
        placing->bases[block] = op->module;
    if (op->function != NONE && placing->bases[op->function] == placing->reading->root_module)
        placing->bases[op->function] = op->module;
}

/* Backwards, since one preparation may feed another. */
static void place_preparations(const Placing *placing) {
    for (int i = placing->graph->ops.count - 1; i >= 0; i--) {
        Op *op = &placing->graph->ops.items[i];
        if (!is_preparation(placing, op))
            continue;
        int home = placing->homes[op->outputs.items[0]];
        op->module = home == NONE ? placing->bases[op->block] : home;
        placing->homes[op->inputs.items[0]] = op->module;
    }
}

/* The scales of blocks lie beside their weight, and become its pieces. */
static void place_factors(Placing *placing, int constant) {
    static const char *const suffixes[] = {"@scale", "@zero_point"};
    int factors[COUNT_OF(suffixes)];
    tflite_block_factors(placing->reading, constant_at(placing, constant), &factors[0],
                         &factors[1]);
    for (int i = 0; i < COUNT_OF(suffixes); i++) {
        const Tensor *weight = model_tensor(placing->model, constant_at(placing, constant)->tensor);
        if (factors[i] == NONE || is_placed(placing, factors[i]))
            continue;
        text_clear(&placing->label);
        text_addf(&placing->label, "%s%s", weight->label, suffixes[i]);
        settle(placing, factors[i], weight->module, KIND_BUFFER);
    }
}

static void place_the_rest(Placing *placing) {
    int count = placing->reading->constants.count;
    for (int i = 0; i < count; i++)
        if (is_placed(placing, i))
            place_factors(placing, i);
    for (int i = 0; i < placing->graph->ops.count; i++) {
        const Op *op = &placing->graph->ops.items[i];
        for (int k = 0; k < op->inputs.count && !is_preparation(placing, op); k++)
            if (source_of(placing, op, k) != NONE && !is_placed(placing, source_of(placing, op, k)))
                place_constant(placing, source_of(placing, op, k), op);
    }
    for (int i = 0; i < count; i++)
        if (!is_placed(placing, i))
            place_constant(placing, i, NULL);
}

static void find_sources(Placing *placing) {
    const Graph *graph = placing->graph;
    for (int i = 0; i < graph->values.count; i++)
        placing->sources[i] = graph->values.items[i].tensor;
    for (int i = 0; i < graph->ops.count; i++) {
        const Op *op = &graph->ops.items[i];
        if (is_preparation(placing, op))
            placing->sources[op->outputs.items[0]] = source_of(placing, op, 0);
    }
    for (int i = 0; i < graph->blocks.count; i++)
        placing->bases[i] = placing->reading->root_module;
}

void tflite_place(Reading *reading) {
    Graph *graph = reading->model->graph;
    Arena scratch = {0};
    Placing placing = {.reading = reading,
                       .model = reading->model,
                       .graph = graph,
                       .sources = arena_array(&scratch, int, graph->values.count),
                       .homes = arena_nones(&scratch, graph->values.count),
                       .bases = arena_array(&scratch, int, graph->blocks.count)};
    find_sources(&placing);
    find_root(&placing);
    for (int i = 0; i < graph->ops.count; i++)
        if (!is_preparation(&placing, &graph->ops.items[i]))
            place_op(&placing, &graph->ops.items[i]);
    place_preparations(&placing);
    place_the_rest(&placing);
    map_free(&placing.counts);
    text_free(&placing.label);
    arena_free(&scratch);
}

#include "analysis/graph_diff/identical.h"

#include "analysis/graph_diff/pairing.h"

typedef struct {
    const Graph *graphs[BOTH];
    SettingsReader readers[BOTH];
    OpSettings settings[BOTH];
} Sides;

static bool same_indices(Indices a, Indices b) {
    if (a.count != b.count)
        return false;
    return !a.count || memcmp(a.items, b.items, a.count * sizeof *a.items) == 0;
}

static bool same_types(const ValueType *a, const ValueType *b) {
    bool same_dtype = a->dtype == b->dtype ||
                      (a->dtype && b->dtype && text_equal(a->dtype->name, b->dtype->name));
    bool same = same_dtype && text_equal(a->container, b->container) && a->rank == b->rank;
    for (int axis = 0; same && axis < a->rank; axis++)
        same = a->dims[axis].size == b->dims[axis].size;
    return same;
}

static bool same_values(const OpSetting *a, const OpSetting *b) {
    return a->is_read && b->is_read && a->digest == b->digest;
}

static bool same_block(const Sides *sides, int index) {
    const Block *a = &sides->graphs[FIRST]->blocks.items[index];
    const Block *b = &sides->graphs[SECOND]->blocks.items[index];
    return a->parent == b->parent && a->owner == b->owner && same_indices(a->inputs, b->inputs) &&
           same_indices(a->outputs, b->outputs) && same_indices(a->ops, b->ops);
}

static int owner_of_storage(const SettingsReader *reader, int tensor) {
    return tensor == NONE ? NONE : model_tensor(reader->model, tensor)->tied_to;
}

/* Only the ports of the whole are known by their names. */
static bool same_value(Sides *sides, int index) {
    const Value *a = &sides->graphs[FIRST]->values.items[index];
    const Value *b = &sides->graphs[SECOND]->values.items[index];
    bool is_port = a->block == MAIN_BLOCK && (a->role == VALUE_INPUT || a->is_output);
    if (a->role != b->role || a->producer != b->producer || a->tensor != b->tensor ||
        !same_types(&a->type, &b->type) || (is_port && !text_equal(a->name, b->name)))
        return false;
    if (owner_of_storage(&sides->readers[FIRST], a->tensor) !=
        owner_of_storage(&sides->readers[SECOND], b->tensor))
        return false;
    bool is_fixed = value_is_fixed(sides->graphs[FIRST], index);
    if (is_fixed != value_is_fixed(sides->graphs[SECOND], index))
        return false;
    if (!is_fixed)
        return true;
    FixedInput first = fixed_input(&sides->readers[FIRST], index);
    FixedInput second = fixed_input(&sides->readers[SECOND], index);
    if (first.is_setting != second.is_setting || !same_types(&first.type, &second.type))
        return false;
    return !first.is_setting || same_values(&first.setting, &second.setting);
}

static bool same_subgraphs(const Op *a, const Op *b) {
    for (int k = 0;; k++) {
        const char *first = "";
        const char *second = "";
        int block = op_subgraph(a, k, &first);
        if (block != op_subgraph(b, k, &second))
            return false;
        if (block == NONE)
            return true;
        if (!text_equal(first, second))
            return false;
    }
}

static bool same_settings(Sides *sides, const Op *a, const Op *b) {
    OpSettings *first = &sides->settings[FIRST];
    OpSettings *second = &sides->settings[SECOND];
    uint32_t taken = op_settings(&sides->readers[FIRST], a, first);
    bool same = taken == op_settings(&sides->readers[SECOND], b, second);
    same = same && first->count == second->count;
    for (int i = 0; same && i < first->count; i++)
        same = text_equal(first->items[i].name, second->items[i].name) &&
               same_values(&first->items[i], &second->items[i]);
    return same;
}

static bool same_wiring(const Sides *sides, int index) {
    const Op *a = &sides->graphs[FIRST]->ops.items[index];
    const Op *b = &sides->graphs[SECOND]->ops.items[index];
    return text_equal(a->domain, b->domain) && text_equal(a->type, b->type) &&
           a->function == b->function && a->backward == b->backward &&
           same_indices(a->inputs, b->inputs) && same_indices(a->outputs, b->outputs) &&
           same_subgraphs(a, b);
}

/* What may have to be read from the files comes last. */
static bool same_entries(Sides *sides) {
    const Graph *a = sides->graphs[FIRST];
    const Graph *b = sides->graphs[SECOND];
    bool same = a->ops.count == b->ops.count && a->values.count == b->values.count &&
                a->blocks.count == b->blocks.count;
    for (int i = 0; same && i < a->blocks.count; i++)
        same = same_block(sides, i);
    for (int i = 0; same && i < a->ops.count; i++)
        same = same_wiring(sides, i);
    for (int i = 0; same && i < a->values.count; i++)
        same = same_value(sides, i);
    for (int i = 0; same && i < a->ops.count; i++)
        same = op_is_constant(&a->ops.items[i]) ||
               same_settings(sides, &a->ops.items[i], &b->ops.items[i]);
    return same;
}

bool graphs_are_identical(const Model *first, const Model *second) {
    Sides sides = {.graphs = {first->graph, second->graph},
                   .readers = {{.model = first}, {.model = second}}};
    bool same = same_entries(&sides);
    for (int side = FIRST; side < BOTH; side++) {
        settings_reader_free(&sides.readers[side]);
        vec_free(&sides.settings[side]);
    }
    return same;
}

#include "analysis/graph/plumbing.h"

enum { LARGEST_SIZE_LIST = 8, LONGEST_ALIAS_CHAIN = 8 };

typedef struct {
    const char *type;
    PlumbingKind kind;
    bool takes_a_model; /* of its second input it uses only the type or the shape */
} Type;

/* ONNX's, TFLite's and PyTorch's, in the order of strcmp. */
static const Type types[] = {
    {"BROADCAST_TO", PLUMBING_VIEW, false},
    {"CAST", PLUMBING_COPY, false},
    {"Cast", PLUMBING_COPY, false},
    {"CastLike", PLUMBING_COPY, true},
    {"Constant", PLUMBING_SIZES, false},
    {"DENSIFY", PLUMBING_COPY, false},
    {"DEQUANTIZE", PLUMBING_COPY, false},
    {"EXPAND_DIMS", PLUMBING_VIEW, false},
    {"Expand", PLUMBING_VIEW, false},
    {"Flatten", PLUMBING_VIEW, false},
    {"Identity", PLUMBING_COPY, false},
    {"RANK", PLUMBING_SIZES, false},
    {"RESHAPE", PLUMBING_VIEW, false},
    {"Reshape", PLUMBING_VIEW, false},
    {"SHAPE", PLUMBING_SIZES, false},
    {"SQUEEZE", PLUMBING_VIEW, false},
    {"Shape", PLUMBING_SIZES, false},
    {"Size", PLUMBING_SIZES, false},
    {"Squeeze", PLUMBING_VIEW, false},
    {"TRANSPOSE", PLUMBING_VIEW, false},
    {"Transpose", PLUMBING_VIEW, false},
    {"Unsqueeze", PLUMBING_VIEW, false},
    {"_assert_scalar", PLUMBING_SIZES, false},
    {"_assert_tensor_metadata", PLUMBING_SIZES, false},
    {"_reshape_alias", PLUMBING_VIEW, false},
    {"_to_copy", PLUMBING_COPY, false},
    {"_unsafe_view", PLUMBING_VIEW, false},
    {"alias", PLUMBING_COPY, false},
    {"broadcast_to", PLUMBING_VIEW, false},
    {"clone", PLUMBING_COPY, false},
    {"contiguous", PLUMBING_COPY, false},
    {"detach", PLUMBING_COPY, false},
    {"expand", PLUMBING_VIEW, false},
    {"expand_as", PLUMBING_VIEW, true},
    {"flatten", PLUMBING_VIEW, false},
    {"lift_fresh", PLUMBING_COPY, false},
    {"lift_fresh_copy", PLUMBING_COPY, false},
    {"mT", PLUMBING_VIEW, false},
    {"movedim", PLUMBING_VIEW, false},
    {"numpy_T", PLUMBING_VIEW, false},
    {"permute", PLUMBING_VIEW, false},
    {"reshape", PLUMBING_VIEW, false},
    {"reshape_as", PLUMBING_VIEW, true},
    {"squeeze", PLUMBING_VIEW, false},
    {"swapaxes", PLUMBING_VIEW, false},
    {"sym_constrain_range_for_size", PLUMBING_SIZES, false},
    {"sym_numel", PLUMBING_SIZES, false},
    {"sym_size", PLUMBING_SIZES, false},
    {"t", PLUMBING_VIEW, false},
    {"to", PLUMBING_COPY, false},
    {"transpose", PLUMBING_VIEW, false},
    {"type_as", PLUMBING_COPY, true},
    {"unflatten", PLUMBING_VIEW, false},
    {"unsqueeze", PLUMBING_VIEW, false},
    {"view", PLUMBING_VIEW, false},
    {"view_as", PLUMBING_VIEW, true},
};

/* PyTorch's constants, which have attributes where ONNX's have inputs. */
static const char *const fillers[] = {"aten.arange.", "aten.full.",          "aten.ones.",
                                      "aten.zeros.",  "aten.scalar_tensor.", NULL};

static const Type *type_of(const Op *op) {
    static const Type other = {"", PLUMBING_NOT, false};
    size_t length;
    const char *name = op_plain_type(op, &length);
    for (int low = 0, high = COUNT_OF(types); low < high && op->function == NONE;) {
        int middle = (low + high) / 2;
        int order = strncmp(types[middle].type, name, length);
        if (!order && !types[middle].type[length])
            return &types[middle];
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return &other;
}

static bool hands_on(const Op *op, const Type *type) {
    return type->kind >= PLUMBING_VIEW && op->inputs.count && op->inputs.items[0] != NONE &&
           op->outputs.count == 1 && op->outputs.items[0] != NONE &&
           op_subgraph(op, 0, NULL) == NONE;
}

PlumbingKind op_hands_on(const Op *op) {
    const Type *type = type_of(op);
    return hands_on(op, type) ? type->kind : PLUMBING_NOT;
}

int value_weight(const Graph *graph, int value) {
    for (int hops = 0; value != NONE && hops < LONGEST_ALIAS_CHAIN; hops++) {
        const Value *own = &graph->values.items[value];
        if (own->tensor != NONE || own->producer == NONE)
            return own->tensor;
        const Op *op = &graph->ops.items[own->producer];
        if (!op_hands_on(op))
            return NONE;
        value = op->inputs.items[0];
    }
    return NONE;
}

int op_supplier(const Graph *graph, const Op *op, int need) {
    int value = op_need(op, need);
    int producer = value == NONE ? NONE : graph->values.items[value].producer;
    if (producer == NONE)
        return NONE;
    const Op *other = &graph->ops.items[producer];
    return other->block == op->block && other->step < op->step ? producer : NONE;
}

/* A scalar or a few integers, as exporters store axes and sizes. */
static bool is_small_constant(const Array *array) {
    return array->count == 1 || (array->count <= LARGEST_SIZE_LIST && array->dtype &&
                                 !repr_is_floating(array->dtype->repr));
}

/* Whether the inputs from `first` on are sizes and small constants. Sets `*fed` if one is a size.
 */
static bool takes_sizes(const Model *model, const Plumbing *plumbing, const Op *op, int first,
                        bool *fed) {
    for (int i = first; i < op->inputs.count; i++) {
        if (op->inputs.items[i] == NONE)
            continue;
        const Value *value = &model->graph->values.items[plumbing->sources[op->inputs.items[i]]];
        if (value->tensor != NONE) {
            if (!is_small_constant(tensor_form(model_tensor(model, value->tensor))))
                return false;
        } else if (value->producer != NONE && plumbing->kinds[value->producer] == PLUMBING_SIZES) {
            *fed = true;
        } else {
            return false;
        }
    }
    return true;
}

static bool makes_an_output(const Graph *graph, const Op *op) {
    for (int i = 0; i < op->outputs.count; i++)
        if (op->outputs.items[i] != NONE && graph->values.items[op->outputs.items[i]].is_output)
            return true;
    return false;
}

static bool changes_device(const Graph *graph, const Op *op) {
    const char *from = graph->values.items[op->inputs.items[0]].device;
    const char *to = graph->values.items[op->outputs.items[0]].device;
    return from && to && !text_equal(from, to);
}

static bool is_filler(const Op *op) {
    for (int i = 0; !op->inputs.count && fillers[i]; i++)
        if (text_starts(op->type, fillers[i]))
            return true;
    return false;
}

/* A view whose shape is computed from data is an op like any other, or that edge would be lost. */
static PlumbingKind kind_of(const Model *model, const Plumbing *plumbing, const Op *op) {
    const Graph *graph = model->graph;
    const Type *type = type_of(op);
    bool fed = is_filler(op);
    bool of_sizes = type->kind == PLUMBING_SIZES ||
                    (takes_sizes(model, plumbing, op, 0, &fed) && fed &&
                     !text_starts(op->type, "Random") && !text_starts(op->type, "aten.rand"));
    if (of_sizes) {
        bool matters = makes_an_output(graph, op) || op_subgraph(op, 0, NULL) != NONE;
        return matters ? PLUMBING_NOT : PLUMBING_SIZES;
    }
    if (!hands_on(op, type) || changes_device(graph, op))
        return PLUMBING_NOT;
    bool is_plain = type->takes_a_model || takes_sizes(model, plumbing, op, 1, &fed);
    return is_plain ? type->kind : PLUMBING_NOT;
}

static void visit(const Model *model, Plumbing *plumbing, int index) {
    const Op *op = &model->graph->ops.items[index];
    PlumbingKind kind = kind_of(model, plumbing, op);
    plumbing->kinds[index] = kind;
    bool from_data = false;
    if (kind >= PLUMBING_VIEW) {
        plumbing->sources[op->outputs.items[0]] = plumbing->sources[op->inputs.items[0]];
        from_data = plumbing->from_data[op->inputs.items[0]];
    }
    for (int i = 0; kind == PLUMBING_NOT && i < op_need_count(op); i++)
        if (op_need(op, i) != NONE && plumbing->from_data[op_need(op, i)])
            from_data = true;
    for (int i = 0; i < op->outputs.count; i++)
        if (op->outputs.items[i] != NONE)
            plumbing->from_data[op->outputs.items[i]] = from_data;
}

Plumbing plumbing_find(const Model *model) {
    const Graph *graph = model->graph;
    Plumbing plumbing = {.kinds = mem_array(uint8_t, graph->ops.count),
                         .sources = mem_array(int, graph->values.count),
                         .from_data = mem_array(bool, graph->values.count)};
    for (int i = 0; i < graph->values.count; i++) {
        const Value *value = &graph->values.items[i];
        plumbing.sources[i] = i;
        plumbing.from_data[i] = value->tensor == NONE && value->role != VALUE_RESULT;
    }
    for (int block = 0; block < graph->blocks.count; block++) {
        const Indices *ops = &graph->blocks.items[block].ops;
        for (int i = 0; i < ops->count; i++)
            visit(model, &plumbing, ops->items[i]);
    }
    return plumbing;
}

void plumbing_keep(const Model *model, Plumbing *plumbing, const bool *kept) {
    const Graph *graph = model->graph;
    for (int block = 0; block < graph->blocks.count; block++) {
        const Indices *ops = &graph->blocks.items[block].ops;
        for (int i = 0; i < ops->count; i++) {
            int index = ops->items[i];
            const Op *op = &graph->ops.items[index];
            if (plumbing->kinds[index] >= PLUMBING_VIEW)
                plumbing->sources[op->outputs.items[0]] =
                    kept[index] ? op->outputs.items[0] : plumbing->sources[op->inputs.items[0]];
            if (kept[index])
                plumbing->kinds[index] = PLUMBING_NOT;
        }
    }
}

void plumbing_free(Plumbing *plumbing) {
    free(plumbing->kinds);
    free(plumbing->sources);
    free(plumbing->from_data);
}

#include "analysis/graph/plumbing.h"

enum { LARGEST_SIZE_LIST = 8, LONGEST_ALIAS_CHAIN = 4 };

static const char *const size_sources[] = {
    "Shape", "Size", "Constant", "aten.sym_size.int", "aten.sym_numel.default", NULL};

static const char *const aliases[] = {"Identity", "Transpose", "aten.t.default", NULL};

int value_weight(const Graph *graph, int value) {
    for (int hops = 0; value != NONE && hops < LONGEST_ALIAS_CHAIN; hops++) {
        const Value *own = &graph->values.items[value];
        if (own->tensor != NONE || own->producer == NONE)
            return own->tensor;
        const Op *op = &graph->ops.items[own->producer];
        if (op->inputs.count != 1 || text_index(op->type, aliases) == NONE)
            return NONE;
        value = op->inputs.items[0];
    }
    return NONE;
}

/* A scalar or a few integers, as exporters store axes and sizes. */
static bool is_small_constant(const Array *array) {
    return array->rank == 0 || (array->count <= LARGEST_SIZE_LIST && array->dtype &&
                                !repr_is_floating(array->dtype->repr));
}

static bool is_plumbing(const Model *model, const Op *op, const bool *flags) {
    const Graph *graph = model->graph;
    for (int i = 0; i < op->outputs.count; i++)
        if (op->outputs.items[i] != NONE && graph->values.items[op->outputs.items[i]].is_output)
            return false;
    if (text_index(op->type, size_sources) != NONE ||
        (op->outputs.count == 1 && value_weight(graph, op->outputs.items[0]) != NONE))
        return true;
    bool fed = false;
    for (int i = 0; i < op->inputs.count; i++) {
        int input = op->inputs.items[i];
        if (input == NONE)
            continue;
        int weight = value_weight(graph, input);
        if (weight != NONE) {
            if (!is_small_constant(tensor_form(model_tensor(model, weight))))
                return false;
            continue;
        }
        int producer = graph->values.items[input].producer;
        if (producer == NONE || !flags[producer])
            return false;
        fed = true;
    }
    return fed && op_subgraph(op, 0, NULL) == NONE && !text_starts(op->type, "Random");
}

bool *plumbing_find(const Model *model) {
    const Graph *graph = model->graph;
    bool *flags = mem_array(bool, graph->ops.count);
    for (int block = 0; block < graph->blocks.count; block++) {
        const Indices *ops = &graph->blocks.items[block].ops;
        for (int i = 0; i < ops->count; i++)
            flags[ops->items[i]] = is_plumbing(model, &graph->ops.items[ops->items[i]], flags);
    }
    return flags;
}

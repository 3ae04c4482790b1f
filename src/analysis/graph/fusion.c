#include "analysis/graph/fusion.h"

#include <strings.h>

/* ONNX's names and PyTorch's, compared without case. */
static const char *const elementwise[] = {
    "abs",
    "acos",
    "acosh",
    "add",
    "addcdiv",
    "addcmul",
    "and",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "bitshift",
    "bitwiseand",
    "bitwisenot",
    "bitwiseor",
    "bitwisexor",
    "cast",
    "castlike",
    "ceil",
    "celu",
    "clamp",
    "clip",
    "cos",
    "cosh",
    "div",
    "elu",
    "eq",
    "equal",
    "erf",
    "exp",
    "floor",
    "ge",
    "gelu",
    "gelu_backward",
    "greater",
    "greaterorequal",
    "gt",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "identity",
    "isinf",
    "isnan",
    "le",
    "leaky_relu",
    "leakyrelu",
    "lerp",
    "less",
    "lessorequal",
    "log",
    "lt",
    "masked_fill",
    "maximum",
    "minimum",
    "mish",
    "mod",
    "mul",
    "ne",
    "neg",
    "not",
    "or",
    "pow",
    "prelu",
    "reciprocal",
    "relu",
    "round",
    "rsqrt",
    "rsub",
    "selu",
    "sigmoid",
    "sigmoid_backward",
    "sign",
    "silu",
    "silu_backward",
    "sin",
    "sinh",
    "softplus",
    "softsign",
    "sqrt",
    "sub",
    "swish",
    "tan",
    "tanh",
    "tanh_backward",
    "threshold_backward",
    "thresholdedrelu",
    "where",
    "xor",
};

/* In PyTorch these names are reductions. */
static const char *const elementwise_in_onnx[] = {"Max", "Mean", "Min", "Sum", NULL};

static int by_name(const void *name, const void *entry) {
    return strcasecmp(name, *(const char *const *)entry);
}

static bool is_elementwise(const Op *op) {
    char name[32];
    size_t length;
    const char *type = op_plain_type(op, &length);
    snprintf(name, sizeof name, "%.*s", (int)length, type);
    return op->outputs.count == 1 && op->outputs.items[0] != NONE &&
           (text_index(op->type, elementwise_in_onnx) != NONE ||
            bsearch(name, (const void *)elementwise, COUNT_OF(elementwise), sizeof *elementwise,
                    by_name));
}

/* The op that this one's result flows into and nowhere else, or NONE. */
static int sole_heir(const Graph *graph, const Op *op, const bool *captured) {
    if (!is_elementwise(op))
        return NONE;
    const Value *result = &graph->values.items[op->outputs.items[0]];
    if (result->consumer_count != 1 || result->is_output || captured[op->outputs.items[0]])
        return NONE;
    const Op *heir = &graph->ops.items[result->consumers[0]];
    bool alike = heir->block == op->block && heir->step > op->step &&
                 heir->backward == op->backward && text_equal(heir->device, op->device);
    return alike && is_elementwise(heir) ? result->consumers[0] : NONE;
}

/* Puts an op at the head of its heir's chain, or starts a chain with it. */
static void put_first(Fusion *fusion, int op, int heir) {
    int last = heir == NONE ? op : fusion->last[heir];
    fusion->last[op] = last;
    fusion->next[op] = heir == NONE ? NONE : fusion->first[last];
    fusion->first[last] = op;
}

Fusion fusion_find(const Graph *graph, bool fuse) {
    int count = graph->ops.count;
    Fusion fusion = {mem_array(int, count), mem_array(int, count), mem_array(int, count)};
    bool *captured = mem_array(bool, graph->values.count);
    for (int i = 0; i < count; i++)
        for (int k = 0; k < graph->ops.items[i].captures.count; k++)
            captured[graph->ops.items[i].captures.items[k]] = true;
    for (int block = 0; block < graph->blocks.count; block++) {
        const Indices *ops = &graph->blocks.items[block].ops;
        for (int i = ops->count - 1; i >= 0; i--) {
            int op = ops->items[i];
            int heir = fuse ? sole_heir(graph, &graph->ops.items[op], captured) : NONE;
            put_first(&fusion, op, heir);
        }
    }
    free(captured);
    return fusion;
}

void fusion_free(Fusion *fusion) {
    free(fusion->last);
    free(fusion->first);
    free(fusion->next);
}

/* Makes TFLite's convolutions comparable with those of the model that it was converted from. */
#include "analysis/diff/steps.h"
#include "analysis/graph/plumbing.h"
#include "architecture/names/leaves.h"
#include "base/number.h"
#include "tensor/strided.h"

enum { RANK = 4 };

/* For each axis of the op's weight, the axis that PyTorch and ONNX have it in, and a kernel. */
typedef struct {
    const char *op;
    int in_weight[RANK], in_kernel[RANK];
} Order;

static const Order orders[] = {
    {"CONV_2D", {0, 2, 3, 1}, {3, 0, 1, 2}},
    {"DEPTHWISE_CONV_2D", {1, 2, 3, 0}, {3, 0, 1, 2}},
    {"TRANSPOSE_CONV", {1, 2, 3, 0}, {2, 0, 1, 3}},
};

bool diff_is_tflite(const Model *model) {
    const Graph *graph = model->graph;
    const char *domain = graph && graph->ops.count ? graph->ops.items[0].domain : NULL;
    return domain && text_starts(domain, "tflite");
}

static void mark_weights(const Model *model, const Graph *graph, const Order **by_tensor) {
    for (int i = 0; i < graph->ops.count; i++) {
        const Op *op = &graph->ops.items[i];
        for (int k = 0; k < COUNT_OF(orders) && op->inputs.count > 1; k++) {
            if (!text_equal(op->type, orders[k].op))
                continue;
            int tensor = value_weight(graph, op->inputs.items[1]);
            if (tensor != NONE && model_tensor(model, tensor)->piece_of != NONE)
                tensor = model_tensor(model, tensor)->piece_of;
            if (tensor != NONE)
                by_tensor[tensor] = &orders[k];
        }
    }
}

/* TFLite has a convolution of one axis as that of an image with a height or a width of 1. */
static void fill_sizes(const Array *own, const Array *other, const int *axes, int64_t *sizes) {
    int added = other->rank == RANK ? NONE : axes[own->shape[1] == 1 ? 1 : 2];
    for (int axis = 0, taken = 0; axis < RANK; axis++)
        sizes[axis] = axis == added ? 1 : other->shape[taken++];
}

/* The second's values as the first lays them out, or NULL if their shapes do not allow that. */
static const Array *turn(Diff *diff, const DiffEntry *entry, int side, const Order *order) {
    const Tensor *source = diff_tensor(diff, entry, diff_other_side(side));
    const Array *own = tensor_form(diff_tensor(diff, entry, side));
    const Array *other = tensor_form(source);
    if (own->rank != RANK || other->rank < RANK - 1 || other->rank > RANK || !own->count ||
        own->count != other->count)
        return NULL;
    const Array *first = side == SIDE_FIRST ? own : other;
    const Array *second = tensor_array(diff_tensor(diff, entry, SIDE_SECOND));
    bool is_kernel = leaf_is_kernel(source);
    const int *axes = is_kernel ? order->in_kernel : order->in_weight;
    int64_t sizes[RANK];
    fill_sizes(own, other, axes, sizes);
    /* A depthwise kernel has its channels in two axes, but in the same order. */
    if (is_kernel && text_starts(order->op, "DEPTHWISE") && sizes[0] == own->shape[1] &&
        sizes[1] == own->shape[2])
        return strided_reshape(&diff->arena, second, first);
    const int64_t *of_second = side == SIDE_FIRST ? sizes : own->shape;
    int64_t steps[RANK];
    for (int64_t axis = RANK - 1, step = 1; axis >= 0; step *= of_second[axis--])
        steps[axis] = step;
    Strides strides = {.rank = RANK};
    for (int axis = 0; axis < RANK; axis++) {
        if (own->shape[axis] != sizes[axes[axis]])
            return NULL;
        int viewed = side == SIDE_FIRST ? axis : axes[axis];
        strides.shape[viewed] = own->shape[axis];
        strides.strides[viewed] = steps[side == SIDE_FIRST ? axes[axis] : axis];
    }
    return strided_reshape(&diff->arena, strided_view(&diff->arena, second, &strides), first);
}

void diff_undo_channels_last(Diff *diff) {
    int side = diff_only_side(diff_is_tflite(diff->first), diff_is_tflite(diff->second));
    if (side == NONE)
        return;
    const Model *model = diff_model(diff, side);
    const Order **by_tensor = mem_array(const Order *, model_tensor_count(model));
    for (int i = 0; i < model->parts.count; i++)
        if (model->parts.items[i]->graph)
            mark_weights(model, model->parts.items[i]->graph, by_tensor);
    int count = 0;
    for (int i = 0; i < diff->entries.count; i++) {
        DiffEntry *entry = &diff->entries.items[i];
        if (!diff_is_open(entry))
            continue;
        const Order *order = by_tensor[side == SIDE_FIRST ? entry->first : entry->second];
        const Array *turned = order ? turn(diff, entry, side, order) : NULL;
        if (!turned)
            continue;
        entry->transposed = true;
        diff_set_other(diff, entry, turned);
        count++;
    }
    free(by_tensor);
    if (count)
        diff_add_note(diff, "%s transposed, since TFLite has the channels last",
                      number_counted(count, "convolution").text);
}

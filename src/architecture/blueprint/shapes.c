#include "architecture/blueprint/shapes.h"

typedef struct {
    const Layout *layout;
    int stack, layer;
    int64_t width;
    LayerScan scanned;
} Place;

static int64_t axis_in_scan(const Layout *layout, int tensor, int rank, int axis,
                            LayerScan scanned) {
    if (tensor == NONE || model_tensor(layout->model, tensor)->undecoded)
        return 0;
    const Array *form = tensor_form(model_tensor(layout->model, tensor));
    /* Integers may be several weights each, as with --stored. */
    if (form->dtype && (form->dtype->repr == REPR_I64 || form->dtype->repr == REPR_U64))
        return 0;
    if (rank == 2 && leaf_is_kernel(model_tensor(layout->model, tensor)))
        axis = 1 - axis;
    if (scanned.count) {
        rank++;
        axis = axis < scanned.axis ? axis : axis + 1;
    }
    return form->rank == rank && form->shape[axis] <= INT32_MAX ? form->shape[axis] : 0;
}

int64_t shapes_axis(const Layout *layout, int tensor, int rank, int axis) {
    return axis_in_scan(layout, tensor, rank, axis, (LayerScan){0});
}

static Weights weights_of(const Place *place, Slot slot) {
    return layout_in_layer(place->layout, place->stack, place->layer, slot);
}

static bool has(const Place *place, Slot slot) {
    Weights weights = weights_of(place, slot);
    return weights.weight != NONE || weights.module != NONE;
}

/* As if it were [in, heads, size], with the heads of a fused one end to end. */
static int64_t axis_with_heads_first(const Place *place, Slot slot, int tensor, int axis) {
    int rank = slot == SLOT_QUERY ? 3 : 4;
    int own = rank - 3 + (axis == 2 ? 2 : 1 - axis);
    int64_t size = axis_in_scan(place->layout, tensor, rank, own, place->scanned);
    if (axis == 1 && rank == 4)
        size *= axis_in_scan(place->layout, tensor, rank, 0, place->scanned);
    return MIN(size, INT32_MAX);
}

/* An axis of a kernel that has attention's heads apart: [in, heads, size], or [heads, size, out].
 */
static int64_t axis_with_heads(const Place *place, Slot slot, int axis) {
    static const Slot slots[] = {SLOT_QUERY,     SLOT_KEY,         SLOT_VALUE,
                                 SLOT_CROSS_KEY, SLOT_CROSS_VALUE, SLOT_ATTENTION_OUTPUT};
    int tensor = weights_of(place, slot).weight;
    if (tensor == NONE || !leaf_is_kernel(model_tensor(place->layout->model, tensor)))
        return 0;
    if (leaf_has_heads_first(place->layout->model, model_tensor(place->layout->model, tensor)))
        return axis_with_heads_first(place, slot, tensor, axis);
    for (int i = 0; i < COUNT_OF(slots); i++)
        if (slots[i] == slot)
            return axis_in_scan(place->layout, tensor, 3, axis, place->scanned);
    return 0;
}

/* A matrix counts as [out, in]. */
static int64_t axis_of(const Place *place, Slot slot, int rank, int axis) {
    int64_t middle = rank == 2 ? axis_with_heads(place, slot, 1) : 0;
    if (middle) {
        int64_t end = axis_with_heads(place, slot, axis ? 0 : 2);
        bool has_heads = axis == (slot == SLOT_ATTENTION_OUTPUT ? 1 : 0);
        return has_heads ? MIN(end * middle, INT32_MAX) : end;
    }
    return axis_in_scan(place->layout, weights_of(place, slot).weight, rank, axis, place->scanned);
}

/* The side of a matrix that is not the model's width, whichever way round it is stored. */
static int64_t far_side(const Place *place, Slot slot) {
    int64_t rows = axis_of(place, slot, 2, 0);
    int64_t columns = axis_of(place, slot, 2, 1);
    if (columns == place->width)
        return rows;
    return rows == place->width ? columns : 0;
}

/* A norm has it, and so has a matrix: alone, either may be a rank's share or transposed. */
static int64_t find_width(const Place *place) {
    static const Slot norms[] = {SLOT_ATTENTION_NORM, SLOT_ATTENTION_POST_NORM, SLOT_MLP_NORM,
                                 SLOT_MLP_POST_NORM};
    static const Slot inputs[] = {SLOT_QUERY,    SLOT_QKV, SLOT_KV_A,    SLOT_STATE_IN,
                                  SLOT_SHORT_IN, SLOT_UP,  SLOT_GATE_UP, SLOT_ROUTER};
    for (int i = 0; i < COUNT_OF(inputs); i++) {
        int64_t rows = axis_of(place, inputs[i], 2, 0);
        int64_t columns = axis_of(place, inputs[i], 2, 1);
        if (!rows || !columns)
            continue;
        for (int j = 0; j < COUNT_OF(norms); j++) {
            int64_t size = axis_of(place, norms[j], 1, 0);
            if (size == rows || size == columns)
                return size;
        }
        return columns;
    }
    return 0;
}

/* A norm of queries is over one head, or over all of them. */
static int64_t size_by_norm(const Place *place, int64_t queries) {
    int64_t size = axis_of(place, SLOT_QUERY_NORM, 1, 0);
    int64_t of_keys = axis_of(place, SLOT_KEY_NORM, 1, 0);
    bool is_of_one = size && size < queries && queries % size == 0 && (!of_keys || of_keys == size);
    return is_of_one ? size : 0;
}

static void measure_attention(const Place *place, LayerShapes *shapes) {
    shapes->has_attention = has(place, SLOT_QKV) || has(place, SLOT_QUERY) ||
                            has(place, SLOT_KEY) || has(place, SLOT_KV_A);
    shapes->queries = far_side(place, SLOT_QUERY);
    shapes->keys = far_side(place, SLOT_KEY);
    shapes->values = far_side(place, SLOT_VALUE);
    if (!shapes->keys && far_side(place, SLOT_KV) % 2 == 0)
        shapes->keys = far_side(place, SLOT_KV) / 2;
    shapes->fused = far_side(place, SLOT_QKV);
    shapes->attended = far_side(place, SLOT_ATTENTION_OUTPUT);
    shapes->heads = axis_of(place, SLOT_SINKS, 1, 0);
    shapes->key_size = size_by_norm(place, shapes->attended);
    if (axis_with_heads(place, SLOT_QUERY, 1) && axis_with_heads(place, SLOT_ATTENTION_OUTPUT, 1)) {
        shapes->heads = axis_with_heads(place, SLOT_QUERY, 1);
        shapes->key_size = axis_with_heads(place, SLOT_QUERY, 2);
    } else if (axis_with_heads(place, SLOT_QKV, 1)) {
        shapes->heads = axis_with_heads(place, SLOT_QKV, 1) / 3;
        shapes->key_size = axis_with_heads(place, SLOT_QKV, 2);
    }
    shapes->latent = far_side(place, SLOT_KV_A);
    if (!shapes->latent)
        return;
    shapes->query_rank = far_side(place, SLOT_QUERY_A);
    shapes->kv_rank = axis_of(place, SLOT_KV_A_NORM, 1, 0);
    shapes->expanded = axis_of(place, SLOT_KV_B, 2, 0);
    if (shapes->query_rank)
        shapes->queries = axis_of(place, SLOT_QUERY_B, 2, 0);
}

/* Its inputs have the encoder's width, which may be another. */
static void measure_cross(const Place *place, LayerShapes *shapes) {
    shapes->has_cross =
        has(place, SLOT_CROSS_KEY) || has(place, SLOT_CROSS_KV) || has(place, SLOT_CROSS_QKV);
    int64_t keys = axis_of(place, SLOT_CROSS_KEY, 2, 0);
    int64_t values = axis_of(place, SLOT_CROSS_VALUE, 2, 0);
    shapes->cross = keys && values ? keys + values : 0;
}

static void measure_recurrence(const Place *place, LayerShapes *shapes) {
    bool is_short = has(place, SLOT_SHORT_CONVOLUTION);
    Slot conv = is_short ? SLOT_SHORT_CONVOLUTION : SLOT_STATE_CONVOLUTION;
    shapes->has_recurrence = has(place, conv) || has(place, SLOT_STATE_A);
    int rank = axis_of(place, conv, 3, 0) ? 3 : 2; /* GGUF drops the axis of 1 */
    shapes->conv_channels = axis_of(place, conv, rank, 0);
    shapes->conv_kernel = axis_of(place, conv, rank, rank - 1);
    shapes->state_width = far_side(place, SLOT_STATE_OUT);
    shapes->state_size = axis_of(place, SLOT_STATE_A, 2, 1);
}

static int64_t elements_of(const Place *place, int tensor) {
    return tensor == NONE ? 0 : tensor_form(model_tensor(place->layout->model, tensor))->count;
}

static void measure_experts(const Place *place, const Layer *layer, LayerShapes *shapes) {
    shapes->experts = layer->expert_count;
    if (layer->expert_list != NONE) {
        const Module *list = model_module(place->layout->model, layer->expert_list);
        shapes->expert_elements = list->totals->elements;
        shapes->mlp_width = far_side(place, SLOT_EXPERT_DOWN);
        return;
    }
    for (int slot = SLOT_EXPERT_GATE_UP; slot <= SLOT_EXPERT_DOWN; slot++) {
        Weights weights = weights_of(place, slot);
        shapes->expert_elements +=
            elements_of(place, weights.weight) + elements_of(place, weights.bias);
    }
    int64_t down = elements_of(place, weights_of(place, SLOT_EXPERT_DOWN).weight);
    if (axis_of(place, SLOT_EXPERT_DOWN, 3, 0) && place->width)
        shapes->mlp_width = down / layer->expert_count / place->width;
}

LayerShapes shapes_of_layer(const Layout *layout, int stack, int layer) {
    const Layer *own = &layout->stacks[stack].layers[layer];
    Place place = {layout, stack, layer, 0, layout->stacks[stack].scanned};
    place.width = find_width(&place);
    LayerShapes shapes = {
        .module = own->module, .width = place.width, .has_router = has(&place, SLOT_ROUTER)};
    measure_attention(&place, &shapes);
    measure_cross(&place, &shapes);
    measure_recurrence(&place, &shapes);
    if (own->expert_count > 0)
        measure_experts(&place, own, &shapes);
    else
        shapes.mlp_width = far_side(&place, SLOT_DOWN);
    return shapes;
}

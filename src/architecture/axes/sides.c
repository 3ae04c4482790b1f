/* Which way round a matrix is stored. */
#include "architecture/axes/heads.h"
#include "architecture/exported.h"
#include "architecture/names/leaves.h"

static int axis_by_shape(const Array *form, int64_t width, bool reads_width) {
    if (form->rank != 2 || (form->shape[0] == width) == (form->shape[1] == width))
        return NONE;
    int of_width = form->shape[0] == width ? 0 : 1;
    return reads_width ? 1 - of_width : of_width;
}

/* An exporter turns each weight as its op wants it. */
static int axis_by_graph(const Model *model, const Graph *graph, const Tensor *tensor) {
    Axes axes = exported_axes_of(model, graph, tensor);
    if (axes == AXES_UNKNOWN)
        return NONE;
    return axes == AXES_IN_OUT ? 1 : 0;
}

/* A square matrix is stored as the others of its layer are. */
static int axis_by_neighbours(const InLayer *weight, int otherwise) {
    static const Slot readers[] = {SLOT_QKV, SLOT_KV, SLOT_KEY, SLOT_UP};
    const Layout *layout = weight->blueprint->layout;
    for (int i = 0; i < COUNT_OF(readers); i++) {
        int other = layout_in_layer(layout, weight->stack->place, weight->place, readers[i]).weight;
        if (other == NONE)
            continue;
        const Array *form = tensor_form(model_tensor(layout->model, other));
        int axis = axis_by_shape(form, weight->stack->width, true);
        if (axis != NONE)
            return axis;
    }
    return otherwise;
}

int outputs_axis(const InLayer *weight, bool reads_width) {
    const Model *model = weight->blueprint->layout->model;
    const Graph *graph = weight->blueprint->part->graph;
    int axis = axis_by_shape(tensor_form(weight->tensor), weight->stack->width, reads_width);
    if (axis != NONE)
        return axis;
    if (graph && graph->origin == ORIGIN_FILE &&
        text_equal(weight->blueprint->part->format, "ONNX"))
        return axis_by_graph(model, graph, weight->tensor);
    const char *type = model_module(model, weight->tensor->module)->type;
    if (text_equal(type, "Conv1D"))
        return 1;
    return axis_by_neighbours(weight, leaf_is_kernel(weight->tensor) ? 1 : 0);
}

/* The file has only -1 for a size that is open. Those of the inputs get names, to be bound. */
#include "formats/tflite/reading.h"

/* What the signature calls an input, if that can be part of a size's name; or NULL. */
static const char *port_name(Reading *reading, FlatList ports, int64_t tensor) {
    enum { MOST_SEARCHED = 256, LONGEST = 40 };
    Flat *flat = reading->flat;
    for (int64_t i = 0; i < MIN(ports.count, MOST_SEARCHED); i++) {
        FlatTable port = flat_table_at(flat, ports, i);
        if (flat_int(flat, port, PORT_TENSOR, 4, 0) != tensor)
            continue;
        const char *name = flat_string(flat, port, PORT_NAME, &reading->scratch);
        size_t length =
            strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
        bool is_word = length && length <= LONGEST && !name[length] && !text_is_digit(*name);
        return is_word ? name : NULL;
    }
    return NULL;
}

static bool holds_tokens(const ValueType *type) {
    return type->rank == 2 && (type->dtype == DTYPE(I32) || type->dtype == DTYPE(I64));
}

static bool holds_images(const ValueType *type) {
    return type->rank == 4 && (type->dims[3].size == 1 || type->dims[3].size == 3);
}

/* The first of several axes is taken for the batch, the first input of tokens has the sequence, and
 * a lone input of images a height and a width. Any other is named after its input and axis. */
void tflite_name_sizes(Reading *reading, int subgraph, FlatTable signature) {
    Flat *flat = reading->flat;
    const Graph *graph = reading->model->graph;
    const Indices *inputs = &graph->blocks.items[MAIN_BLOCK].inputs;
    FlatList tensors =
        flat_list(flat, flat_table_at(flat, reading->subgraphs, subgraph), SUBGRAPH_INPUTS, 4);
    FlatList ports = flat_list(flat, signature, SIGNATURE_INPUTS, FLAT_OFFSET);
    bool has_sequence = false;
    for (int i = 0; i < inputs->count; i++) {
        int input = inputs->items[i];
        const ValueType *type = input == NONE ? NULL : &graph->values.items[input].type;
        for (int axis = 0; type && axis < type->rank; axis++) {
            Dim *dim = (Dim *)&type->dims[axis];
            if (dim->size != NONE)
                continue;
            const char *port = port_name(reading, ports, flat_int_at(flat, tensors, i, 4));
            if (!axis && type->rank > 1) {
                dim->name = "batch";
            } else if (holds_tokens(type) && !has_sequence) {
                dim->name = "sequence";
                has_sequence = true;
            } else if (holds_images(type) && inputs->count == 1) {
                dim->name = axis == 1 ? "height" : "width";
            } else if (port) {
                dim->name = arena_printf(reading->arena, "%s_%d", port, axis);
            } else {
                dim->name = arena_printf(reading->arena, "input%d_%d", i, axis);
            }
        }
    }
}

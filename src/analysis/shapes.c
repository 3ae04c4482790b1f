#include "analysis/shapes.h"

const ValueType *shapes_type(const Shapes *shapes, const Graph *graph, int value) {
    (void)shapes;
    return &graph->values.items[value].type;
}

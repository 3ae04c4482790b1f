/* Names the sizes that depend on data, after the op that they come from: range1, nonzero2.
 * The numbers are those of an inference without bindings, so binding one size renames no other. */
#include "analysis/shapes/inference.h"

enum { ALWAYS = NONE };

static const struct {
    const char *type, *stem;
    int first_input; /* of those whose elements set the size, if that is the only cause */
} origins[] = {
    {"NonZero", "nonzero", ALWAYS},
    {"Unique", "unique", ALWAYS},
    {"Compress", "compress", ALWAYS},
    {"NonMaxSuppression", "boxes", ALWAYS},
    {"ImageDecoder", "image", ALWAYS},
    {"Range", "range", 0},
    {"ConstantOfShape", "fill", 0},
    {"Expand", "expand", 1},
    {"Reshape", "reshape", 1},
    {"Slice", "slice", 1},
    {"Split", "split", 1},
    {"Tile", "tile", 1},
    {"Pad", "pad", 1},
    {"TopK", "topk", 1},
    {"Resize", "resize", 2},
};

_Static_assert(COUNT_OF(origins) <= MOST_ORIGINS, "each needs a counter");

static bool takes_data(Inference *inference, const Op *op, int first) {
    if (!inference->plumbing.from_data)
        inference->plumbing = plumbing_find(inference->model);
    for (int i = first; i < op->inputs.count; i++)
        if (op->inputs.items[i] != NONE && inference->plumbing.from_data[op->inputs.items[i]])
            return true;
    return false;
}

/* In a subgraph or a function, such a size may differ from one run to the next. */
static int origin_of(Inference *inference, const Value *value) {
    if (value->producer == NONE || value->block != MAIN_BLOCK)
        return NONE;
    const Op *op = &inference->graph->ops.items[value->producer];
    for (int i = 0; i < COUNT_OF(origins) && !op->domain; i++)
        if (text_equal(op->type, origins[i].type)) {
            int first = origins[i].first_input;
            return first == ALWAYS || takes_data(inference, op, first) ? i : NONE;
        }
    return NONE;
}

static const char *new_name(Inference *inference, int origin) {
    const char *name;
    do
        name = arena_printf(inference->arena, "%s%d", origins[origin].stem,
                            ++inference->data_counts[origin]);
    while (map_get(&inference->names.indices, name) != NONE);
    return name;
}

static const char *name_without_bindings(Inference *inference, int value, int axis) {
    if (!inference->unbound) {
        inference->unbound = shapes_infer(inference->model, NULL, NULL, inference->error);
        if (!inference->unbound)
            return NULL;
    }
    const Fact *fact = inference->unbound->facts[value];
    const char *name = fact && axis < fact->type.rank ? fact->type.dims[axis].name : NULL;
    return name && map_get(&inference->unbound->data_names, name) == value ? name : NULL;
}

Size size_from_data(Inference *inference, int value, int axis) {
    int origin = origin_of(inference, &inference->graph->values.items[value]);
    const char *name = NULL;
    if (origin != NONE && size_names_are_bound(&inference->names)) {
        name = name_without_bindings(inference, value, axis);
    } else if (origin != NONE) {
        name = new_name(inference, origin);
        *map_at(&inference->shapes->data_names, name) = value;
    }
    return name ? size_names_meaning(&inference->names, name).size
                : size_anonymous(&inference->algebra);
}

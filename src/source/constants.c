#include "source/constants.h"

#include "model/graph.h"
#include "tensor/stored.h"

typedef VEC(Array *) Arrays;

static bool can_keep(const Array *array) {
    return array->count && array->count <= LIMIT_FOLLOWED &&
           array_check_readable(array, &(Error){0}) && array->reader->ops->stored &&
           array->dtype->repr != REPR_TEXT;
}

static void find_in_attributes(const Op *op, Arrays *found) {
    for (int i = 0; i < op->attribute_count; i++) {
        const Attribute *attribute = &op->attributes[i];
        for (int at = 0; attribute->kind == ATTRIBUTE_TENSOR && at < attribute->count; at++)
            if (can_keep(&attribute->tensors[at]))
                vec_push(found, (Array *)&attribute->tensors[at]);
    }
}

static void find_in_graph(Model *model, const Graph *graph, Arrays *found) {
    for (int i = 0; i < graph->ops.count; i++)
        find_in_attributes(&graph->ops.items[i], found);
    for (int i = 0; i < graph->values.count; i++) {
        int index = graph->values.items[i].tensor;
        Tensor *tensor = index == NONE ? NULL : model_edit_tensor(model, index);
        if (tensor && tensor_form(tensor)->count == 1 && can_keep(tensor_array(tensor)))
            vec_push(found, &tensor_edit(tensor)->array);
    }
}

static void keep(Array *array, Arena *arena) {
    int64_t size = dtype_bytes(array->dtype, array->count);
    void *stored = arena_alloc(arena, size, 1);
    if (array->reader->ops->stored(array, 0, array->count, stored, &(Error){0}))
        stored_attach(array, arena,
                      (Storage){.bytes = bytes_in_memory(arena, "a constant", stored, size)}, NULL);
}

void constants_keep_in_memory(Model *model) {
    Arrays found = {0};
    for (int i = 0; i < model->parts.count; i++)
        if (model->parts.items[i]->graph)
            find_in_graph(model, model->parts.items[i]->graph, &found);
    Needs needs = {0};
    for (int i = 0; i < found.count; i++)
        array_add_needs(found.items[i], NULL, &needs);
    needs_expect(&needs);
    for (int i = 0; i < found.count; i++)
        keep(found.items[i], &model->arena);
    vec_free(&needs);
    vec_free(&found);
}

#include "architecture/axes/selection.h"

#include "tensor/slice.h"

bool select_slice(AxisGuide *guide, const Tensor *tensor, const char *slice, Arena *arena,
                  Selection *selection, Error *error) {
    selection->tensor = tensor;
    selection->slice = arena_string(arena, slice);
    selection->meanings = axes_of_tensor(guide, tensor, arena);
    selection->array = slice_named(arena, tensor_array(tensor), slice, &selection->meanings, error);
    if (selection->array)
        return true;
    Text name = {0};
    error_prefix(error, "%s: bad slice %s of %s", guide->model->source, slice,
                 tensor_add_name(&name, tensor));
    text_free(&name);
    return false;
}

bool select_tensor(const Model *model, const char *text, Arena *arena, Selection *selection,
                   Error *error) {
    size_t length = model_find_named(model, text) == NONE ? slice_start(text) : strlen(text);
    selection->tensor = select_find(model, arena_substring(arena, text, length), arena, error);
    if (!selection->tensor)
        return false;
    AxisGuide guide = {.model = model};
    bool ok = select_slice(&guide, selection->tensor, text + length, arena, selection, error);
    axes_guide_free(&guide);
    return ok;
}

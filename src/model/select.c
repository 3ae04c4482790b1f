#include "model/select.h"

#include "base/nearest.h"
#include "tensor/slice.h"

static const Tensor *find(const Model *model, const char *path, Arena *arena, Error *error) {
    int index = model_find_tensor(model, path);
    if (index != NONE)
        return &model->tensors.items[index];
    if (!*path && model->tensors.count == 1)
        return &model->tensors.items[0];
    if (model->origin && strchr(path, '@'))
        return model->origin->find(model, path, arena, error);
    Nearest nearest = {.wanted = path};
    for (int i = 0; i < model->tensors.count; i++)
        nearest_consider(&nearest, model->tensors.items[model->order[i]].path);
    nearest_fail(&nearest, model->source, "tensor", error);
    return NULL;
}

bool select_tensor(const Model *model, const char *text, Arena *arena, Selection *selection,
                   Error *error) {
    const char *bracket = model_find_tensor(model, text) == NONE ? strrchr(text, '[') : NULL;
    const char *path = bracket ? arena_substring(arena, text, bracket - text) : text;
    selection->slice = bracket ? arena_string(arena, bracket) : "";
    selection->tensor = find(model, path, arena, error);
    if (!selection->tensor)
        return false;
    selection->array = slice_parse(arena, &selection->tensor->array, selection->slice, error);
    return selection->array ||
           fail_in(error, "%s: bad slice %s of %s", model->source, bracket, path);
}

bool select_blame(const Model *model, const Tensor *tensor, Error *error) {
    const char *file = tensor->file == NONE ? model->source : model->files.items[tensor->file].path;
    if (!text_starts(error->text, file))
        error_prefix(error, "%s: tensor '%s'", file, tensor->path);
    return false;
}

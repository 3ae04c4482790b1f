#include "model/select.h"

#include "tensor/slice.h"

enum { SUGGESTIONS = 3 };

/* A name that only lacks its start or its end is nearer than any misspelling. */
static int remoteness(const char *wanted, const char *path) {
    return text_ends(path, wanted) ? -2 : strstr(path, wanted) ? -1 : text_distance(wanted, path);
}

static bool fail_with_nearest(const Model *model, const char *wanted, Error *error) {
    struct Near {
        const char *path;
        int remoteness;
    } nearest[SUGGESTIONS + 1];
    int count = 0;
    for (int i = 0; i < model->tensors.count; i++) {
        const char *path = model->tensors.items[model->order[i]].path;
        struct Near near = {path, remoteness(wanted, path)};
        int at = count;
        for (; at && nearest[at - 1].remoteness > near.remoteness; at--)
            nearest[at] = nearest[at - 1];
        nearest[at] = near;
        count = MIN(count + 1, SUGGESTIONS);
    }
    Text names = {0};
    for (int i = 0; i < count; i++)
        text_addf(&names, "%s%s", i ? ", " : "nearest: ", nearest[i].path);
    error_set(error, "%s: no tensor '%s'; %s", model->source, wanted,
              count ? text_string(&names) : "it has no tensors");
    text_free(&names);
    return false;
}

static const Tensor *find(const Model *model, const char *path, Arena *arena, Error *error) {
    int index = model_find_tensor(model, path);
    if (index != NONE)
        return &model->tensors.items[index];
    if (!*path && model->tensors.count == 1)
        return &model->tensors.items[0];
    if (model->origin && strchr(path, '@'))
        return model->origin->find(model, path, arena, error);
    fail_with_nearest(model, path, error);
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

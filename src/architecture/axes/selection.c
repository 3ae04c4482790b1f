#include "architecture/axes/selection.h"

#include "architecture/blueprint/blueprint.h"
#include "architecture/words.h"
#include "tensor/slice.h"

bool select_blame_slice(const Model *model, const Tensor *tensor, const char *slice, Error *error) {
    Text name = {0};
    error_prefix(error, "%s: bad slice %s of %s", model->source, slice,
                 tensor_add_name(&name, tensor));
    text_free(&name);
    return false;
}

bool select_slice(AxisGuide *guide, const Tensor *tensor, const char *slice, Arena *arena,
                  Selection *selection, Error *error) {
    selection->tensor = tensor;
    selection->slice = arena_string(arena, slice);
    selection->meanings = axes_of_tensor(guide, tensor, arena);
    selection->array = slice_parse(arena, tensor_array(tensor), slice, &selection->meanings, error);
    return selection->array || select_blame_slice(guide->model, tensor, slice, error);
}

/* Gives a better error for a head that the model has, but does not store. Returns false. */
static bool explain_tied_head(const Model *model, const char *name, Error *error) {
    const char *heads = "lm_head.weight output.weight embed_out.weight proj_out.weight";
    if (!words_listed(heads, name) && !text_ends(name, ".lm_head.weight"))
        return false;
    Blueprint *blueprint = blueprint_new(model, blueprint_main_part(model));
    int embedding = blueprint_tied_embedding(blueprint);
    if (embedding != NONE)
        error_set(error,
                  "%s: '%s' is not stored, since the head is tied to the embedding; ask for '%s'",
                  model->source, name, tensor_path(model_tensor(model, embedding)));
    blueprint_free(blueprint);
    return false;
}

bool select_tensor(const Model *model, const char *text, Arena *arena, Selection *selection,
                   Error *error) {
    size_t length = model_find_named(model, text) == NONE ? slice_start(text) : strlen(text);
    const char *name = arena_substring(arena, text, length);
    selection->tensor = select_find(model, name, arena, error);
    if (!selection->tensor)
        return explain_tied_head(model, name, error);
    AxisGuide guide = {.model = model};
    bool ok = select_slice(&guide, selection->tensor, text + length, arena, selection, error);
    axes_guide_free(&guide);
    return ok;
}

bool select_pass_over(const Meanings *meanings, const Error *failure, bool *is_told, Error *error) {
    bool lacks_axis = failure->kind == ERROR_MISSING;
    if (!lacks_axis || !*is_told)
        *error = *failure;
    *is_told |= meanings != NULL;
    return lacks_axis;
}

size_t select_glob_length(const Model *model, const char *text) {
    size_t length = slice_start(text);
    if (!text[length] || model_find_named(model, text) != NONE)
        return strlen(text);
    char *glob = mem_string(text);
    glob[length] = '\0';
    bool is_plainly_slice =
        model_find_named(model, glob) != NONE || strpbrk(text + length, "=:\"'");
    bool is_slice =
        select_matches_any(model, glob) && (is_plainly_slice || !select_matches_any(model, text));
    free(glob);
    return is_slice ? length : strlen(text);
}

static bool slice_matches(const Model *model, const char *glob, const char *slice, Arena *arena,
                          Selections *selections, Error *error) {
    VEC(Selection) found = {0};
    AxisGuide guide = {.model = model};
    Text path = {0};
    bool ok = true;
    bool is_told = false;
    Error failure;
    error_set(error, "%s: '%s' matches only the stored pieces of a weight", model->source, glob);
    for (int i = 0; ok && i < model_tensor_count(model); i++) {
        const Tensor *tensor = model_tensor(model, model->order[i]);
        Selection selection;
        if (tensor->piece_of != NONE || !select_matches_tensor(glob, tensor, &path))
            continue;
        if (select_slice(&guide, tensor, slice, arena, &selection, &failure))
            vec_push(&found, selection);
        else
            ok = select_pass_over(selection.meanings, &failure, &is_told, error);
    }
    ok = ok && found.count;
    if (ok)
        *selections = (Selections){arena_copy(arena, found.items, found.count, sizeof(Selection)),
                                   found.count, true};
    text_free(&path);
    axes_guide_free(&guide);
    vec_free(&found);
    return ok;
}

bool select_many(const Model *model, const char *text, bool takes_modules, Arena *arena,
                 Selections *selections, Error *error) {
    size_t length = select_glob_length(model, text);
    const char *glob = arena_substring(arena, text, length);
    bool may_be_glob = takes_modules || text[length] || model_find_module(model, glob) == NONE;
    if (may_be_glob && model_find_named(model, glob) == NONE && *glob &&
        select_matches_any(model, glob))
        return slice_matches(model, glob, text + length, arena, selections, error);
    *selections = (Selections){arena_new(arena, Selection), 1, false};
    return select_tensor(model, text, arena, selections->items, error);
}

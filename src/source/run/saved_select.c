/* Finds a snapshot's tensors by the names and globs that a live process takes. */
#include "architecture/guess.h"
#include "base/nearest.h"
#include "base/number.h"
#include "model/select.h"
#include "model/vocabulary.h"
#include "source/run/saved_parts.h"

#include <fnmatch.h>

int64_t saved_step(const Model *model) {
    return model->saved ? model->saved->step : NONE;
}

/* In "layers.2@output" the stem is that module alone, and none of those inside it. */
static bool matches(const char *glob, const char *path) {
    if (!strchr(glob, '@'))
        return !strchr(path, '@') && select_matches(glob, path);
    return text_equal(glob, path) || fnmatch(glob, path, 0) == 0;
}

/* "@output:0" is another name of "@output". */
static const char *plain_name(Arena *arena, const Model *kept, const char *name) {
    bool is_first = text_ends(name, "put:0") && model_find_tensor(kept, name) == NONE;
    return is_first ? arena_substring(arena, name, strlen(name) - strlen(":0")) : name;
}

static bool fail_unsaved(const Model *model, const char *name, Error *error) {
    const Model *kept = model->saved->kept;
    if (model->saved->step == NONE) {
        error_set(error, "%s: '%s' was not saved, nor any other tensor", model->source, name);
        error_append(error, "; tenscope save live:PID DIR '%s' saves it", name);
        return false;
    }
    Nearest nearest = {.wanted = name};
    for (int i = 0; i < model_tensor_count(kept); i++)
        nearest_consider(&nearest, tensor_path(model_tensor(kept, i)));
    Text what = {0};
    text_addf(&what, "%s: step %s", model->source, number_grouped(model->saved->step).text);
    nearest_fail(&nearest, what.data, "saved tensor", error);
    text_free(&what);
    if (model->snapshots.count > 1)
        error_append(error, "; --step opens another snapshot");
    return false;
}

const Tensor *saved_find(const Model *model, const char *path, Arena *arena, Error *error) {
    const Model *kept = model->saved->kept;
    int index = model_find_tensor(kept, plain_name(arena, kept, path));
    if (index == NONE && strpbrk(path, "*?"))
        return fail_null(error, "%s: name one tensor, not the glob '%s'", model->source, path);
    if (index == NONE) {
        fail_unsaved(model, path, error);
        return NULL;
    }
    const char *own = tensor_note(model_tensor(kept, index));
    const char *note = arena_printf(arena, "step %s%s%s", number_grouped(model->saved->step).text,
                                    own ? ": " : "", own ? own : "");
    Tensor *tensor = tensor_with_note(model_tensor(kept, index), note, arena);
    const char *stem = arena_substring(arena, path, strcspn(path, "@"));
    int owner = model_find_tensor(model, stem);
    tensor->kind = KIND_ARRAY;
    tensor->module = owner == NONE ? MAX(model_find_module(model, stem), ROOT_MODULE)
                                   : model_tensor(model, owner)->module;
    return tensor;
}

static bool mark_matches(const Model *model, const char *glob, bool *chosen, Error *error) {
    const Model *kept = model->saved->kept;
    Arena scratch = {0};
    const char *plain = plain_name(&scratch, kept, glob);
    bool found = false;
    for (int i = 0; i < model_tensor_count(kept); i++)
        if (matches(plain, tensor_path(model_tensor(kept, i))))
            chosen[i] = found = true;
    arena_free(&scratch);
    return found || fail_unsaved(model, glob, error);
}

static void add_copy(Model *selection, const Model *model, const Tensor *saved) {
    Tensor *tensor = model_add_tensor(selection, tensor_path(saved), &(Error){0});
    Traits traits = *tensor_traits(saved);
    traits.array = *tensor_array(saved);
    tensor_describe(tensor, &traits);
    int listed = model_find_tensor(model, tensor_path(saved));
    tensor->kind = listed == NONE ? KIND_ARRAY : model_tensor(model, listed)->kind;
}

static Model *new_selection(const Model *model) {
    Model *selection = model_new(model->source);
    model_release_with(&selection->arena, model_retain(model));
    model_edit_module(selection, ROOT_MODULE)->label = model_module(model, ROOT_MODULE)->label;
    selection->format = model_whole(selection)->format = model->format;
    model_whole(selection)->config = model_whole(model)->config;
    selection->saved = model->saved;
    selection->find_unlisted = saved_find;
    vocabulary_hand_on(model, selection);
    return selection;
}

Model *saved_select(const Model *model, char *const *globs, int count, Error *error) {
    const Model *kept = model->saved->kept;
    bool *chosen = mem_array(bool, model_tensor_count(kept));
    bool ok = true;
    for (int i = 0; ok && i < count; i++)
        ok = mark_matches(model, globs[i], chosen, error);
    Model *selection = ok ? new_selection(model) : NULL;
    for (int i = 0; ok && i < model_tensor_count(kept); i++)
        if (chosen[i])
            add_copy(selection, model, model_tensor(kept, i));
    free(chosen);
    if (ok)
        model_finish(selection, &guesses_from_names);
    return selection;
}

Messages saved_suffixes(const Model *model, const char *start) {
    const Model *kept = model->saved->kept;
    Messages suffixes = {0};
    for (int i = 0; i < model_tensor_count(kept); i++) {
        const char *path = tensor_path(model_tensor(kept, i));
        if (text_starts(path, start))
            vec_push(&suffixes, path + strlen(start));
    }
    return suffixes;
}

bool saved_has_gradients(const Model *model) {
    return model->saved && model->saved->has_gradients;
}

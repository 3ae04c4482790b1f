#include "source/run/state.h"

#include "architecture/guess.h"
#include "architecture/optimizer.h"
#include "base/limits.h"
#include "base/number.h"
#include "model/select.h"
#include "source/source.h"

#include <fnmatch.h>

enum { MOST_FILES = 8 }; /* more are those of ranks, which hold shares and not whole states */

typedef struct {
    const Model *saved;
    int tensor;
    int parameter;    /* in the weights, or NONE */
    const char *name; /* such as "exp_avg" */
    bool has_rival;
} State;

typedef struct {
    const Model *weights;
    VEC(State) states;
    Arena *arena;             /* keeps the files open */
    const char *limit_passed; /* to end a message with, or "" */
} States;

/* Where a run's files lie side by side, only the number says which go together. */
static bool is_of_same_step(const Model *model, const char *path) {
    const Snapshot *all = model->snapshots.items;
    if (model->snapshot_kind != SNAPSHOTS_FILES)
        return true;
    const char *name = text_after_last(path, '/');
    const char *digits = name + strcspn(name, "0123456789");
    if (model->snapshot == NONE || !*digits)
        return !*digits && (model->snapshot == NONE || model->snapshots.count == 1);
    return strtoll(digits, NULL, 10) == all[model->snapshot].step;
}

static bool is_of_optimizer(const Model *model, const SpareFile *spare) {
    return spare->reason == SPARE_TRAINING_STATE &&
           strcasestr(text_after_last(spare->path, '/'), "optim") &&
           is_of_same_step(model, spare->path);
}

static int count_files(const Model *model) {
    int count = 0;
    for (int i = 0; i < model->spares.count; i++)
        if (is_of_optimizer(model, &model->spares.items[i]))
            count++;
    return count;
}

static void add_states(States *all, const Model *saved) {
    int *parameters = optimizer_find_parameters(saved, all->weights);
    for (int at = 0; at < model_tensor_count(saved); at++) {
        int index = saved->order[at];
        const Tensor *tensor = model_tensor(saved, index);
        if (optimizer_is_state(saved, tensor))
            vec_push(&all->states,
                     {saved, index, parameters[index], optimizer_state_name(saved, tensor), false});
    }
    free(parameters);
    if (optimizer_is_past_limit(saved))
        all->limit_passed =
            arena_printf(all->arena, " (optimizers past the limit of %s are not matched)",
                         number_grouped(LIMIT_OPTIMIZERS).text);
}

/* Two optimizers may each seem to have a state, and then neither is certain. */
static void mark_rivals(States *all) {
    Map firsts = {0};
    for (int i = 0; i < all->states.count; i++) {
        State *state = &all->states.items[i];
        int *first = map_entry(&firsts, state->parameter, state->name, strlen(state->name));
        if (*first == NONE) {
            *first = i;
        } else {
            state->has_rival = true;
            all->states.items[*first].has_rival = true;
        }
    }
    map_free(&firsts);
}

static bool find_states(States *all, Error *error) {
    const Model *model = all->weights;
    if (count_files(model) > MOST_FILES)
        return fail(error, "%s: its optimizer's state is in the files of many ranks; name one",
                    model->source);
    for (int i = 0; i < model->spares.count; i++) {
        if (!is_of_optimizer(model, &model->spares.items[i]))
            continue;
        Model *saved = source_open_spare(model, &model->spares.items[i], progress_adopted(), error);
        if (!saved)
            return false;
        model_release_with(all->arena, saved);
        add_states(all, saved);
    }
    add_states(all, model);
    mark_rivals(all);
    return true;
}

static const Tensor *tensor_of(const State *state) {
    return model_tensor(state->saved, state->tensor);
}

static bool add_copy(Model *chosen, const char *path, const Tensor *tensor, const char *note,
                     Error *error) {
    if (model_find_tensor(chosen, path) != NONE)
        return true;
    Tensor *copy = model_add_tensor_in(chosen, ROOT_MODULE, path, error);
    if (!copy)
        return false;
    Traits traits = {*tensor_array(tensor), tensor_bytes(tensor), .note = note};
    tensor_describe(copy, &traits);
    copy->kind = tensor->kind;
    copy->undecoded = tensor->undecoded;
    return true;
}

static bool add_state(Model *chosen, const States *all, const State *state, Error *error) {
    const Tensor *tensor = tensor_of(state);
    const char *path =
        arena_printf(&chosen->arena, "%s@%s",
                     tensor_path(model_tensor(all->weights, state->parameter)), state->name);
    const char *file =
        tensor->file == NONE ? state->saved->source : state->saved->files.items[tensor->file].path;
    const char *note = arena_printf(&chosen->arena, "saved as %s in %s", tensor_path(tensor),
                                    text_after_last(file, '/'));
    return add_copy(chosen, path, tensor, note, error);
}

static bool is_state_of(const States *all, const State *state, const char *glob, Text *scratch) {
    return state->parameter != NONE && !state->has_rival &&
           select_matches_tensor(glob, model_tensor(all->weights, state->parameter), scratch);
}

/* Says what the first parameter that the glob matches has instead. */
static bool explain_absence(const States *all, const char *glob, const char *name, Error *error) {
    const Model *model = all->weights;
    if (!select_matches_any(model, glob))
        return fail(error, "%s: no tensor matches '%s'", model->source, glob);
    if (!all->states.count)
        return fail(error,
                    "%s: its optimizer has saved no state that can be matched to a parameter",
                    model->source);
    Text scratch = {0};
    Text names = {0};
    int first = NONE;
    for (int i = 0; i < all->states.count; i++) {
        const State *state = &all->states.items[i];
        if (!is_state_of(all, state, glob, &scratch) ||
            (first != NONE && state->parameter != first))
            continue;
        first = state->parameter;
        text_addf(&names, "%s@%s", names.length ? ", " : "", state->name);
    }
    if (names.length)
        error_set(error, "%s: '%s' has no @%s; it has %s", model->source, glob, name, names.data);
    else
        error_set(
            error,
            "%s: no optimizer state can be matched to '%s' for certain%s; %s lists them by number",
            model->source, glob, all->limit_passed, all->states.items->saved->source);
    text_free(&names);
    text_free(&scratch);
    return false;
}

static bool add_matching_states(Model *chosen, const States *all, const char *text, Error *error) {
    const char *name = strrchr(text, '@') + 1;
    const char *glob = arena_substring(&chosen->arena, text, name - 1 - text);
    Text scratch = {0};
    bool ok = true;
    int found = 0;
    int unnamed = 0;
    for (int i = 0; ok && i < all->states.count; i++) {
        const State *state = &all->states.items[i];
        if (fnmatch(name, state->name, 0) != 0)
            continue;
        if (state->parameter == NONE) {
            unnamed++;
        } else if (is_state_of(all, state, glob, &scratch)) {
            ok = add_state(chosen, all, state, error);
            found++;
        }
    }
    text_free(&scratch);
    if (found && unnamed && model_find_named(all->weights, glob) == NONE)
        model_add_doubt(chosen, DOUBT_NOT_CHECKED, unnamed,
                        "left out: %d saved @%s whose parameters are not certain%s", unnamed, name,
                        all->limit_passed);
    return ok && (found || explain_absence(all, glob, name, error));
}

static bool add_matching_weights(Model *chosen, const Model *model, const char *glob,
                                 Error *error) {
    Text scratch = {0};
    bool ok = select_matches_any(model, glob) ||
              fail(error, "%s: no tensor matches '%s'", model->source, glob);
    for (int at = 0; ok && at < model_tensor_count(model); at++) {
        const Tensor *tensor = model_tensor(model, model->order[at]);
        if (tensor->piece_of == NONE && select_matches_tensor(glob, tensor, &scratch))
            ok = add_copy(chosen, tensor_path(tensor), tensor, tensor_note(tensor), error);
    }
    text_free(&scratch);
    return ok;
}

Model *state_select(const Model *model, char *const *globs, int count, Error *error) {
    Model *chosen = model_new(model->source);
    chosen->format = model->format;
    model_release_with(&chosen->arena, model_retain(model));
    States all = {.weights = model, .arena = &chosen->arena, .limit_passed = ""};
    bool ok = find_states(&all, error);
    for (int i = 0; ok && i < count; i++)
        if (strchr(globs[i], '@') && !select_matches_any(model, globs[i]))
            ok = add_matching_states(chosen, &all, globs[i], error);
        else
            ok = add_matching_weights(chosen, model, globs[i], error);
    vec_free(&all.states);
    if (!ok) {
        model_release(chosen);
        return NULL;
    }
    model_finish(chosen, &guesses_from_names);
    return chosen;
}

static const Tensor *find(const Model *model, const char *path, Arena *arena, Error *error) {
    Model *chosen = state_select(model, (char *[]){arena_string(arena, path)}, 1, error);
    if (!chosen)
        return NULL;
    model_release_with(arena, chosen);
    if (model_tensor_count(chosen) > 1)
        return fail_null(error, "%s: '%s' matches %d tensors; name one, such as %s", model->source,
                         path, model_tensor_count(chosen), tensor_path(model_tensor(chosen, 0)));
    return model_tensor(chosen, 0);
}

static bool has_own_state(const Model *model) {
    for (int i = 0; model_totals(model)->by_kind[KIND_ARRAY] && i < model_tensor_count(model); i++)
        if (optimizer_is_state(model, model_tensor(model, i)))
            return true;
    return false;
}

void state_offer(Model *model) {
    if (!model->find_unlisted && model_totals(model)->by_kind[KIND_PARAMETER] &&
        (count_files(model) || has_own_state(model)))
        model->find_unlisted = find;
}

bool state_is_offered(const Model *model) {
    return model->find_unlisted == find;
}

/* Takes the tensors of one step from both sources, and compares the inputs that they came from. */
#include "analysis/diff/pass.h"

#include "analysis/diff/steps.h"
#include "architecture/gguf/activations.h"
#include "io/remote/together.h"
#include "live/live.h"
#include "live/processes.h"
#include "model/select.h"
#include "source/run/saved.h"
#include "tensor/slice.h"

#include <math.h>

#define ALL_INPUTS "@input.*"
#define ALL_OUTPUTS "*@output"

Port pass_port_of(const char *path) {
    static const char *const names[] = {"@output", "@input", "@grad"};
    const char *at = strrchr(path, '@');
    for (Port port = 0; at && port < PORT_NONE; port++)
        if (text_starts(at, names[port]) && strchr(".:#[", at[strlen(names[port])]))
            return port;
    return PORT_NONE;
}

static bool has_steps(const Model *model) {
    return model_is_live(model) || model->saved;
}

static bool is_running(const Model *model) {
    return live_process(model)->status.phase == LIVE_RUNNING;
}

static bool has_saved(const Model *model, char *glob) {
    Model *found = saved_select(model, &glob, 1, &(Error){0});
    bool has = found;
    model_release(found);
    return has;
}

static bool has_only_outputs(const Model *model) {
    return model->saved && has_saved(model, ALL_OUTPUTS) && !has_saved(model, "*");
}

void pass_choose_default(const Model *first, const Model *second, DiffOptions *options) {
    static char *const outputs[] = {ALL_OUTPUTS};
    if (!options->glob_count && (has_only_outputs(first) || has_only_outputs(second))) {
        options->globs = outputs;
        options->glob_count = COUNT_OF(outputs);
    }
}

bool pass_is_named(const Model *first, const Model *second, const DiffOptions *options) {
    for (int i = 0; i < options->glob_count; i++)
        if (pass_port_of(options->globs[i]) != PORT_NONE)
            return has_steps(first) || has_steps(second);
    return false;
}

static bool has_only_weights(const Model *model) {
    return !has_steps(model) && !select_matches_any(model, "*@*");
}

static bool fail_weights(const Model *file, const Model *other, Error *error) {
    Text name = {0};
    text_add_shell_word(&name, file->source);
    error_set(error, "%s: it has weights, and no outputs; ", file->source);
    if (text_equal(file->format, "GGUF"))
        error_append(error, "compare the live:PID of: tenscope run -- llama-server -m %s",
                     name.data);
    else if (!text_equal(file->format, "ONNX"))
        error_append(error, "compare the live:PID of a script that calls the model in a loop: "
                            "tenscope run -- python SCRIPT");
    else if (other->saved)
        error_append(error, "to get them: python -m tenscope.onnx %s --inputs %s -o onnx-run",
                     name.data, other->source);
    else
        error_append(error,
                     "to get them, while the original runs: tenscope save %s ref '" ALL_OUTPUTS
                     "' && python -m tenscope.onnx %s --inputs ref -o onnx-run",
                     model_is_live(other) ? other->source : "live:PID", name.data);
    text_free(&name);
    return false;
}

bool pass_check_sources(const Model *first, const Model *second, const DiffOptions *options,
                        Error *error) {
    bool needs_calls = false;
    for (int i = 0; i < options->glob_count; i++)
        needs_calls |= pass_port_of(options->globs[i]) < PORT_GRAD;
    if (needs_calls && has_only_weights(first))
        return fail_weights(first, second, error);
    if (needs_calls && has_only_weights(second))
        return fail_weights(second, first, error);
    return true;
}

/* Whether what comes before a glob's @ names anything in the model. */
static bool knows(const Model *model, const char *stem) {
    Text path = {0};
    bool found = select_matches_any(model, stem);
    for (int i = 0; !found && i < model_module_count(model); i++) {
        text_clear(&path);
        model_add_path(&path, model, ROOT_MODULE, i);
        found = select_matches(stem, text_string(&path));
    }
    text_free(&path);
    return found;
}

typedef struct {
    const Model *source;
    VEC(char *) globs;
    bool needs_no_call; /* only gradients are named */
    int64_t from;       /* the first step that will do */
    Progress *progress;
    Model *model;
    Error error;
} Taking;

/* A port may call its modules something else, so a glob that only one side knows takes all of both,
 * and the pairing decides. */
static void choose_globs(Taking *taking, const Model *other, const DiffOptions *options,
                         Arena *arena) {
    taking->needs_no_call = true;
    for (int i = 0; i < options->glob_count; i++) {
        char *glob = arena_string(arena, options->globs[i]);
        char *at = strrchr(glob, '@');
        if (at) {
            at[slice_start(at)] = '\0';
            const char *stem = arena_substring(arena, glob, at - glob);
            if (knows(taking->source, stem) != knows(other, stem))
                glob = arena_printf(arena, "*%s", at);
        }
        taking->needs_no_call &= pass_port_of(glob) >= PORT_GRAD;
        vec_push(&taking->globs, glob);
    }
    vec_push(&taking->globs, arena_string(arena, ALL_INPUTS));
}

static Model *take_globs(Taking *taking, int count) {
    const Model *source = taking->source;
    if (source->saved)
        return saved_select(source, taking->globs.items, count, &taking->error);
    return live_capture_from(source, taking->globs.items, count, taking->from, taking->progress,
                             &taking->error);
}

/* The inputs are left out where they are not to be had, or would need a step that may not come. */
static void take_side(void *context, int side) {
    Taking *taking = (Taking *)context + side;
    const Model *source = taking->source;
    model_release(taking->model);
    if (!has_steps(source)) {
        taking->model = model_retain(source);
        return;
    }
    bool is_still = model_is_live(source) && !is_running(source);
    bool skips_inputs = taking->needs_no_call && is_still;
    taking->model = skips_inputs ? NULL : take_globs(taking, taking->globs.count);
    if (taking->model && taking->needs_no_call && !select_matches_any(taking->model, "*@grad")) {
        model_release(taking->model); /* asked for alone, they get the reason */
        taking->model = NULL;
    }
    if (!taking->model && (source->saved || taking->needs_no_call))
        taking->model = take_globs(taking, taking->globs.count - 1);
}

static int64_t step_of(const Model *model) {
    return model_is_live(model) ? live_model_step(model) : saved_step(model);
}

static void judge_inputs(Pass *pass, const Diff *diff) {
    Text name = {0};
    for (int i = 0; i < diff->entries.count && pass->inputs != INPUTS_DIFFER; i++) {
        const DiffEntry *entry = &diff->entries.items[i];
        int side = entry->first == NONE ? SIDE_SECOND : SIDE_FIRST;
        const char *path = tensor_peek_path(diff_tensor(diff, entry, side), &name);
        if (entry->status == DIFF_CHANGED || entry->status == DIFF_RESHAPED) {
            pass->inputs = INPUTS_DIFFER;
            error_set(&pass->about_inputs, "the inputs differ: %s has %s", path,
                      entry->status == DIFF_CHANGED ? "other values" : "another shape");
        } else if (entry->status >= DIFF_SAME) {
            pass->inputs = INPUTS_SAME;
        } else if (entry->status <= DIFF_ADDED && !*pass->about_inputs.text) {
            error_set(&pass->about_inputs, "only the %s has %s",
                      side == SIDE_FIRST ? "first" : "second", path);
        }
    }
    text_free(&name);
}

static void compare_inputs(Pass *pass) {
    DiffOptions options = {(char *[]){ALL_INPUTS}, 1, .tolerance = NAN};
    Error ignored;
    Diff *diff = pass->converted == NONE ? pass_diff(pass, &options, &ignored) : NULL;
    if (pass->converted != NONE)
        tokens_compare(pass);
    if (diff && diff_compare(diff, NULL, &ignored))
        judge_inputs(pass, diff);
    diff_free(diff);
    if (pass->inputs == INPUTS_UNKNOWN && !pass->tokens.count)
        error_set(&pass->about_inputs, "the inputs are not known to be the same");
}

static bool take_both(Pass *pass, Taking *takings, Error *error) {
    pass_free(pass);
    together(SIDES, take_side, takings);
    for (int side = 0; side < SIDES; side++)
        if (!takings[side].model) {
            *error = takings[side].error;
            return false;
        }
    for (int side = 0; side < SIDES; side++) {
        pass->sources[side] = model_retain(takings[side].source);
        pass->models[side] = model_retain(takings[side].model);
        pass->steps[side] = step_of(takings[side].model);
    }
    pass->converted = diff_only_side(activations_are_of_ggml(pass->sources[SIDE_FIRST]),
                                     activations_are_of_ggml(pass->sources[SIDE_SECOND]));
    compare_inputs(pass);
    return true;
}

/* A process that only calls its models counts the calls of one of them. So another's call with the
 * same batch may have the number before or after. */
static bool counts_calls(const Pass *pass) {
    for (int side = 0; side < SIDES; side++) {
        const Model *model = pass->models[side];
        if (model && activations_are_of_ggml(pass->sources[side]))
            return true;
        if (model && (model_is_live(model) ? text_equal(live_process(model)->status.counts, "calls")
                                           : model->saved_counts_calls))
            return true;
    }
    return false;
}

/* Two models of one process, or two ranks, can be had from one step by asking for a later one. */
static bool has_missed(const Pass *pass) {
    if (!live_keep_in_step(pass->models[SIDE_FIRST], pass->models[SIDE_SECOND]))
        return false;
    bool is_apart = counts_calls(pass) ? pass->inputs == INPUTS_DIFFER : pass_steps_differ(pass);
    return is_apart && is_running(pass->models[SIDE_FIRST]);
}

static bool take_in_step(Pass *pass, Taking *takings, Error *error) {
    /* How far ahead the step is named, since fast steps take more; and the second's against it. */
    static const struct {
        int lead, shift;
    } tries[] = {{3, 0},  {3, -1},   {3, 1},   {16, 0}, {16, -1},
                 {16, 1}, {128, -1}, {128, 1}, {128, 0}};
    bool ok = take_both(pass, takings, error);
    for (int i = 0; ok && i < COUNT_OF(tries) && has_missed(pass); i++) {
        if (tries[i].shift && !counts_calls(pass))
            continue;
        int64_t last = MAX(pass->steps[SIDE_FIRST], pass->steps[SIDE_SECOND]);
        takings[SIDE_FIRST].from = MIN(last, INT32_MAX) + tries[i].lead;
        takings[SIDE_SECOND].from = takings[SIDE_FIRST].from + tries[i].shift;
        ok = take_both(pass, takings, error);
    }
    return ok;
}

bool pass_take(Pass *pass, const Model *first, const Model *second, const DiffOptions *options,
               Progress *progress, Error *error) {
    *pass = (Pass){0};
    if (!pass_check_sources(first, second, options, error))
        return false;
    Arena arena = {0};
    Taking takings[] = {{first, .progress = progress}, {second, .progress = progress}};
    choose_globs(&takings[SIDE_FIRST], second, options, &arena);
    choose_globs(&takings[SIDE_SECOND], first, options, &arena);
    bool ok = take_in_step(pass, takings, error);
    for (int side = 0; side < SIDES; side++) {
        vec_free(&takings[side].globs);
        model_release(takings[side].model);
    }
    arena_free(&arena);
    return ok;
}

Diff *pass_diff(const Pass *pass, const DiffOptions *options, Error *error) {
    DiffOptions own = *options;
    own.pass = pass;
    Diff *diff = diff_new(pass->models[SIDE_FIRST], pass->models[SIDE_SECOND], &own, error);
    if (!diff || diff->counts[DIFF_PAIRED] || diff->counts[DIFF_RESHAPED])
        return diff;
    diff_free(diff);
    return fail_null(
        error,
        "no tensor of %s pairs with one of %s; say how the names differ, as in --rename layers=blocks",
        pass->sources[SIDE_FIRST]->source, pass->sources[SIDE_SECOND]->source);
}

Pass pass_copy(const Pass *pass) {
    Pass copy = *pass;
    for (int side = 0; side < SIDES && pass->models[side]; side++) {
        copy.sources[side] = model_retain(pass->sources[side]);
        copy.models[side] = model_retain(pass->models[side]);
    }
    return copy;
}

void pass_free(Pass *pass) {
    for (int side = 0; side < SIDES; side++) {
        model_release(pass->models[side]);
        model_release(pass->sources[side]);
    }
    *pass = (Pass){0};
}

bool pass_steps_differ(const Pass *pass) {
    int64_t first = pass->steps[SIDE_FIRST];
    int64_t second = pass->steps[SIDE_SECOND];
    return first != NONE && second != NONE && first != second && !counts_calls(pass);
}

int pass_module_of(const Diff *diff, const DiffEntry *entry) {
    if (entry->first == NONE)
        return NONE;
    const Model *source = diff->pass->sources[SIDE_FIRST];
    char *stem = mem_string(tensor_path(model_tensor(diff->first, entry->first)));
    stem[strcspn(stem, "@")] = '\0';
    int owner = model_find_tensor(source, stem);
    int module =
        owner == NONE ? model_find_module(source, stem) : model_tensor(source, owner)->module;
    free(stem);
    return module;
}

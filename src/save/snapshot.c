/* Takes the tensors that are named from one step, and writes them as a snapshot. */
#include "base/number.h"
#include "formats/safetensors/safetensors.h"
#include "io/local.h"
#include "live/live.h"
#include "save/parts.h"

#define ALL_INPUTS "@input.*"

static bool is_of_kind(const char *name, const char *kind) {
    return strchr(name, '@') && text_starts(text_after_last(name, '@'), kind);
}

static bool is_port(const char *name) {
    return is_of_kind(name, "input") || is_of_kind(name, "output");
}

static bool is_gradient(const char *name) {
    return text_ends(name, "@grad");
}

/* Weights and the optimizer's state are read from the process as it stands. The rest are copies. */
static bool is_lasting(const char *name) {
    return !is_port(name) && !is_gradient(name) && !is_of_kind(name, "fault");
}

static bool any_is(bool (*test)(const char *), char *const *globs, int count) {
    for (int i = 0; i < count; i++)
        if (test(globs[i]))
            return true;
    return false;
}

/* What a step made means little without what went into it. A paused process has its gradients at
 * once, and must not be kept waiting for inputs. */
static bool wants_inputs(const LiveJob *job, const Model *model, char *const *globs, int count) {
    const Module *root = model_module(model, ROOT_MODULE);
    bool has_calls = root->type && !root->type_guessed;
    return any_is(is_port, globs, count) ||
           (any_is(is_gradient, globs, count) && has_calls && !job->was_paused);
}

/* Those of the call that the globs are of, as "*@output#prefill" is of the prefill. */
static char *name_inputs(Arena *arena, char *const *globs, int count) {
    for (int i = 0; i < count; i++) {
        const char *call = is_port(globs[i]) ? strchr(strrchr(globs[i], '@'), '#') : NULL;
        if (call)
            return arena_printf(arena, ALL_INPUTS "%s", call);
    }
    return ALL_INPUTS;
}

Model *save_take(LiveJob *job, const Model *model, char *const *globs, int count, Error *error) {
    bool has_lasting = any_is(is_lasting, globs, count);
    bool has_passing = any_is(is_port, globs, count) || any_is(is_gradient, globs, count);
    if (has_lasting && !live_job_hold(job, error))
        return NULL;
    if (!has_passing)
        return live_select(model, globs, count, job->progress, error);
    Arena arena = {0};
    char **names = arena_array(&arena, char *, count + 1);
    memcpy(names, globs, count * sizeof *globs);
    names[count] = name_inputs(&arena, globs, count);
    if (wants_inputs(job, model, globs, count))
        count++;
    Model *taken = has_lasting ? live_job_capture(job, model, names, count, error)
                               : live_capture(model, names, count, job->progress, error);
    arena_free(&arena);
    return taken;
}

typedef struct {
    VEC(const Tensor *) tensors;
    cJSON *notes, *absent;
} Contents;

/* The structure has the ties among weights, and no others. */
static bool is_second_name(const Model *taken, const Tensor *tensor) {
    return tensor->tied_to != NONE && !strchr(tensor_path(tensor), '@') &&
           !strchr(tensor_path(model_tensor(taken, tensor->tied_to)), '@');
}

static void add_tensor(Contents *contents, const Tensor *tensor, SaveResult *result) {
    Error why;
    if (safetensors_check_writable(tensor_array(tensor), &why)) {
        vec_push(&contents->tensors, tensor);
        if (tensor_note(tensor) && strchr(tensor_path(tensor), '@'))
            json_add_text(contents->notes, tensor_path(tensor), tensor_note(tensor));
        return;
    }
    const char *reason = tensor_form(tensor)->absence ? tensor_form(tensor)->absence : why.text;
    json_add_text(contents->absent, tensor_path(tensor), reason);
    if (!result->absent++)
        error_set(&result->why_absent, "%s: %s", tensor_path(tensor), reason);
}

/* The metadata of safetensors takes only strings. */
static void add_printed(cJSON *metadata, const char *key, cJSON *json) {
    Text text = {0};
    json_print(&text, json);
    json_add_text(metadata, key, text.data);
    text_free(&text);
}

static cJSON *describe(const Place *place, int64_t step, const Contents *contents) {
    cJSON *metadata = cJSON_CreateObject();
    add_printed(metadata, SAVED_VERSION_KEY, json_new_int(SAVED_VERSION));
    add_printed(metadata, "step", json_new_int(step));
    json_add_text(metadata, "process",
                  arena_printf(place->arena, "%lld-%lld", (long long)place->process->pid,
                               (long long)place->process->started));
    json_add_text(metadata, "counts", place->process->status.counts);
    add_printed(metadata, "notes", contents->notes);
    add_printed(metadata, "absent", contents->absent);
    return metadata;
}

static const char *unused_path(const Place *place, int64_t step) {
    const char *stem = arena_printf(place->arena, "%s/" SAVED_SNAPSHOT_PREFIX "%lld", place->path,
                                    (long long)step);
    const char *path = arena_printf(place->arena, "%s.safetensors", stem);
    for (int serial = 2; local_has(path); serial++)
        path = arena_printf(place->arena, "%s.%d.safetensors", stem, serial);
    return path;
}

/* Somebody else may have resumed or stepped the process meanwhile. */
static bool check_one_step(const Model *taken, int64_t step, Error *error) {
    for (int i = 0; i < model_tensor_count(taken); i++) {
        const Tensor *tensor = model_tensor(taken, i);
        LiveStamp stamp = live_stamp(tensor);
        bool is_off = stamp.first != NONE && (stamp.first != step || stamp.last != step);
        if (is_off && is_lasting(tensor_path(tensor)) && !stamp.unsettled)
            return fail(error, "%s: it went on from step %s while it was read; save it again",
                        taken->source, number_grouped(step).text);
    }
    return true;
}

bool save_snapshot(const Place *place, const LiveJob *job, const Model *taken, SaveResult *result,
                   Error *error) {
    Draft draft;
    if (!draft_open(&draft, place, error))
        return false;
    live_spare_copies(taken);
    Contents contents = {.notes = cJSON_CreateObject(), .absent = cJSON_CreateObject()};
    for (int i = 0; i < model_tensor_count(taken); i++)
        if (!is_second_name(taken, model_tensor(taken, i)))
            add_tensor(&contents, model_tensor(taken, i), result);
    result->step = live_model_step(taken);
    result->tensors = contents.tensors.count;
    const char *path = unused_path(place, result->step);
    bool ok = safetensors_write(draft.file, contents.tensors.items, contents.tensors.count,
                                describe(place, result->step, &contents), job->progress, error) ||
              fail_in(error, "%s", path);
    ok = ok && check_one_step(taken, result->step, error);
    result->is_unsettled = live_model_stamp(taken).unsettled;
    result->bytes = ftello(draft.file);
    vec_free(&contents.tensors);
    return draft_finish(&draft, ok, path, error);
}

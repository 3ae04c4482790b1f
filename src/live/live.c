#include "live/live.h"

#include "architecture/guess.h"
#include "base/number.h"
#include "live/channel.h"
#include "model/document/document.h"
#include "model/vocabulary.h"

const LiveProcess *live_process(const Model *model) {
    return &model->channel->process;
}

const char *live_why_no_ops(const Model *model) {
    return model_is_live(model) ? model->channel->why_no_ops : NULL;
}

void live_abandon(const Model *model) {
    model->channel->abandoned = true;
}

void live_spare_copies(const Model *model) {
    model->channel->wants_no_copies = true;
}

void live_refresh(const Model *model) {
    model->channel->refreshes++;
}

static Channel *add_channel(Model *model) {
    Channel *channel = channel_new(&model->arena);
    model->channel = channel;
    model->find_unlisted = live_find;
    return channel;
}

/* The waits of a load answer to whoever asked for it; later reads, to the model itself. */
static void answer_to(Channel *channel, Progress *progress, const atomic_bool *abandoned) {
    for (int i = 0; i < channel->links.count; i++) {
        channel->links.items[i].progress = progress;
        channel->links.items[i].abandoned = abandoned;
    }
}

static void attach_readers(Model *model, const cJSON *reply) {
    Channel *channel = model->channel;
    bool *sharded = mem_array(bool, model_tensor_count(model));
    const char **packed = mem_array(const char *, model_tensor_count(model));
    channel->sharded_state = cJSON_IsTrue(json_get(reply, "sharded_state"));
    const cJSON *path;
    cJSON_ArrayForEach(path, json_get(reply, "sharded")) {
        int index = cJSON_IsString(path) ? model_find_tensor(model, path->valuestring) : NONE;
        if (index != NONE) {
            sharded[index] = true;
            channel->sharded = true;
        }
    }
    cJSON_ArrayForEach(path, json_get(reply, "absent")) {
        int index = path->string ? model_find_tensor(model, path->string) : NONE;
        if (index != NONE && cJSON_IsString(path))
            tensor_edit(model_edit_tensor(model, index))->array.absence =
                arena_string(&model->arena, path->valuestring);
    }
    cJSON_ArrayForEach(path, json_get(reply, "packed")) {
        int index = path->string ? model_find_tensor(model, path->string) : NONE;
        if (index != NONE)
            packed[index] = cJSON_GetStringValue(path);
    }
    for (int i = 0; i < model_tensor_count(model); i++) {
        Tensor *tensor = model_edit_tensor(model, i);
        const Array *array = tensor_array(tensor);
        if (!array->reader && !array->absence && array->rank != NONE)
            channel_attach(channel, &model->arena, tensor, sharded[i], packed[i]);
    }
    free(packed);
    free(sharded);
}

/* Makes the model from the reply to a request. `all`: the other ranks must get it too. */
static bool fill(Model *model, cJSON *request, bool all, Error *error) {
    Channel *channel = model->channel;
    channel->process = channel->links.items[0].process;
    if (all)
        live_connect_peers(&channel->links);
    Arena arena = {0};
    Question question = {.channel = channel, .request = request, .all = all};
    bool ok = channel_ask(&question, 1, &arena, error);
    const cJSON *reply = ok ? question.replies.frames[0].json : NULL;
    ok = ok && document_read(model, json_get(reply, "document"), error);
    if (ok && question.replies.refusal && cJSON_GetArraySize(json_get(reply, "sharded")))
        ok = fail(error, "%s", question.replies.refusal);
    if (ok) {
        channel->step = MAX(json_int(reply, "step", 0), 0);
        channel->together = cJSON_IsTrue(json_get(reply, "together"));
        channel->process.revision = json_int(reply, "revision", 0);
        if (json_string(reply, "why_no_ops"))
            channel->why_no_ops = arena_string(&model->arena, json_string(reply, "why_no_ops"));
        attach_readers(model, reply);
        model->format = model_whole(model)->format = "live";
    }
    arena_free(&arena);
    if (ok && channel->sharded && !all)
        live_connect_peers(&channel->links);
    if (ok && channel->sharded && channel->links.count < channel->process.world)
        model_add_problem(model, "%s: only %d of %d ranks can be reached; statistics cover theirs",
                          model->source, channel->links.count, channel->process.world);
    answer_to(channel, NULL, &channel->abandoned);
    return ok;
}

/* A bare "live:" has its colon already. Returns false. */
static bool fail_in_source(const Model *model, Error *error) {
    return fail_in(error, "%s", text_equal(model->source, "live:") ? "live" : model->source);
}

bool live_load(Model *model, const char *address, Progress *progress, Error *error) {
    Channel *channel = add_channel(model);
    answer_to(channel, progress, NULL);
    bool ok = live_connect(&channel->links.items[0], address, error) &&
              fill(model, channel_request("structure"), false, error);
    return ok || fail_in_source(model, error);
}

/* Another model from the same process, on connections of its own, since the request may wait. */
static Model *derive(const Model *model, cJSON *request, bool all, Progress *progress,
                     Error *error) {
    const Channel *first = model->channel;
    Model *derived = model_new(model->source);
    Channel *channel = add_channel(derived);
    Link *link = &channel->links.items[0];
    link->process = first->process;
    answer_to(channel, progress, &first->abandoned);
    bool ok = link_reopen(link, error);
    if (!ok)
        cJSON_Delete(request);
    if (!ok || !fill(derived, request, all, error)) {
        model_release(derived);
        fail_in_source(model, error);
        return NULL;
    }
    ModelPart *whole = derived->parts.items[0];
    whole->config = meta_find(whole->metadata, "config");
    vocabulary_hand_on(model, derived);
    model_finish(derived, &guesses_from_names);
    return derived;
}

typedef enum { KEEP_STATISTICS, KEEP_VALUES, KEEP_ALL_OR_FAIL } Keeping;

/* As "@output.logits" and "@input#prefill" do. */
static bool goes_beyond_numbers(const char *name) {
    const char *port = strrchr(name, '@');
    bool is_port = port && (text_starts(port, "@input") || text_starts(port, "@output"));
    return is_port && strpbrk(port, ".#");
}

static Model *capture(const Model *model, const char *const *names, int count, Keeping keeping,
                      int64_t from, Progress *progress, Error *error) {
    for (int i = 0; i < count; i++)
        if (goes_beyond_numbers(names[i]) && !live_offers(live_process(model), "ports"))
            return fail_null(error,
                             "%s: its agent is too old for '%s', and takes only names such as "
                             "@output and @output:1; update it",
                             model->source, names[i]);
    cJSON *request = channel_request("capture");
    if (from)
        json_add_int(request, "at", from);
    json_add(request, "tensors", cJSON_CreateStringArray(names, count));
    json_add_bool(request, "values", keeping != KEEP_STATISTICS);
    if (keeping == KEEP_ALL_OR_FAIL)
        json_add_bool(request, "together", true);
    bool all = model->channel->sharded || model->channel->sharded_state;
    return derive(model, request, all, progress, error);
}

Model *live_select(const Model *model, char *const *globs, int count, Progress *progress,
                   Error *error) {
    return capture(model, (const char *const *)globs, count, KEEP_STATISTICS, 0, progress, error);
}

Model *live_capture(const Model *model, char *const *globs, int count, Progress *progress,
                    Error *error) {
    return live_capture_from(model, globs, count, 0, progress, error);
}

Model *live_capture_from(const Model *model, char *const *globs, int count, int64_t step,
                         Progress *progress, Error *error) {
    Model *found =
        capture(model, (const char *const *)globs, count, KEEP_ALL_OR_FAIL, step, progress, error);
    if (!found || found->channel->together)
        return found;
    model_release(found);
    return fail_null(error, "%s: its agent cannot keep several tensors of one step; update it",
                     model->source);
}

int64_t live_model_step(const Model *model) {
    return model->channel->step;
}

Model *live_record(const Model *model, Progress *progress, Error *error) {
    return derive(model, channel_request("record"), false, progress, error);
}

Model *live_profile(const Model *model, bool graph, Progress *progress, Error *error) {
    if (!model_is_live(model))
        return fail_null(error, "%s: only a live process can be profiled; try --cost for FLOPs",
                         model->source);
    if (live_is_ggml(live_process(model)))
        return fail_null(error, "%s: llama.cpp cannot be profiled by module; try --cost for FLOPs",
                         model->source);
    if (!live_offers(live_process(model), "profile"))
        return fail_null(error,
                         "%s: its agent is too old to profile a step; install this release's",
                         model->source);
    cJSON *request = channel_request("profile");
    json_add_bool(request, "graph", graph);
    return derive(model, request, false, progress, error);
}

const Tensor *live_find(const Model *model, const char *path, Arena *arena, Error *error) {
    if (strpbrk(path, "*?"))
        return fail_null(error, "%s: name one tensor, not the glob '%s'", model->source, path);
    Model *found = capture(model, &path, 1, KEEP_VALUES, 0, NULL, error);
    if (!found)
        return NULL;
    model_release_with(arena, found);
    if (model_tensor_count(found) > 1)
        return fail_null(error, "%s: '%s' holds %d tensors; name one, such as '%s'", model->source,
                         path, model_tensor_count(found), tensor_path(model_tensor(found, 0)));
    if (!model_tensor_count(found))
        return fail_null(error, "%s: no tensor '%s'", model->source, path);
    const Channel *channel = found->channel;
    int64_t step = text_starts(path, "@fault") ? channel->process.status.fault.step : channel->step;
    const char *own = tensor_note(model_tensor(found, 0));
    const char *note = arena_printf(arena, "step %s%s%s", number_grouped(step).text,
                                    own ? ": " : "", own ? own : "");
    Tensor *tensor = tensor_with_note(model_tensor(found, 0), note, arena);
    const char *stem = arena_substring(arena, path, strcspn(path, "@"));
    int owner = model_find_tensor(model, stem);
    tensor->module = owner == NONE ? MAX(model_find_module(model, stem), ROOT_MODULE)
                                   : model_tensor(model, owner)->module;
    return tensor;
}

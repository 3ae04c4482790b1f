#include "architecture/guess.h"
#include "base/nearest.h"
#include "base/platform.h"
#include "formats/packed/packed.h"
#include "formats/refusals.h"
#include "io/embedded.h"
#include "io/local.h"
#include "io/remote/remote.h"
#include "live/live.h"
#include "source/adapter/adapter.h"
#include "source/constants.h"
#include "source/hub.h"
#include "source/ollama/layers.h"
#include "source/opening.h"
#include "source/record/record.h"
#include "source/run/checkpoints.h"
#include "source/run/saved_parts.h"
#include "source/run/state.h"
#include "source/schemes.h"
#include "source/wanted.h"

#define LIVE "live:"

static void name_after(Model *model, const char *path) {
    const char *last = text_after_last(path, '/');
    model_edit_module(model, ROOT_MODULE)->label = arena_string(&model->arena, *last ? last : path);
}

/* In a download cache, a model is called as it is on its hub. */
static void name_after_folder(Model *model, const char *folder) {
    const char *path = platform_real_path(&model->arena, folder);
    const char *on_hub = hub_name(&model->arena, path);
    if (on_hub)
        model_edit_module(model, ROOT_MODULE)->label = on_hub;
    else
        name_after(model, path);
}

static bool open_named_folder(Opening *opening, const char *folder, Error *error) {
    name_after_folder(opening->model, folder);
    opening->from_folder = true;
    return open_folder(opening, folder, error);
}

static bool open_named_file(const Opening *opening, const char *path, Error *error) {
    const char *folder = path_folder(&opening->model->arena, path);
    int64_t step = saved_step_of_file(opening, path);
    if (step != NONE)
        return saved_open(opening, folder, step, error);
    if (formats_is_piece(path))
        return open_folder(opening, folder, error);
    const char *unzipped = refusal_of_piece(opening->store, path);
    if (unzipped)
        return fail(error, "%s: a part of %s", path, unzipped);
    /* A config beside a file of another name may be another model's. */
    bool has_config = strstr(text_after_last(path, '/'), "model") && !formats_holds_config(path);
    expect_weights(opening, path);
    if (has_config)
        expect_config(opening, folder);
    if (!open_chosen_file(opening, path, error))
        return false;
    explain_unfinished_file(opening, path);
    if (has_config) {
        read_config(opening, folder);
        offer_tokenizer(opening, folder, NULL);
    }
    return true;
}

/* The one file or folder beside `source` that it may be a slip for. */
static const char *find_meant(Store *store, const char *source) {
    enum { MOST_LOOKED_AT = 4096 };
    const char *name = text_after_last(source, '/');
    FolderListing listing;
    if (store->is_remote || !store_list_up_to(store, path_folder(store->arena, source),
                                              MOST_LOOKED_AT, &listing, &(Error){0}))
        return NULL;
    const char *meant = NULL;
    for (int i = 0; i < listing.count; i++) {
        const FolderEntry *entry = &listing.items[i];
        if (entry->kind == ENTRY_BROKEN || !nearest_is_slip(name, entry->name))
            continue;
        if (meant)
            return NULL;
        meant = entry->name;
    }
    return meant ? arena_printf(store->arena, "%.*s%s", (int)(name - source), source, meant) : NULL;
}

static void suggest_source(Store *store, const char *source, Error *error) {
    hub_explain(store, source, error);
    const char *meant = find_meant(store, source);
    if (meant)
        error_append(error, "; did you mean %s?", meant);
}

static void explain_missing(const Opening *opening, const char *source, Error *error) {
    const char *unfinished = find_unfinished_file(opening, source);
    if (strstr(source, "://"))
        error_set(error,
                  "%.*s:// is not read; a remote source starts with hf://, s3:// or https://",
                  (int)(strstr(source, "://") - source), source);
    else if (unfinished)
        error_append(error, "; %s is " UNFINISHED_DOWNLOAD, unfinished);
    else if (text_to_int(source, &(int64_t){0}))
        error_append(error, "; for a process, write " LIVE "%s", source);
    else if (!opening->archives)
        suggest_source(opening->store, source, error);
}

static bool open_process(const Opening *opening, const char *address, Error *error) {
    if (!live_load(opening->model, address, opening->progress, error))
        return false;
    offer_tokens_of_running_file(opening);
    offer_tokenizer_of_process(opening);
    return true;
}

static bool open_sample(const Opening *opening, Error *error) {
    Opening inside = *opening;
    inside.store = embedded_store_new(&opening->model->arena, embedded_sample, SOURCE_SAMPLE);
    name_after(opening->model, embedded_sample->name);
    return open_weights(&inside, SOURCE_SAMPLE, error);
}

/* A path that exists wins over every other meaning of the same word. */
static bool open_source(Opening *opening, const char *source, Error *error) {
    name_after(opening->model, source);
    FolderEntry entry;
    if (store_stat(opening->store, source, &entry, error))
        return entry.kind == ENTRY_FOLDER ? open_named_folder(opening, source, error)
                                          : open_named_file(opening, source, error);
    if (text_equal(source, "-"))
        return open_input(opening, error);
    if (text_equal(source, SOURCE_SAMPLE))
        return open_sample(opening, error);
    if (text_starts(source, LIVE))
        return open_process(opening, source + strlen(LIVE), error);
    if (text_starts(source, OLLAMA))
        return open_ollama(opening, source + strlen(OLLAMA), error);
    Opening inside;
    if (error->kind == ERROR_MISSING && enter_archive_above(opening, source, &inside, error))
        return open_source(&inside, source, error);
    if (opening->model->store->is_remote)
        return false;
    const char *downloaded = hub_folder(opening->store, source);
    if (downloaded)
        return open_named_folder(opening, downloaded, error);
    if (error->kind == ERROR_MISSING)
        explain_missing(opening, source, error);
    return false;
}

/* Whether it came from a file beside the weights, from inside them or from a process. */
static void find_configs(Model *model) {
    for (int i = 0; i < model->parts.count; i++) {
        ModelPart *part = model->parts.items[i];
        part->config = meta_find(part->metadata, "config");
    }
}

static void forget(Memory *memory) {
    vec_free(&memory->followed);
    vec_free(&memory->json);
    map_free(&memory->json_numbers);
    arena_free(&memory->scratch);
}

static bool fill_model(Opening *opening, Error *error) {
    Model *model = opening->model;
    const SourceOptions *options = opening->options;
    bool opened = open_source(opening, model->source, error);
    if (opened && options->config)
        opened = read_given_config(opening, error);
    forget(opening->memory);
    if (!opened)
        return false;
    if (options->has_step && !options->is_compared && !model->snapshots.count)
        return fail(error, "%s: " STEP_NEEDS_A_RUN, model->source);
    find_configs(model);
    if (!options->stored && !model_is_live(model) && !model_is_saved(model))
        packed_pair(model);
    if (options->keeps_constants && model->store->is_remote)
        constants_keep_in_memory(model);
    return true;
}

static bool mentions(const Messages *messages, const Error *fault) {
    for (int i = 0; i < messages->count; i++)
        if (strstr(messages->items[i], fault->text))
            return true;
    return false;
}

/* To a loader, a read that failed may look like damage, or like a thing that the file lacks, such
 * as a mark of its byte order. So unless the model tells of the fault, that is the result. A
 * note is enough only on a disk: a server's fault may pass, and leave a config out of one run. */
static bool read_headers(Opening *opening, Error *error) {
    Model *model = opening->model;
    store_begin_headers(model->store);
    bool filled = fill_model(opening, error);
    const Error *fault = store_end_headers(model->store);
    if (!progress_check(error))
        return false;
    if (!fault)
        return filled;
    bool is_noted = !model->store->is_remote && mentions(&model->notes, fault);
    if (filled && (is_noted || mentions(&model->problems, fault)))
        return true;
    *error = *fault;
    return false;
}

static bool apply_adapter(Model *model, const SourceOptions *options, Progress *progress,
                          Error *error) {
    Model *adapter =
        source_open(options->adapter, &(SourceOptions){.store = options->store}, progress, error);
    if (!adapter)
        return fail_in(error, "--adapter");
    bool applied = adapter_apply(model, adapter, error);
    model_release(adapter);
    return applied;
}

/* Fills in a new model that has its store, or releases it. */
static Model *open_model(Model *model, const SourceOptions *options, bool adds_up,
                         Progress *progress, Error *error) {
    Progress *before = progress_adopt(progress);
    Memory memory = {.local = model->store};
    if (model->store->is_remote)
        memory.local = local_store_new(&memory.scratch);
    Opening opening = {.model = model,
                       .store = model->store,
                       .options = options,
                       .progress = progress,
                       .part = model_whole(model),
                       .memory = &memory,
                       .adds_up = adds_up};
    bool ok = read_headers(&opening, error);
    IntVec ranks = {0};
    if (ok && options->record && !model_is_live(model))
        ok = record_checkpoint(model, options, &ranks, error);
    if (ok && options->adapter)
        ok = apply_adapter(model, options, progress, error);
    progress_adopt(before);
    if (ok) {
        model_finish_ranked(model, &guesses_from_names, &ranks);
        state_offer(model);
    } else {
        model_release(model);
    }
    vec_free(&ranks);
    return ok ? model : NULL;
}

bool source_is_remote(const char *source) {
    return scheme_find(source) && !local_has(source);
}

/* A remote model goes by its host's name for it, which holds no secret. */
static Model *new_model(const char *source, const SourceOptions *options, Host **host,
                        Error *error) {
    if (options->store || !source_is_remote(source)) {
        Model *model = model_new(source);
        model->store = options->store ? options->store : local_store_new(&model->arena);
        return model;
    }
    *host = scheme_find(source)->host_new(source, error);
    if (!*host)
        return NULL;
    Model *model = model_new((*host)->root);
    model->store = remote_store_new(&model->arena, *host);
    return model;
}

/* It sees the same version of a remote source as `other` does, and what that has fetched. */
static Model *new_model_beside(const Model *other, const char *path) {
    Model *model = model_new(path);
    model->store = store_another(other->store, &model->arena);
    return model;
}

/* As open_model. A trainer takes a while to write a checkpoint, and may be killed as it does, so a
 * last one that is not whole gives way to the one before. */
static Model *open_latest(Model *model, const SourceOptions *options, Progress *progress,
                          Error *error) {
    Model *opened = open_model(model_retain(model), options, false, progress, error);
    const char *fault =
        options->has_step ? NULL : checkpoints_fault_of_last(model, opened ? NULL : error);
    Model *before = NULL;
    if (fault) {
        SourceOptions earlier = *options;
        earlier.has_step = true;
        earlier.step = model->snapshots.items[model->snapshots.count - 2].step;
        before = open_model(new_model_beside(model, model->source), &earlier, false, progress,
                            &(Error){0});
    }
    bool gives_way = before && !before->problems.count;
    if (gives_way)
        checkpoints_note_unfinished(before, fault);
    model_release(gives_way ? opened : before);
    model_release(model);
    return gives_way ? before : opened;
}

Model *source_open(const char *source, const SourceOptions *options, Progress *progress,
                   Error *error) {
    Host *host = NULL;
    Model *model = new_model(source, options, &host, error);
    if (!model)
        return NULL;
    model = open_latest(model, options, progress, error);
    if (!model)
        return NULL;
    const char *pinned = host && host->ops->pinned ? host->ops->pinned(host, &model->arena) : NULL;
    if (pinned)
        model_add_note(model, "this version is %s", pinned);
    return model;
}

/* No checkpoint has these. */
static bool wants_values_of_a_pass(char *const *wanted, int count) {
    static const char *const marks[] = {"@output", "@input", "@grad", "@fault", "@*", NULL};
    for (int i = 0; i < count; i++)
        for (const char *const *mark = marks; *mark; mark++)
            if (strstr(wanted[i], *mark))
                return true;
    return false;
}

Model *source_open_for(const char *source, const SourceOptions *options, char *const *wanted,
                       int count, Error *error) {
    Model *model = source_open(source, options, NULL, error);
    if (model && model->saved_beside && !options->has_step &&
        wants_values_of_a_pass(wanted, count)) {
        Model *saved =
            open_model(new_model_beside(model, model->saved_beside), options, false, NULL, error);
        model_release(model);
        return saved;
    }
    if (!model || !model->spares.count || options->has_step)
        return model;
    int found = wanted_count_found(model, wanted, count);
    if (found == count ||
        (model->store->is_remote && !wanted_may_be_left_out(model, wanted, count)))
        return model;
    Model *wider =
        open_model(new_model_beside(model, model->source), options, true, NULL, &(Error){0});
    bool is_better = wider && wanted_count_found(wider, wanted, count) > found;
    model_release(is_better ? model : wider);
    return is_better ? wider : model;
}

Model *source_open_spare(const Model *model, const SpareFile *spare, Progress *progress,
                         Error *error) {
    return open_model(new_model_beside(model, spare->path), &(SourceOptions){0}, false, progress,
                      error);
}

Model *source_open_again(const Model *model, const SourceOptions *options, Progress *progress,
                         Error *error) {
    return open_latest(new_model_beside(model, model->source), options, progress, error);
}

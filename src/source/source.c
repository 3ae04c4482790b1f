#include "architecture/guess.h"
#include "base/platform.h"
#include "formats/packed/packed.h"
#include "io/local.h"
#include "live/live.h"
#include "source/hub.h"
#include "source/opening.h"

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
    if (formats_is_piece(path))
        return open_folder(opening, folder, error);
    if (!open_weights(opening, path, error))
        return false;
    /* A config beside a file of another name may be another model's. */
    if (strstr(text_after_last(path, '/'), "model") && !formats_holds_config(path))
        read_config(opening, folder);
    return true;
}

static void explain_missing(Store *store, const char *source, Error *error) {
    if (strstr(source, "://"))
        error_set(error, "%s: only local files can be opened; download it first", source);
    else if (text_to_int(source, &(int64_t){0}))
        error_append(error, "; for a process, write " LIVE "%s", source);
    else
        hub_explain(store, source, error);
}

/* A path that exists wins over every other meaning of the same word. */
static bool open_source(Opening *opening, const char *source, Error *error) {
    name_after(opening->model, source);
    FolderEntry entry;
    if (store_stat(opening->store, source, &entry, error))
        return entry.kind == ENTRY_FOLDER ? open_named_folder(opening, source, error)
                                          : open_named_file(opening, source, error);
    if (text_starts(source, LIVE))
        return live_load(opening->model, source + strlen(LIVE), opening->progress, error);
    const char *downloaded = hub_folder(opening->store, source);
    if (downloaded)
        return open_named_folder(opening, downloaded, error);
    if (error->kind == ERROR_MISSING)
        explain_missing(opening->store, source, error);
    return false;
}

/* Whether it came from a file beside the weights, from inside them or from a process. */
static void find_configs(Model *model) {
    for (int i = 0; i < model->parts.count; i++) {
        ModelPart *part = model->parts.items[i];
        part->config = meta_find(part->metadata, "config");
    }
}

static bool fill_model(Model *model, const SourceOptions *options, Progress *progress,
                       Error *error) {
    Opening opening = {.model = model,
                       .store = model->store,
                       .options = options,
                       .progress = progress,
                       .part = model_whole(model)};
    if (!open_source(&opening, model->source, error))
        return false;
    find_configs(model);
    if (!options->stored && !model_is_live(model))
        packed_pair(model);
    return true;
}

static bool mentions(const Messages *messages, const Error *fault) {
    for (int i = 0; i < messages->count; i++)
        if (strstr(messages->items[i], fault->text))
            return true;
    return false;
}

/* To a loader, a read that failed may look like damage, or like a thing that the file lacks, such
 * as a mark of its byte order. So unless the model tells of the fault, that is the result. */
static bool read_headers(Model *model, const SourceOptions *options, Progress *progress,
                         Error *error) {
    store_begin_headers(model->store);
    bool filled = fill_model(model, options, progress, error);
    const Error *fault = store_end_headers(model->store);
    if (!progress_check(error))
        return false;
    if (!fault || (filled && (mentions(&model->problems, fault) || mentions(&model->notes, fault))))
        return filled;
    *error = *fault;
    return false;
}

Model *source_open(const char *source, const SourceOptions *options, Progress *progress,
                   Error *error) {
    Model *model = model_new(source);
    model->store = options->store ? options->store : local_store_new(&model->arena);
    Progress *before = progress_adopt(progress);
    bool ok = read_headers(model, options, progress, error);
    progress_adopt(before);
    if (!ok) {
        model_release(model);
        return NULL;
    }
    model_finish(model, &guesses_from_names);
    return model;
}

/* A store is asked by one thread at a time, so the spare gets another of the same kind. */
Model *source_open_spare(const Model *model, const SpareFile *spare, Progress *progress,
                         Error *error) {
    bool was_given = model->store->arena != &model->arena;
    SourceOptions options = {.store = was_given ? model->store : NULL};
    return source_open(spare->path, &options, progress, error);
}

const char *source_sample(Arena *arena, Error *error) {
    static const char *const places[] = {"share/tenscope", "data", "../data"};
    const char *above = path_folder(arena, path_folder(arena, platform_program_path(arena)));
    for (int i = 0; i < COUNT_OF(places); i++) {
        const char *path = arena_printf(arena, "%s/%s/digits.onnx", above, places[i]);
        if (local_has(path))
            return path;
    }
    return fail_null(error, "%s/%s/digits.onnx: the sample is not installed; run make install",
                     above, places[0]);
}

Store *source_other_store(const Model *model, Arena *arena) {
    bool was_given = model->store->arena != &model->arena;
    return was_given ? model->store : local_store_new(arena);
}

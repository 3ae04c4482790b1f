#include "architecture/guess.h"
#include "formats/packed/packed.h"
#include "live/live.h"
#include "source/opening.h"

#include <limits.h>
#include <uv.h>

/* The last part of the path; in a download cache, the name that the model has on its hub. */
static const char *model_name(Arena *arena, const char *source) {
    char resolved[PATH_MAX];
    bool is_folder = path_is_folder(source);
    char *path = arena_string(arena, is_folder && realpath(source, resolved) ? resolved : source);
    const char *name = is_folder ? hub_name(arena, path) : NULL, *last = text_after_last(path, '/');
    return name ? name : *last ? last : path;
}

static bool open_path(const Opening *opening, const char *path, Error *error) {
    Model *model = opening->model;
    if (path_is_folder(path))
        return open_folder(opening, path, error);
    if (strstr(path, "://") && !path_exists(path))
        return fail(error, "%s: only local files can be opened; download it first", path);
    if (text_ends(path, ".distcp") && path_exists(path)) /* its pieces mean nothing alone */
        return open_folder(opening, path_folder(&model->arena, path), error);
    if (!open_weights(opening, path, error))
        return false;
    /* A config beside a file of another name may be another model's. */
    const char *name = text_after_last(path, '/');
    if (strstr(name, "model") && !text_ends(name, ".gguf"))
        read_config(opening, path_folder(&model->arena, path));
    return true;
}

static void explain_missing(Model *model, const char *source, Error *error) {
    if (text_to_int(source, &(int64_t){0}))
        error_set(error, "%s; for a process, write live:%s", error->text, source);
    else
        hub_explain(model, source, error);
}

Model *source_open(const char *source, const SourceOptions *options, Progress *progress,
                   Error *error) {
    Model *model = model_new(source);
    const char *downloaded = path_exists(source) ? NULL : hub_folder(&model->arena, source);
    source = downloaded ? downloaded : source;
    model_edit_module(model, ROOT_MODULE)->label = model_name(&model->arena, source);
    Opening opening = {model, options, progress, model_whole(model), path_is_folder(source), NULL};
    file_pool_trust(model->pool, true);
    bool live = text_starts(source, "live:") && !path_exists(source);
    if (!(live ? live_load(model, source + strlen("live:"), progress, error)
               : open_path(&opening, source, error))) {
        if (!live && !path_exists(source))
            explain_missing(model, source, error);
        model_release(model);
        return NULL;
    }
    if (!options->stored && !live)
        packed_pair(model);
    file_pool_trust(model->pool, false);
    model_finish(model, &guesses_from_names);
    return model;
}

const char *source_sample(Arena *arena, Error *error) {
    static const char *const places[] = {"share/tenscope", "data", "../data"};
    char program[PATH_MAX] = "";
    uv_exepath(program, &(size_t){sizeof program});
    const char *above = path_folder(arena, path_folder(arena, program));
    for (int i = 0; i < COUNT_OF(places); i++) {
        const char *path = arena_printf(arena, "%s/%s/digits.onnx", above, places[i]);
        if (path_exists(path))
            return path;
    }
    return fail_null(error, "%s/%s/digits.onnx: the sample is not installed; run make install",
                     above, places[0]);
}

/* Decides which of a folder's weights, and of those in the folders inside it, are the model. */
#include "source/alternatives.h"
#include "source/manifest.h"
#include "source/run/checkpoints.h"
#include "source/run/run.h"
#include "source/run/saved_parts.h"

typedef VEC(Folder *) Folders;

/* `reach` is the depth down to which folders are parts of the model. */
static bool open_found(const Opening *opening, Folder *folder, int reach, Error *error);

/* One of several, which fails alone. */
static bool open_as_part(const Opening *opening, const char *name, Folder *folder, int reach,
                         Error *error) {
    Opening inner = opening_within(opening, name);
    if (open_found(&inner, folder, reach, error))
        return true;
    model_add_problem(opening->model, "%s", error->text);
    return false;
}

static void keep_within(Folders *folders, int reach) {
    int kept = 0;
    for (int i = 0; i < folders->count; i++)
        if (folders->items[i]->nearest <= reach)
            folders->items[kept++] = folders->items[i];
    folders->count = kept;
}

static bool any_within(const Folders *folders, int reach) {
    for (int i = 0; i < folders->count; i++)
        if (folders->items[i]->nearest <= reach)
            return true;
    return false;
}

static void drop_alternatives(Folders *folders) {
    Sibling *siblings = mem_array(Sibling, folders->count);
    for (int i = 0; i < folders->count; i++)
        siblings[i] = (Sibling){folders->items[i]->name, .is_minor = !folders->items[i]->has_model,
                                .is_step = folder_is_step(folders->items[i])};
    alternatives_drop(siblings, folders->count, true);
    int kept = 0;
    for (int i = 0; i < folders->count; i++)
        if (!siblings[i].dropped)
            folders->items[kept++] = folders->items[i];
    folders->count = kept;
    free(siblings);
}

/* Drops a trainer's state, and links to a sibling, unless nothing else is there. */
static void drop_extras(Folders *folders) {
    Map seen = {0};
    int kept = 0;
    for (int i = 0; i < folders->count; i++) {
        Folder *folder = folders->items[i];
        if (!names_training_state(folder->name) && walk_is_new(&seen, &folder->identity))
            folders->items[kept++] = folder;
    }
    if (kept)
        folders->count = kept;
    map_free(&seen);
}

static bool refuse_several(const Folder *folder, const Folders *folders, Error *error) {
    return fail(error, "%s: %d folders in it hold models, such as %s; name one", folder->path,
                folders->count, folders->items[0]->path);
}

/* Each that is no alternative becomes a module. Outside a pipeline, an only one is the model. */
static bool open_unlisted(const Opening *opening, const Folder *folder, Folders *folders, int reach,
                          Error *error) {
    if (any_within(folders, reach))
        keep_within(folders, reach);
    if (!opening->adds_up) {
        drop_extras(folders);
        drop_alternatives(folders);
    }
    if (folders->count > 1 && !any_within(folders, reach)) {
        reach = folder->depth + PART_DEPTH;
        if (!any_within(folders, reach))
            return refuse_several(folder, folders, error);
        keep_within(folders, reach);
    }
    if (folders->count == 1 && !manifest_is_pipeline(folder))
        return open_found(opening, folders->items[0], reach, error);
    for (int i = 0; i < folders->count; i++)
        expect_folder(opening, folders->items[i]);
    bool any = false;
    for (int i = 0; i < folders->count; i++)
        if (open_as_part(opening, folders->items[i]->name, folders->items[i], reach, error))
            any = true;
    return any;
}

static bool open_newest(const Opening *opening, Folders *revisions, Error *error) {
    bool in_cache = strstr(revisions->items[0]->path, "models--");
    if (!in_cache)
        drop_alternatives(revisions);
    Folder *newest = revisions->items[0];
    for (int i = 1; i < revisions->count; i++)
        if (revisions->items[i]->modified >= newest->modified)
            newest = revisions->items[i];
    return open_found(opening, newest, newest->depth + PART_DEPTH, error);
}

static bool open_inner(const Opening *opening, Folder *folder, Folders *folders, int reach,
                       Error *error) {
    bool are_revisions = manifest_holds_revisions(folder);
    bool follows = !opening->adds_up || (are_revisions && folder->parent);
    const char *name = follows ? manifest_current(opening, folder) : NULL;
    Folder *current = name ? folder_below(folder, name) : NULL;
    if (current && current != folder && current->nearest != NONE)
        return open_found(opening, current, current->depth + PART_DEPTH, error);
    if (name && !are_revisions)
        return fail_as(error, ERROR_MISSING,
                       "%s: %s names '%s', which %s; name a checkpoint's folder", folder->path,
                       formats_pointer_file(folder->listing), name,
                       current ? "has no weights" : "is missing");
    if (name)
        model_add_doubt(opening->model, DOUBT_LEFT_OUT, 1,
                        "%s is the current revision, but has no weights; another is opened",
                        opening_join(opening, folder->path, name));
    if (are_revisions && (!opening->adds_up || folders->count == 1))
        return open_newest(opening, folders, error);
    return open_unlisted(opening, folder, folders, reach, error);
}

/* The folders with weights that no manifest lists. */
static Folders find_unlisted(const Folder *folder) {
    Folders folders = {0};
    for (int i = 0; i < folder->inner_count; i++)
        if (folder->inner[i]->nearest != NONE && !folder->inner[i]->is_listed)
            vec_push(&folders, folder->inner[i]);
    return folders;
}

/* The folder without its listed parts: its own weights, or else those further in. */
static bool open_top(const Opening *opening, Folder *folder, const Manifest *manifest, int reach,
                     Error *error) {
    bool follows_config = !opening->adds_up && !opening->options->variant;
    const char *named = follows_config ? manifest_weights(opening, folder) : NULL;
    if (named)
        return open_chosen_file(opening, named, error);
    bool is_settled;
    if (!open_if_variants(opening, folder, &is_settled, error))
        return false;
    if (is_settled)
        return true;
    Folders folders = find_unlisted(folder);
    bool prefers_inner = manifest_is_pipeline(folder) && !manifest->count;
    bool ok;
    if (folders.count && (!folder->has_own || prefers_inner))
        ok = open_inner(opening, folder, &folders, reach, error);
    else if (folder->has_own)
        ok = open_best_weights(opening, folder, error);
    else
        ok = fail_as(error, ERROR_MISSING, "%s: no weights in this folder", folder->path);
    vec_free(&folders);
    return ok;
}

static void name_class(const Opening *opening, const ListedPart *part) {
    Model *model = opening->model;
    const char *path = arena_printf(&model->arena, "%s%s", opening->part->prefix, part->path);
    int module = model_find_module(model, path);
    if (module != NONE && !model_module(model, module)->type)
        model_edit_module(model, module)->type = model_intern(model, part->class_name);
}

/* The folder of a listed part, if it has weights and is not listed twice. */
static Folder *find_part(Folder *folder, const ListedPart *part, Map *seen) {
    Folder *inner = folder_below(folder, part->path);
    if (!inner || inner == folder || inner->nearest == NONE || map_get(seen, inner->path) != NONE)
        return NULL;
    *map_at(seen, inner->path) = 0;
    for (Folder *at = inner; at != folder; at = at->parent)
        at->is_listed = true;
    return inner;
}

static void tell_absent_parts(const Opening *opening, Folder *folder, const Manifest *manifest) {
    for (int i = 0; i < manifest->count; i++) {
        const ListedPart *part = &manifest->parts[i];
        const Folder *inner = folder_below(folder, part->path);
        if (part->needs_weights && (!inner || inner->nearest == NONE))
            model_add_doubt(opening->model, DOUBT_LEFT_OUT, 1,
                            "%s lists '%s', but no weights of it are there to read", manifest->path,
                            part->path);
    }
}

static bool has_top(const Folder *folder) {
    Folders others = find_unlisted(folder);
    bool has_others = others.count;
    vec_free(&others);
    return folder->has_own || has_others;
}

static bool open_listed(const Opening *opening, Folder *folder, const Manifest *manifest, int reach,
                        Error *error) {
    Map seen = {0};
    Folder **parts = arena_array(&opening->memory->scratch, Folder *, manifest->count);
    for (int i = 0; i < manifest->count; i++) {
        parts[i] = find_part(folder, &manifest->parts[i], &seen);
        if (parts[i])
            expect_folder(opening, parts[i]);
    }
    int count = seen.keys.count;
    map_free(&seen);
    bool opens_top = !count || (manifest->lists_top && has_top(folder));
    if (opens_top && !open_top(opening, folder, manifest, reach, error))
        return false;
    bool any = opens_top;
    bool is_only =
        !opens_top && count == 1 && !manifest_is_pipeline(folder) && !manifest->lists_top;
    for (int i = 0; i < manifest->count; i++) {
        if (!parts[i])
            continue;
        int inner_reach = parts[i]->depth + PART_DEPTH;
        if (is_only ? open_found(opening, parts[i], inner_reach, error)
                    : open_as_part(opening, manifest->parts[i].path, parts[i], inner_reach, error))
            any = true;
        name_class(opening, &manifest->parts[i]);
    }
    if (manifest->lists_top && !opens_top)
        model_add_doubt(opening->model, DOUBT_LEFT_OUT, 1,
                        "%s lists a model beside it, but no weights of it are there to read",
                        manifest->path);
    if (count || manifest->lists_top) /* or else one file may hold them all */
        tell_absent_parts(opening, folder, manifest);
    return any;
}

static void read_beside_weights(const Opening *opening, const Folder *folder) {
    read_config(opening, folder->path);
    offer_tokenizer(opening, folder->path, &folder->listing);
}

static bool open_whole(const Opening *opening, const Folder *folder, Error *error) {
    const char *path = opening_join(opening, folder->path, folder->whole);
    expect_weights(opening, path);
    Opening inner = *opening;
    inner.for_folder = true;
    if (!open_one_file(&inner, path, error))
        return false;
    if (folder_is_step(folder) && listing_find(folder->listing, "config.json"))
        read_beside_weights(opening, folder);
    return true;
}

static bool open_found(const Opening *opening, Folder *folder, int reach, Error *error) {
    if (folder->failure) {
        *error = *folder->failure;
        return false;
    }
    if (folder->whole)
        return open_whole(opening, folder, error);
    expect_folder(opening, folder);
    Manifest manifest = {0};
    bool ok = !opening->adds_up && manifest_read(opening, folder, &manifest)
                  ? open_listed(opening, folder, &manifest, reach, error)
                  : open_top(opening, folder, &(Manifest){0}, reach, error);
    if (ok)
        read_beside_weights(opening, folder);
    return ok;
}

static bool seek_weights(const Opening *opening, Walk walk) {
    return walk_seek_best(walk, opening->adds_up ? ROLE_WEIGHTS | ROLE_STATE : ROLE_WEIGHTS);
}

static bool open_step(const Opening *opening, Checkpoints checkpoints, Error *error) {
    int snapshot = snapshot_asked_for(opening->model, opening->options, error);
    if (snapshot == NONE)
        return false;
    opening->model->snapshot = snapshot;
    Folder *folder = checkpoints.items[snapshot].folder;
    if (!checkpoints.items[snapshot].file)
        return open_found(opening, folder, folder->depth + PART_DEPTH, error);
    if (!open_chosen_file(opening, opening->model->snapshots.items[snapshot].path, error))
        return false;
    read_beside_weights(opening, folder);
    return true;
}

bool open_folder(const Opening *opening, const char *path, Error *error) {
    Walk walk;
    if (!walk_folder(opening->store, &opening->memory->scratch, path, &walk, error))
        return false;
    const char *saved = saved_find_run(opening, walk);
    if (saved)
        return saved_open(opening, saved, NONE, error);
    Folder *top = walk.items[0];
    bool found = seek_weights(opening, walk) || manifest_weights(opening, top);
    if (!found)
        return open_without_weights(opening, walk, error);
    int problems = opening->model->problems.count;
    Checkpoints checkpoints = checkpoints_find(opening, top);
    bool opened = opening->options->has_step && checkpoints.count
                      ? open_step(opening, checkpoints, error)
                      : open_found(opening, top, PART_DEPTH, error);
    if (!opened)
        return false;
    checkpoints_settle(opening);
    saved_offer_log(opening, path);
    name_left_out(opening, walk);
    explain_unfinished(opening, walk, problems);
    return true;
}

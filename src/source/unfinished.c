/* Downloads that have not finished, by the files that the tools leave while they work. */
#include "formats/refusals.h"
#include "source/opening.h"

#define CONTROL_FILE ".aria2"

static const char *find_in(const Opening *opening, const char *folder, FolderListing listing) {
    for (int i = 0; i < listing.count; i++)
        if (refusal_names_unfinished(listing.items[i].name))
            return opening_join(opening, folder, listing.items[i].name);
    return NULL;
}

static const char *find_below(const Opening *opening, const char *folder, const char *relative) {
    const char *path = opening_join(opening, folder, relative);
    FolderListing listing;
    store_list(opening->store, path, &listing, &(Error){0});
    return find_in(opening, path, listing);
}

/* huggingface_hub keeps what it is fetching in `blobs`, or else in a hidden folder. */
const char *find_unfinished(const Opening *opening, Walk walk) {
    for (int i = 0; i < walk.count; i++) {
        const Folder *folder = walk.items[i];
        const char *found = find_in(opening, folder->path, folder->listing);
        if (!found && listing_find(folder->listing, ".cache"))
            found = find_below(opening, folder->path, ".cache/huggingface/download");
        if (found)
            return found;
    }
    const char *top = walk.items[0]->path;
    const char *snapshots = strstr(top, "snapshots");
    if (!snapshots)
        return NULL;
    return find_below(opening, top, strchr(snapshots, '/') ? "../../blobs" : "../blobs");
}

static void explain_problem(Model *model, int problem, const char *unfinished) {
    model->problems.items[problem] = arena_printf(&model->arena, "%s; a download is unfinished: %s",
                                                  model->problems.items[problem], unfinished);
}

/* aria2 fills a file of the full size in any order, so its header says nothing of the rest. */
static void tell_of_holes(Model *model, const char *control_file) {
    model_add_problem(model,
                      "%.*s: an unfinished download, since %s is beside it; values may be missing",
                      (int)(strlen(control_file) - strlen(CONTROL_FILE)), control_file,
                      text_after_last(control_file, '/'));
}

static bool is_open(const Model *model, const char *control_file) {
    size_t length = strlen(control_file) - strlen(CONTROL_FILE);
    for (int i = 0; i < model->files.count; i++) {
        const char *path = model->files.items[i].path;
        if (strncmp(path, control_file, length) == 0 && !path[length])
            return true;
    }
    return false;
}

void explain_unfinished(const Opening *opening, Walk walk, int first_problem) {
    Model *model = opening->model;
    const char *unfinished =
        model->problems.count > first_problem ? find_unfinished(opening, walk) : NULL;
    if (unfinished)
        explain_problem(model, first_problem, unfinished);
    for (int i = 0; i < walk.count; i++) {
        const Folder *folder = walk.items[i];
        for (int j = 0; folder->in_use && j < folder->files.count; j++) {
            const char *path = folder->files.items[j].path;
            if (text_ends(path, CONTROL_FILE) && is_open(model, path))
                tell_of_holes(model, path);
        }
    }
}

const char *find_unfinished_file(const Opening *opening, const char *path) {
    for (const char *const *ending = unfinished_endings; *ending; ending++) {
        const char *other = arena_printf(&opening->model->arena, "%s%s", path, *ending);
        if (store_has(opening->store, other))
            return other;
    }
    return NULL;
}

void explain_unfinished_file(const Opening *opening, const char *path) {
    Model *model = opening->model;
    const char *control_file = arena_printf(&model->arena, "%s" CONTROL_FILE, path);
    if (!opening->store->is_remote && store_has(opening->store, control_file))
        tell_of_holes(model, control_file);
    else if (refusal_names_unfinished(path) && model->problems.count)
        explain_problem(model, 0, "let it finish, or start it again");
    else if (refusal_names_unfinished(path))
        model_add_note(model, "%s: named as an unfinished download; values may be missing", path);
}

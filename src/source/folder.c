/* Finds the weights in a folder, or in the folders inside it. */
#include "source/hub.h"
#include "source/opening.h"

enum { DEEPEST_FOLDER = 2 };

typedef enum { FOUND_NOTHING, FOUND_OPENED, FOUND_FAILED } Found;

static Found found_if(bool opened) {
    return opened ? FOUND_OPENED : FOUND_FAILED;
}

static Found open_at_depth(const Opening *opening, const char *folder, int depth, Error *error);

/* True also for a folder that cannot be listed, so that opening it says why. */
static bool holds_weights(const Opening *opening, const char *outer, const FolderEntry *entry,
                          int depth) {
    if (entry->kind != ENTRY_FOLDER || entry_is_hidden(entry))
        return false;
    const char *folder = opening_join(opening, outer, entry->name);
    FolderListing listing;
    if (!store_list(opening->store, folder, &listing, &(Error){0}))
        return true;
    if (formats_folder_file(listing) || names_weights(listing))
        return true;
    for (int i = 0; i < listing.count && depth < DEEPEST_FOLDER; i++)
        if (holds_weights(opening, folder, &listing.items[i], depth + 1))
            return true;
    return false;
}

static bool is_pipeline(FolderListing listing) {
    const FolderEntry *index = listing_find(listing, "model_index.json");
    return index && index->kind != ENTRY_BROKEN;
}

/* Each folder that holds weights becomes a module. Outside a pipeline, an only one is the model. */
static Found open_subfolders(const Opening *opening, const char *folder, FolderListing listing,
                             int depth, Error *error) {
    VEC(const char *) names = {0};
    for (int i = 0; i < listing.count; i++)
        if (holds_weights(opening, folder, &listing.items[i], depth + 1))
            vec_push(&names, listing.items[i].name);
    bool only = names.count == 1 && !is_pipeline(listing);
    Found found = FOUND_NOTHING;
    for (int i = 0; i < names.count; i++) {
        Opening inner = only ? *opening : opening_within(opening, names.items[i]);
        const char *path = opening_join(opening, folder, names.items[i]);
        Found inside = open_at_depth(&inner, path, depth + 1, error);
        if (inside == FOUND_FAILED && !only)
            model_add_problem(opening->model, "%s", error->text);
        if (inside != FOUND_NOTHING && found != FOUND_OPENED)
            found = inside;
    }
    vec_free(&names);
    return found;
}

/* The other checkpoints are alternatives to the current one. */
static Found open_current(const Opening *opening, const char *folder, FolderListing listing,
                          const char *current, int depth, Error *error) {
    const char *path = opening_join(opening, folder, current);
    if (!store_has_folder(opening->store, path))
        return found_if(fail_as(error, ERROR_MISSING,
                                "%s: %s names '%s', which is missing; name a checkpoint's folder",
                                folder, formats_pointer_file(listing), current));
    for (int i = 0; i < listing.count; i++) {
        const FolderEntry *entry = &listing.items[i];
        if (!text_equal(entry->name, current) && holds_weights(opening, folder, entry, depth))
            model_add_doubt(opening->model, DOUBT_LEFT_OUT, 1,
                            "%s is in the folder too; name it to open it",
                            opening_join(opening, folder, entry->name));
    }
    set_state_aside(opening, folder);
    return open_at_depth(opening, path, depth + 1, error);
}

static Found open_at_depth(const Opening *opening, const char *folder, int depth, Error *error) {
    FolderListing listing;
    if (!store_list(opening->store, folder, &listing, error))
        return FOUND_FAILED;
    const char *whole = formats_folder_file(listing);
    if (whole) {
        Opening inner = *opening;
        inner.for_folder = true;
        return found_if(open_one_file(&inner, opening_join(opening, folder, whole), error));
    }
    bool has_weights = names_weights(listing);
    Found found = FOUND_NOTHING;
    const char *current = find_current_folder(opening, folder, listing);
    if (current && names_model(listing))
        set_state_aside(opening, opening_join(opening, folder, current));
    else if (current && depth <= DEEPEST_FOLDER)
        found = open_current(opening, folder, listing, current, depth, error);
    else if ((is_pipeline(listing) || !has_weights) && depth < DEEPEST_FOLDER)
        found = open_subfolders(opening, folder, listing, depth, error);
    if (found == FOUND_NOTHING && has_weights)
        found = found_if(open_best_weights(opening, folder, listing, error));
    if (found == FOUND_OPENED)
        read_config(opening, folder);
    return found;
}

bool open_folder(const Opening *opening, const char *folder, Error *error) {
    Found found = open_at_depth(opening, hub_snapshot(opening->store, folder), 0, error);
    if (found == FOUND_NOTHING)
        return fail_as(error, ERROR_MISSING,
                       "%s: no weights in this folder; name a file to open it", folder);
    return found == FOUND_OPENED;
}

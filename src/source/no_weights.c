/* Says what a folder is, when nothing in it is named as weights that can be read. */
#include "formats/refusals.h"
#include "source/hub.h"
#include "source/opening.h"

static const char *const archives[] = {".tar", ".zip", NULL};
static const char *const compressed[] = {".gz", ".tgz", ".xz", ".zst", ".bz2", ".7z", NULL};

/* What the table of refusals knows a folder by. */
static bool explain_by_names(const Opening *opening, const Folder *folder, Error *error) {
    const char *what = refusal_of_folder(folder->listing);
    if (what) {
        error_set(error, "%s: %s", folder->path, what);
        return true;
    }
    for (int i = 0; i < folder->listing.count; i++) {
        const char *path = opening_join(opening, folder->path, folder->listing.items[i].name);
        what = refusal_names_weights(path);
        if (what) {
            error_set(error, "%s: %s", path, what);
            return true;
        }
    }
    return false;
}

static void add_next_step(const Opening *opening, Walk walk, Error *error) {
    const Folder *top = walk.items[0];
    for (int i = 0; i < walk.count; i++) {
        const Folder *folder = walk.items[i];
        if (folder->failure) {
            error_append(error, " as far as it was searched; %s", folder->failure->text);
            return;
        }
    }
    for (int i = 0; i < top->listing.count; i++) {
        const char *name = top->listing.items[i].name;
        const char *extension = strrchr(name, '.');
        if (text_index(extension, archives) != NONE) {
            error_append(error, "; name %s to look inside it", name);
            return;
        }
        if (text_index(extension, compressed) != NONE) {
            error_append(error, "; %s is compressed: unpack it first", name);
            return;
        }
    }
    const char *on_hub = hub_name(&opening->memory->scratch, top->path);
    if (text_equal(top->name, "blobs") || text_equal(top->name, "refs"))
        error_append(error, "; in a download cache, name the folder above it");
    else if (on_hub && !opening->archives && !opening->store->is_remote)
        error_append(error, "; get them with hf download %s", on_hub);
    else if (!opening->archives)
        error_append(error, "; name a file to open it");
}

static const char *find_only_file(const Opening *opening, Walk walk) {
    const char *only = NULL;
    for (int i = 0; i < walk.count; i++) {
        const Folder *folder = walk.items[i];
        for (int j = 0; j < folder->listing.count; j++) {
            const FolderEntry *entry = &folder->listing.items[j];
            if (entry->kind != ENTRY_FILE || entry_is_hidden(entry))
                continue;
            if (only)
                return NULL;
            only = opening_join(opening, folder->path, entry->name);
        }
    }
    return only;
}

bool open_without_weights(const Opening *opening, Walk walk, Error *error) {
    const char *only = opening->archives ? find_only_file(opening, walk) : NULL;
    if (only)
        return open_weights(opening, only, error);
    const char *unfinished = find_unfinished(opening, walk);
    if (unfinished)
        return fail_as(error, ERROR_MISSING, "%s: " UNFINISHED_DOWNLOAD, unfinished);
    for (int i = 0; i < walk.count; i++)
        if (explain_by_names(opening, walk.items[i], error))
            return false;
    error_set_as(error, ERROR_MISSING, "%s: no weights in this %s", walk.items[0]->path,
                 opening->archives ? "archive" : "folder");
    add_next_step(opening, walk, error);
    return false;
}

#include "source/walk.h"

#include "base/limits.h"
#include "base/number.h"
#include "base/platform.h"
#include "formats/formats.h"

#include <fnmatch.h>
#include <limits.h>

enum { MOST_EXEMPT = 1000000 };

typedef struct {
    Store *store;
    Arena *arena;
    VEC(Folder *) folders;
    int entries_left;
    int exempt;   /* entries that were not counted against that */
    int expected; /* how many of the folders the store has been told of */
} Walking;

bool walk_enters(const FolderEntry *entry) {
    static const char *const never[] = {"site-packages", "node_modules", "__pycache__",
                                        "__MACOSX",      "lost+found",   NULL};
    return entry->kind == ENTRY_FOLDER && !entry_is_hidden(entry) &&
           text_index(entry->name, never) == NONE;
}

bool walk_is_new(Map *seen, const uint64_t *identity) {
    return !*identity || map_count(seen, identity, sizeof *identity) == 1;
}

static bool leads_back(Walking *walking, Folder *folder, const FolderEntry *entry) {
    FolderEntry top;
    if (!folder->parent && !folder->identity && entry->identity &&
        store_stat(walking->store, folder->path, &top, &(Error){0}))
        folder->identity = top.identity;
    for (const Folder *above = folder; above && entry->identity; above = above->parent)
        if (above->identity == entry->identity)
            return true;
    return false;
}

/* What tells the folders that hold a format's arrays from those that only lie beside them. */
typedef struct {
    const char *const *globs;
    bool are_alike; /* over a network, one array is looked at for all */
} OwnFolders;

static bool is_own(Walking *walking, OwnFolders *own, const char *name, const char *path) {
    for (const char *const *glob = own->globs; glob && *glob; glob++) {
        const char *slash = strchr(*glob, '/');
        if (!slash && fnmatch(*glob, name, 0) == 0)
            return true;
        if (slash && (own->are_alike ||
                      store_has(walking->store, path_join(walking->arena, path, slash + 1)))) {
            own->are_alike = walking->store->is_remote;
            return true;
        }
    }
    return false;
}

static void add_inner(Walking *walking, Folder *folder) {
    Arena *arena = walking->arena;
    folder->files = names_read(arena, folder->path, folder->listing);
    OwnFolders own = {.globs = formats_own_folders(folder->listing)};
    folder->inner = arena_array(arena, Folder *, folder->listing.count);
    for (int i = 0; i < folder->listing.count; i++) {
        const FolderEntry *entry = &folder->listing.items[i];
        if (!walk_enters(entry) || leads_back(walking, folder, entry))
            continue;
        const char *path = path_join(arena, folder->path, entry->name);
        if (is_own(walking, &own, entry->name, path))
            continue;
        Folder *inner = arena_new(arena, Folder);
        *inner = (Folder){.name = entry->name,
                          .path = path,
                          .parent = folder,
                          .depth = folder->depth + 1,
                          .identity = entry->identity,
                          .modified = entry->modified,
                          .is_unfinished =
                              folder->is_unfinished || formats_names_unfinished(entry->name)};
        folder->inner[folder->inner_count++] = inner;
        vec_push(&walking->folders, inner);
    }
}

/* Over a network, the next few are listed while this one is. */
static void expect_from(Walking *walking, int first) {
    enum { AHEAD = 32 };
    int end = walking->entries_left > 1 ? MIN(first + AHEAD, walking->folders.count) : 0;
    walking->expected = MAX(walking->expected, first + 1); /* a long one would be begun twice */
    for (; walking->expected < end; walking->expected++) {
        const Folder *folder = walking->folders.items[walking->expected];
        if (folder->depth <= LIMIT_FOLDER_DEPTH)
            store_expect_listing(walking->store, folder->path);
    }
}

/* A folder may take half of what is left, so that a data set leaves some for its siblings. */
static bool list_within_limits(Walking *walking, Folder *folder, Error *error) {
    folder->is_past_limit = true;
    if (folder->depth > LIMIT_FOLDER_DEPTH || strlen(folder->path) > PATH_MAX)
        return fail(error, "%s: over the limit of %d levels of folders, or too long a path",
                    folder->path, LIMIT_FOLDER_DEPTH);
    int most = walking->entries_left / 2;
    if (most && !store_list_up_to(walking->store, folder->path, most, &folder->listing, error)) {
        folder->is_past_limit = false;
        return false;
    }
    walking->entries_left -= MIN(folder->listing.count + 1, most);
    if (!most || folder->listing.count > most) {
        folder->listing = (FolderListing){0};
        return fail(error, "%s: over the limit of %s entries that are looked at", folder->path,
                    number_grouped(LIMIT_FOLDER_ENTRIES).text);
    }
    folder->is_past_limit = false;
    return true;
}

/* A large job saves files for each rank. If they counted, its last checkpoints would be missed. */
static void exempt_checkpoint_files(Walking *walking, const Folder *folder) {
    int count = 0;
    for (int i = 0; i < folder->files.count; i++)
        if (folder->files.items[i].role == ROLE_STATE || folder->files.items[i].form != ONE_FILE)
            count++;
    if (formats_folder_file(folder->listing))
        count = folder->listing.count - folder->inner_count;
    count = MIN(count, MOST_EXEMPT - walking->exempt);
    walking->exempt += count;
    walking->entries_left += count;
}

bool walk_folder(Store *store, Arena *arena, const char *path, Walk *walk, Error *error) {
    Folder *top = arena_new(arena, Folder);
    *top = (Folder){.name = text_after_last(platform_real_path(arena, path), '/'), .path = path};
    if (!store_list(store, path, &top->listing, error))
        return false;
    Walking walking = {store, arena, .entries_left = LIMIT_FOLDER_ENTRIES};
    vec_push(&walking.folders, top);
    add_inner(&walking, top);
    for (int i = 1; i < walking.folders.count; i++) {
        Folder *folder = walking.folders.items[i];
        expect_from(&walking, i);
        Error failure;
        if (list_within_limits(&walking, folder, &failure)) {
            add_inner(&walking, folder);
            exempt_checkpoint_files(&walking, folder);
        } else {
            folder->failure = arena_copy(arena, &failure, 1, sizeof failure);
        }
    }
    *walk = (Walk){arena_copy_vec(arena, &walking.folders), walking.folders.count};
    vec_free(&walking.folders);
    return true;
}

static bool offers_whole(const Folder *folder) {
    FolderRank rank = formats_folder_rank(folder->listing);
    if (rank == FOLDER_WEIGHTS)
        return true;
    if (folder->is_unfinished)
        return folder->sought & ROLE_UNFINISHED_FOLDER;
    return folder->sought & (rank == FOLDER_STEP ? ROLE_STEP : ROLE_ARRAYS);
}

static void seek_own(Folder *folder) {
    /* One that cannot be listed may be a part, and opening it says why. */
    bool is_locked = folder->failure && !folder->is_past_limit && folder->depth <= PART_DEPTH;
    folder->whole = offers_whole(folder) ? formats_folder_file(folder->listing) : NULL;
    folder->has_model = folder->whole;
    folder->has_own = folder->has_model || is_locked;
    for (int i = 0; i < folder->files.count; i++) {
        const WeightsFile *file = &folder->files.items[i];
        if (!folder_offers(folder, file))
            continue;
        folder->has_own = true;
        if (file->contents != CONTENTS_ARRAY && file->contents != CONTENTS_ARRAYS)
            folder->has_model = true;
    }
}

bool walk_seek(Walk walk, Role roles) {
    for (int i = walk.count - 1; i >= 0; i--) {
        Folder *folder = walk.items[i];
        folder->sought = roles;
        seek_own(folder);
        folder->nearest = folder->has_own ? folder->depth : NONE;
        for (int j = 0; j < folder->inner_count; j++) {
            const Folder *inner = folder->inner[j];
            if (inner->has_model)
                folder->has_model = true;
            if (folder->nearest == NONE ||
                (inner->nearest != NONE && inner->nearest < folder->nearest))
                folder->nearest = inner->nearest;
        }
    }
    return walk.items[0]->nearest != NONE;
}

/* Mere arrays give way to a step's folder. Each other role is sought when no earlier one is there.
 */
bool walk_seek_best(Walk walk, Role usual) {
    const Folder *top = walk.items[0];
    Role first = walk_seek(walk, usual) ? usual : ROLE_RARE;
    if ((walk_seek(walk, first) && top->has_model) ||
        (walk_seek(walk, ROLE_STEP) && top->has_model))
        return true;
    return walk_seek(walk, first) || walk_seek(walk, ROLE_SECOND) || walk_seek(walk, ROLE_STATE) ||
           walk_seek(walk, ROLE_ARRAYS) || walk_seek(walk, ROLE_UNFINISHED_FOLDER);
}

bool folder_is_step(const Folder *folder) {
    if (folder->sought != ROLE_STEP)
        return false;
    /* An old Orbax marks only the items inside a step. */
    return folder->whole || (names_is_number(folder->name) && folder->nearest == folder->depth + 1);
}

static Folder *find_inner(const Folder *folder, const char *name, size_t length) {
    for (int i = 0; i < folder->inner_count; i++)
        if (strncmp(folder->inner[i]->name, name, length) == 0 && !folder->inner[i]->name[length])
            return folder->inner[i];
    return NULL;
}

Folder *folder_below(Folder *folder, const char *relative) {
    for (const char *at = relative; folder && *at; at += strspn(at, "/")) {
        size_t length = strcspn(at, "/");
        if (length != 1 || *at != '.')
            folder = find_inner(folder, at, length);
        at += length;
    }
    return folder;
}

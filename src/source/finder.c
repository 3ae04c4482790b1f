#include "source/finder.h"

#include "base/limits.h"
#include "base/number.h"
#include "base/platform.h"
#include "io/remote/hub/settings.h"
#include "source/hub.h"
#include "source/ollama/store.h"
#include "source/run/saved.h"
#include "source/walk.h"

enum {
    DEEPEST = 4, /* one more than lightning_logs/version_0/checkpoints */
    STEP_MS = 20,
};

typedef struct Unsearched {
    const char *path;
    int depth;
    const char *parent; /* NULL at the top */
} Unsearched;

static void add(Finder *finder, const char *source, const char *name) {
    if (finder->found.count < LIMIT_FOUND_SOURCES) {
        vec_push(&finder->found, {source, name});
        return;
    }
    error_set(&finder->trouble, "only the first %s are listed; type a path to open another",
              number_grouped(LIMIT_FOUND_SOURCES).text);
    finder->is_done = true;
}

static const char *without_dot(const char *path) {
    return text_starts(path, "./") ? path + strlen("./") : path;
}

static void add_folder(Finder *finder, const char *path) {
    const char *source = without_dot(path);
    if (map_count(&finder->offered, source, strlen(source)) == 1)
        add(finder, source, arena_printf(finder->store->arena, "%s/", source));
}

/* One array is no model, and data sets have thousands. */
static bool is_offered(const WeightsFile *file) {
    return file->role & (ROLE_WEIGHTS | ROLE_SECOND) && file->contents != CONTENTS_ARRAY &&
           file->entry->kind != ENTRY_OTHER;
}

/* One file of each set: any of its shards opens them all, but an index says so best. */
static WeightsFiles choose_one_of_each_set(WeightsFiles files) {
    Map places = {0};
    int kept = 0;
    for (int i = 0; i < files.count; i++) {
        WeightsFile file = files.items[i];
        if (!is_offered(&file))
            continue;
        int *place = map_at(&places, file.set);
        if (*place == NONE) {
            *place = kept;
            files.items[kept++] = file;
        } else if (file.form != NUMBERED_PART && files.items[*place].form != ONE_FILE) {
            files.items[*place] = file;
        }
    }
    map_free(&places);
    return (WeightsFiles){files.items, kept};
}

/* Other frameworks' copies beside it do not count. */
static bool has_one_usual_model(WeightsFiles sets) {
    const WeightsFile *model = sets.count == 1 ? sets.items : NULL;
    int first_choices = 0;
    for (int i = 0; i < sets.count; i++)
        if (sets.items[i].role == ROLE_WEIGHTS) {
            model = &sets.items[i];
            first_choices++;
        }
    return model && first_choices <= 1 && names_usual_stem(model->stem) != NONE;
}

/* A folder with one model of a usual name is that model. Otherwise each is offered. */
static void add_weights(Finder *finder, const char *folder, FolderListing listing) {
    WeightsFiles sets = choose_one_of_each_set(names_read(finder->store->arena, folder, listing));
    if (has_one_usual_model(sets)) {
        add_folder(finder, folder);
        return;
    }
    for (int i = 0; i < sets.count; i++)
        add(finder, without_dot(sets.items[i].path), without_dot(sets.items[i].path));
}

/* A pipeline, a distributed checkpoint, a saved run, or a repository in a download cache. */
static bool is_one_model(Arena *arena, const char *folder, FolderListing listing) {
    return formats_folder_file(listing) || listing_find(listing, "model_index.json") ||
           listing_find(listing, "modules.json") ||
           (listing_find(listing, SAVED_MARK) && listing_find(listing, SAVED_MODEL)) ||
           (hub_name(arena, folder) && listing_find(listing, "snapshots"));
}

/* Of an Orbax manager, whose own folder has no weights but opens as the run. */
static bool is_managed_step(Unsearched folder, FolderListing listing) {
    const char *number = text_after_last(text_after_last(folder.path, '/'), '_');
    return folder.parent && formats_folder_rank(listing) == FOLDER_STEP && names_is_number(number);
}

static void add_inner(Finder *finder, Unsearched folder, FolderListing listing) {
    for (int i = 0; i < listing.count && folder.depth < DEEPEST; i++) {
        const FolderEntry *entry = &listing.items[i];
        if (walk_enters(entry) && walk_is_new(&finder->seen, &entry->identity))
            vec_push(&finder->folders, {path_join(finder->store->arena, folder.path, entry->name),
                                        folder.depth + 1, folder.path});
    }
}

/* A folder may take half of what is left, so that a data set leaves some for its siblings. */
static void search_folder(Finder *finder, Unsearched folder) {
    int most = (LIMIT_FOLDER_ENTRIES - finder->entries) / 2;
    FolderListing listing = {0};
    Error error;
    if (most && !store_list_up_to(finder->store, folder.path, most, &listing, &error)) {
        if (!folder.depth) /* most trees have some folder that is closed to their user */
            finder->trouble = error;
        return;
    }
    finder->entries += MIN(listing.count + 1, most);
    if (!most || listing.count > most)
        error_set(&finder->trouble,
                  "too many files to search them all; type a path to open another");
    if (is_managed_step(folder, listing))
        add_folder(finder, folder.parent);
    if (is_one_model(finder->store->arena, folder.path, listing)) {
        add_folder(finder, folder.path);
    } else {
        add_weights(finder, folder.path, listing);
        add_inner(finder, folder, listing);
    }
}

static void start_at_working_folder(Finder *finder) {
    FolderEntry *top = arena_new(finder->store->arena, FolderEntry);
    if (store_stat(finder->store, ".", top, &(Error){0}))
        walk_is_new(&finder->seen, &top->identity);
    vec_push(&finder->folders, {".", 0, NULL});
}

static void step_in_folder(Finder *finder) {
    if (!finder->folders.count)
        start_at_working_folder(finder);
    int level_end = finder->folders.count;
    int64_t deadline = platform_now_ms() + STEP_MS;
    do
        search_folder(finder, finder->folders.items[finder->searched++]);
    while (finder->searched < level_end && !finder->is_done && platform_now_ms() < deadline);
    if (finder->searched == finder->folders.count)
        finder->is_done = true;
}

static void find_in_hub_cache(Finder *finder) {
    Store *store = finder->store;
    const char *cache = hub_cache_folder(store->arena, false);
    FolderListing listing;
    Error error;
    if (!store_list_up_to(store, cache, LIMIT_FOLDER_ENTRIES, &listing, &error) &&
        error.kind != ERROR_MISSING)
        finder->trouble = error;
    for (int i = 0; i < listing.count; i++) {
        const FolderEntry *entry = &listing.items[i];
        const char *name = hub_name(store->arena, entry->name);
        if (!name || entry->kind != ENTRY_FOLDER || entry_is_hidden(entry))
            continue;
        bool means_other = store_has(store, name); /* a path wins over a name */
        add(finder, means_other ? path_join(store->arena, cache, entry->name) : name, name);
    }
    finder->is_done = true;
}

static void find_in_ollama(Finder *finder) {
    OllamaModels models;
    Error error;
    if (!ollama_list(finder->store, &models, &error))
        finder->trouble = error;
    for (int i = 0; i < models.count; i++) {
        const char *source = arena_printf(finder->store->arena, OLLAMA "%s", models.items[i].name);
        add(finder, source, source);
    }
    finder->is_done = true;
}

void finder_step(Finder *finder) {
    static void (*const steps[])(Finder *) = {
        [FIND_IN_FOLDER] = step_in_folder,
        [FIND_IN_HUB_CACHE] = find_in_hub_cache,
        [FIND_IN_OLLAMA] = find_in_ollama,
    };
    steps[finder->place](finder);
}

void finder_free(Finder *finder) {
    vec_free(&finder->found);
    vec_free(&finder->folders);
    map_free(&finder->seen);
    map_free(&finder->offered);
}

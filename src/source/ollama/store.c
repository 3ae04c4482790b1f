#include "source/ollama/store.h"

#include "base/limits.h"
#include "base/nearest.h"
#include "base/number.h"
#include "base/text.h"

#include <strings.h>

#define USUAL_HOST "registry.ollama.ai/"
#define USUAL_NAMESPACE "library/"

enum { LEVELS = 4 }; /* host, namespace, model and tag */

typedef struct {
    Store *store;
    const char *root;
    VEC(OllamaModel) found;
    Map names; /* the first store to have a name keeps it */
    int entries_left;
    Error failure;
    bool failed;
} Listing;

static int count_slashes(const char *text) {
    int count = 0;
    for (; *text; text++)
        if (*text == '/')
            count++;
    return count;
}

/* Skips `prefix` in any case, if the name has that many slashes. */
static const char *skip_usual(const char *name, const char *prefix, int slashes) {
    bool has_it = count_slashes(name) == slashes && !strncasecmp(name, prefix, strlen(prefix));
    return has_it ? name + strlen(prefix) : name;
}

static const char *shorten(const char *name) {
    return skip_usual(skip_usual(name, USUAL_HOST, 2), USUAL_NAMESPACE, 1);
}

static void add_model(Listing *listing, const char *folder, const char *name, const char *tag) {
    Arena *arena = listing->store->arena;
    const char *short_name = arena_printf(arena, "%s:%s", shorten(name), tag);
    int *index = map_at(&listing->names, short_name);
    if (*index != NONE)
        return;
    *index = listing->found.count;
    vec_push(&listing->found,
             {short_name, path_join(arena, folder, tag), path_join(arena, listing->root, "blobs")});
}

static bool list_level(Listing *listing, const char *folder, FolderListing *entries) {
    Error error;
    bool ok = store_list_up_to(listing->store, folder, listing->entries_left, entries, &error);
    if (ok && entries->count > listing->entries_left)
        ok = fail(&error, "%s: over the limit of %s entries that are looked at", folder,
                  number_grouped(LIMIT_FOLDER_ENTRIES).text);
    listing->entries_left -= MIN(entries->count, listing->entries_left);
    if (!ok && error.kind != ERROR_MISSING && !listing->failed) {
        listing->failed = true;
        listing->failure = error;
    }
    return ok;
}

/* `name` is the path from manifests/ to `folder`. */
static void add_models(Listing *listing, const char *folder, const char *name, int level) {
    Arena *arena = listing->store->arena;
    FolderListing entries;
    if (!list_level(listing, folder, &entries))
        return;
    for (int i = 0; i < entries.count; i++) {
        const FolderEntry *entry = &entries.items[i];
        if (entry_is_hidden(entry))
            continue;
        if (level == LEVELS && entry->kind == ENTRY_FILE)
            add_model(listing, folder, name, entry->name);
        else if (level < LEVELS && entry->kind == ENTRY_FOLDER)
            add_models(listing, path_join(arena, folder, entry->name),
                       *name ? path_join(arena, name, entry->name) : entry->name, level + 1);
    }
}

static void add_store(Listing *listing, const char *root) {
    listing->root = root;
    add_models(listing, path_join(listing->store->arena, root, "manifests"), "", 1);
}

static const char *chosen_store(void) {
    const char *folder = getenv("OLLAMA_MODELS");
    return folder && *folder ? folder : NULL;
}

/* The user's own, then the service's, as the install script, distributions and the snap have it. */
static void add_usual_stores(Listing *listing) {
    static const char *const of_services[] = {
        "/usr/share/ollama/.ollama/models", "/var/lib/ollama/.ollama/models",
        "/var/lib/ollama/models", "/var/lib/ollama", "/var/snap/ollama/common/models"};
    const char *home = getenv("HOME");
    if (home && *home)
        add_store(listing, path_join(listing->store->arena, home, ".ollama/models"));
    for (int i = 0; i < COUNT_OF(of_services); i++)
        add_store(listing, of_services[i]);
}

bool ollama_list(Store *store, OllamaModels *models, Error *error) {
    Listing listing = {.store = store, .entries_left = LIMIT_FOLDER_ENTRIES};
    if (chosen_store())
        add_store(&listing, chosen_store());
    else
        add_usual_stores(&listing);
    *models = (OllamaModels){arena_copy_vec(store->arena, &listing.found), listing.found.count};
    vec_free(&listing.found);
    map_free(&listing.names);
    if (!listing.failed)
        return true;
    *error = listing.failure;
    if (error->kind == ERROR_DENIED)
        error_append(error, "; to read the service's models, join the group ollama");
    return false;
}

/* As `ollama list` would show it. */
static const char *complete_name(Arena *arena, const char *name) {
    const char *scheme_end = strstr(name, "://");
    if (scheme_end)
        name = scheme_end + strlen("://");
    name = shorten(name + strspn(name, "/"));
    bool has_tag = strchr(text_after_last(name, '/'), ':');
    return has_tag ? name : arena_printf(arena, "%s:latest", name);
}

/* Ollama ignores case, but a store may have two names that differ in nothing else. */
static const OllamaModel *find_named(OllamaModels models, const char *name) {
    const OllamaModel *found = NULL;
    for (int i = 0; i < models.count; i++) {
        if (text_equal(models.items[i].name, name))
            return &models.items[i];
        if (!found && !strcasecmp(models.items[i].name, name))
            found = &models.items[i];
    }
    return found;
}

static void explain_missing(OllamaModels models, const char *name, Error *error) {
    if (!models.count) {
        error_set_as(error, ERROR_MISSING,
                     "Ollama has no models in %s; run ollama pull, or name its folder in "
                     "OLLAMA_MODELS",
                     chosen_store() ? chosen_store() : "~/.ollama/models or the service's folder");
        return;
    }
    Nearest nearest = {.wanted = name};
    for (int i = 0; i < models.count; i++)
        nearest_consider(&nearest, models.items[i].name);
    error_set_as(error, ERROR_MISSING, "Ollama has not pulled this model");
    nearest_append(&nearest, OLLAMA, error);
}

const OllamaModel *ollama_find(Store *store, const char *name, Error *error) {
    OllamaModels models;
    bool all_listed = ollama_list(store, &models, error);
    const OllamaModel *found = find_named(models, complete_name(store->arena, name));
    if (found)
        return found;
    if (all_listed)
        explain_missing(models, name, error);
    error_prefix(error, OLLAMA "%s", name);
    return NULL;
}

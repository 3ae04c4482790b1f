#include "source/hub.h"

#include "base/text.h"

#define CACHED "models--"

static const char *cache_folder(Arena *arena) {
    static const struct {
        const char *variable, *below;
    } places[] = {{"HF_HUB_CACHE", NULL},
                  {"HF_HOME", "hub"},
                  {"XDG_CACHE_HOME", "huggingface/hub"},
                  {"HOME", ".cache/huggingface/hub"}};
    for (int i = 0; i < COUNT_OF(places); i++) {
        const char *base = getenv(places[i].variable);
        if (base && *base)
            return places[i].below ? path_join(arena, base, places[i].below) : base;
    }
    return NULL;
}

static bool could_be_name(const char *text) {
    return !strchr("./", *text) && strchr(text, '/') == strrchr(text, '/');
}

const char *hub_folder(Store *store, const char *name) {
    const char *cache = cache_folder(store->arena);
    if (!cache || !could_be_name(name))
        return NULL;
    const char *slash = strchr(name, '/');
    if (slash)
        name = arena_printf(store->arena, "%.*s--%s", (int)(slash - name), name, slash + 1);
    const char *folder = arena_printf(store->arena, "%s/" CACHED "%s", cache, name);
    return store_has_folder(store, folder) ? folder : NULL;
}

const char *hub_name(Arena *arena, const char *path) {
    const char *start = strstr(path, CACHED);
    if (!start)
        return NULL;
    start += strlen(CACHED);
    const char *name = arena_substring(arena, start, strcspn(start, "/"));
    const char *dashes = strstr(name, "--");
    if (!dashes)
        return name;
    return arena_printf(arena, "%.*s/%s", (int)(dashes - name), name, dashes + strlen("--"));
}

/* Revisions are in snapshots/REVISION, and refs/main names the current one. */
const char *hub_snapshot(Store *store, const char *folder) {
    Error ignored;
    FolderListing revisions;
    const char *snapshots = path_join(store->arena, folder, "snapshots");
    if (!store_list(store, snapshots, &revisions, &ignored))
        return folder;
    char current[128] = "";
    Bytes *ref = store_open(store, path_join(store->arena, folder, "refs/main"), &ignored);
    if (ref)
        bytes_read(ref, 0, current, MIN(ref->size, (int64_t)sizeof current - 1), &ignored);
    const char *named = NULL;
    const char *last = NULL;
    int count = 0;
    for (int i = 0; i < revisions.count; i++) {
        if (entry_is_hidden(&revisions.items[i]))
            continue;
        last = revisions.items[i].name;
        count++;
        if (text_starts(current, last))
            named = last;
    }
    const char *chosen = count == 1 ? last : named;
    return chosen ? path_join(store->arena, snapshots, chosen) : folder;
}

/* A cached model whose name is this one with a slip or two, or with an ORG before it. */
static const char *find_meant(Store *store, const char *name) {
    enum { SLIPS = 2 };
    const char *cache = cache_folder(store->arena);
    FolderListing listing;
    if (!cache || !store_list(store, cache, &listing, &(Error){0}))
        return NULL;
    for (int i = 0; i < listing.count; i++) {
        const char *cached = hub_name(store->arena, listing.items[i].name);
        if (!cached || entry_is_hidden(&listing.items[i]))
            continue;
        if (text_distance(name, cached) <= SLIPS || text_equal(name, text_after_last(cached, '/')))
            return cached;
    }
    return NULL;
}

void hub_explain(Store *store, const char *name, Error *error) {
    if (!could_be_name(name))
        return;
    const char *meant = find_meant(store, name);
    if (meant)
        error_append(error, "; the Hugging Face cache has %s", meant);
    else if (strchr(name, '/') && !store_has(store, path_folder(store->arena, name)))
        error_append(error, ", and no such model in the Hugging Face cache");
}

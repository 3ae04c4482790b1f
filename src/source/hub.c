#include "source/hub.h"

#include "base/text.h"
#include "io/remote/hub/address.h"
#include "io/remote/hub/settings.h"

#define CACHED "models--"

static bool could_be_name(const char *text) {
    return !strchr("./", *text) && strchr(text, '/') == strrchr(text, '/');
}

const char *hub_folder(Store *store, const char *name) {
    return could_be_name(name) ? hub_cached_repository(store, "models", name) : NULL;
}

const char *hub_name(Arena *arena, const char *path) {
    HubAddress address;
    if (text_starts(path, HUB_SCHEME) && hub_address_parse(arena, path, &address, &(Error){0}))
        return address.name;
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

/* A cached model whose name is this one with a slip or two, or with an ORG before it. */
static const char *find_meant(Store *store, const char *name) {
    enum { SLIPS = 2 };
    const char *cache = hub_cache_folder(store->arena, false);
    FolderListing listing;
    if (!store_list(store, cache, &listing, &(Error){0}))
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

/* ORG/NAME, also with a revision or a path, unless ORG is a folder here. */
static bool could_be_on_hub(Store *store, const char *text) {
    const char *remote = arena_printf(store->arena, HUB_SCHEME "%s", text);
    HubAddress address;
    return *text != '/' && hub_address_parse(store->arena, remote, &address, &(Error){0}) &&
           strchr(address.name, '/') && (!*address.path || address.revision) &&
           !store_has(store, arena_substring(store->arena, text, strcspn(text, "/")));
}

void hub_explain(Store *store, const char *name, Error *error) {
    if (text_starts(name, "huggingface.co/") || text_starts(name, "hf.co/")) {
        error_append(error, "; for the Hub, write https://%s", name);
        return;
    }
    const char *meant = could_be_name(name) ? find_meant(store, name) : NULL;
    bool is_remote = could_be_on_hub(store, name);
    if (is_remote && !meant && could_be_name(name) && !strchr(name, '@'))
        error_append(error, ", and no such model in the Hugging Face cache");
    if (is_remote)
        error_append(error, "; for the Hub, write " HUB_SCHEME "%s", name);
    if (meant)
        error_append(error, "; the Hugging Face cache has %s", meant);
}

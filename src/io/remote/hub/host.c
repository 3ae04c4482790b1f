/* A repository of the Hugging Face Hub as a host. */
#include "base/nearest.h"
#include "io/local.h"
#include "io/remote/hub/hub.h"
#include "io/remote/url.h"

const char *hub_inside(const Hub *hub, Arena *arena, const char *path) {
    const char *inside = path_below(path, hub->top);
    if (!inside)
        return NULL;
    inside = path_simplify(arena, inside);
    return !*inside || path_stays_inside(inside) ? inside : NULL;
}

static void suggest(Hub *hub, const char *inside, Error *error) {
    uv_mutex_lock(&hub->lock);
    Nearest nearest = {.wanted = text_after_last(inside, '/')};
    const HubNode *folder = hub_tree_find(&hub->tree, inside, &(bool){0});
    for (const HubNode *node = folder->first; node; node = node->next)
        nearest_consider(&nearest, node->name);
    uv_mutex_unlock(&hub->lock);
    nearest_append(&nearest, "", error);
}

/* Most of what is missing was only looked for, so only the source itself gets suggestions. */
static bool fail_missing(Hub *hub, const char *path, Error *error) {
    error_set_as(error, ERROR_MISSING, "%s: no such file in this repository", path);
    if (text_equal(path, hub->host.root))
        suggest(hub, hub->address.path, error);
    return false;
}

/* A file whose hash is hidden is known by its commit. */
static HostEntry describe(const Hub *hub, Arena *arena, Store *local, const char *inside,
                          const HubNode *node) {
    HostEntry found = {.entry = {.name = arena_string(arena, node->name), .kind = ENTRY_FOLDER}};
    if (node->is_folder)
        return found;
    found.entry.kind = ENTRY_FILE;
    found.entry.size = node->size;
    found.version = arena_string(arena, node->hash ? node->hash : hub->commit);
    const char *copy = hub->cached ? hub_cached_copy(hub, local, inside, node) : NULL;
    found.local_copy = arena_string_or_null(arena, copy);
    return found;
}

static bool stat_path(Host *host, Arena *arena, const char *path, HostEntry *found, Error *error) {
    Hub *hub = (Hub *)host;
    Arena scratch = {0};
    const char *inside = hub_inside(hub, &scratch, path);
    HubNode *node = NULL;
    bool ok = !inside || hub_find(hub, inside, &node, error);
    if (ok && node)
        *found = describe(hub, arena, local_store_new(&scratch), inside, node);
    arena_free(&scratch);
    return ok && (node || fail_missing(hub, path, error));
}

/* Entries are only ever put before the first, so the rest can be read without the lock. */
static void add_entries(Hub *hub, Arena *arena, const char *inside, const HubNode *folder, int most,
                        HostEntries *found) {
    uv_mutex_lock(&hub->lock);
    const HubNode *node = folder->first;
    uv_mutex_unlock(&hub->lock);
    Arena scratch = {0};
    Store *local = local_store_new(&scratch);
    for (; node && found->count <= most; node = node->next) {
        const char *path = *inside ? path_join(&scratch, inside, node->name) : node->name;
        vec_push(found, describe(hub, arena, local, path, node));
    }
    arena_free(&scratch);
}

static bool list_folder(Host *host, Arena *arena, const char *folder, int most, HostEntries *found,
                        Error *error) {
    Hub *hub = (Hub *)host;
    const char *inside = hub_inside(hub, arena, folder);
    HubNode *node = NULL;
    if (inside && !hub_list(hub, inside, &node, error))
        return false;
    if (!node || !node->is_folder)
        return fail_as(error, ERROR_MISSING, "%s: no such folder in this repository", folder);
    add_entries(hub, arena, inside, node, most, found);
    return true;
}

static bool fetch_range(Host *host, const char *path, const HostEntry *file, int64_t offset,
                        int64_t size, void *out, Error *error) {
    (void)file; /* the tree knows more of it */
    Hub *hub = (Hub *)host;
    Arena scratch = {0};
    const char *inside = hub_inside(hub, &scratch, path);
    HubNode *node = NULL;
    bool ok = !inside || hub_find(hub, inside, &node, error);
    ok = ok && (node || fail_missing(hub, path, error));
    ok = ok && (!size || hub_fetch(hub, path, inside, node, offset, size, out, error));
    arena_free(&scratch);
    return ok;
}

const char *hub_pinned(Host *host, Arena *arena) {
    Hub *hub = (Hub *)host;
    HubAddress address = hub->address;
    uv_mutex_lock(&hub->lock);
    address.revision = arena_string(arena, hub->commit);
    uv_mutex_unlock(&hub->lock);
    return *address.revision ? hub_address_write(arena, address) : NULL;
}

void hub_free(Host *host) {
    Hub *hub = (Hub *)host;
    hub_tree_free(&hub->tree);
    uv_cond_destroy(&hub->turn_ended);
    uv_mutex_destroy(&hub->lock);
    arena_free(&hub->arena);
    free(hub);
}

static void write_addresses(Hub *hub) {
    Arena *arena = &hub->arena;
    const char *endpoint = hub->settings.endpoint;
    HubAddress top = hub->address;
    top.path = "";
    hub->revision = top.revision ? top.revision : "main";
    hub->top = hub_address_write(arena, top);
    hub->page = path_join(arena, endpoint, hub_address_page(arena, &top));
    hub->api = arena_printf(arena, "%s/api/%s/%s", endpoint, top.kind, top.name);
    hub->host.root = hub_address_write(arena, hub->address);
    hub->host.server = url_without_secrets(arena, endpoint);
}

static void write_credentials(Hub *hub) {
    const char **headers = arena_array(&hub->arena, const char *, 2);
    headers[0] = arena_printf(&hub->arena, "Authorization: Bearer %s", hub->settings.token);
    hub->credentials = (HttpCredentials){.origin = hub->settings.endpoint, .headers = headers};
}

static void find_cache(Hub *hub) {
    Store *local = local_store_new(&hub->arena);
    hub->cached = hub_cached_repository(local, hub->address.kind, hub->address.name);
    const char *snapshot = hub->settings.offline ? hub_cached_snapshot(hub, local) : NULL;
    if (snapshot)
        memcpy(hub->commit, text_after_last(snapshot, '/'), sizeof hub->commit);
}

Host *hub_host_new(const char *source, Error *error) {
    static const HostOps ops = {.stat = stat_path,
                                .list = list_folder,
                                .fetch = fetch_range,
                                .pinned = hub_pinned,
                                .free = hub_free};
    Hub *hub = mem_new(Hub);
    uv_mutex_init(&hub->lock);
    uv_cond_init(&hub->turn_ended);
    hub_tree_init(&hub->tree);
    if (!hub_address_parse(&hub->arena, source, &hub->address, error) ||
        !hub_settings_read(&hub->arena, &hub->settings, error)) {
        hub_free(&hub->host);
        return NULL;
    }
    hub->host.ops = hub->settings.offline ? &hub_offline_ops : &ops;
    write_addresses(hub);
    if (hub->settings.token)
        write_credentials(hub);
    find_cache(hub);
    return &hub->host;
}

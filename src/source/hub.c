#include "source/hub.h"

#include "base/text.h"

#include <pwd.h>
#include <unistd.h>

#define CACHED "models--"

#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

/* `user` is "" for this one. NULL if there is no such user. */
static const char *find_home(Arena *arena, const char *user) {
    if (!*user && getenv("HOME"))
        return getenv("HOME");
    struct passwd entry;
    struct passwd *found = NULL;
    char room[4096];
    if (*user)
        getpwnam_r(user, &entry, room, sizeof room, &found);
    else
        getpwuid_r(getuid(), &entry, room, sizeof room, &found);
    return found ? arena_string(arena, found->pw_dir) : NULL;
}

/* As Python's os.path.expanduser. */
static const char *expand_user(Arena *arena, const char *path) {
    if (*path != '~')
        return path;
    size_t length = strcspn(path, "/");
    const char *home = find_home(arena, arena_substring(arena, path + 1, length - 1));
    return home ? arena_printf(arena, "%s%s", home, path + length) : path;
}

/* As Python's os.path.expandvars: $NAME and ${NAME}, which stay if they are not set. */
static const char *expand_variables(Arena *arena, const char *path) {
    Text text = {0};
    for (const char *at = path; *at;) {
        bool braced = text_starts(at, "${") && strchr(at, '}');
        const char *name = at + (braced ? 2 : 1);
        size_t length = braced ? strcspn(name, "}") : strspn(name, NAME_LETTERS);
        const char *value = *at == '$' ? getenv(arena_substring(arena, name, length)) : NULL;
        if (value) {
            text_add(&text, value);
            at = name + length + (braced ? 1 : 0);
        } else {
            text_append(&text, at++, 1);
        }
    }
    const char *expanded = arena_string(arena, text_string(&text));
    text_free(&text);
    return expanded;
}

static const char *expand(Arena *arena, const char *path) {
    return expand_variables(arena, expand_user(arena, path));
}

static const char *variable_or(const char *name, bool takes_empty, const char *otherwise) {
    const char *value = getenv(name);
    return value && (*value || takes_empty) ? value : otherwise;
}

static const char *below(Arena *arena, const char *folder, const char *name) {
    return *folder ? path_join(arena, folder, name) : name;
}

/* The steps of huggingface_hub.constants. To those an empty variable means the working folder. */
static const char *cache_folder(Arena *arena, bool takes_empty) {
    const char *caches = variable_or("XDG_CACHE_HOME", takes_empty, "~/.cache");
    const char *home = variable_or("HF_HOME", takes_empty, below(arena, caches, "huggingface"));
    const char *usual = below(arena, expand(arena, home), "hub");
    const char *legacy = variable_or("HUGGINGFACE_HUB_CACHE", takes_empty, usual);
    const char *cache = expand(arena, variable_or("HF_HUB_CACHE", takes_empty, legacy));
    return *cache ? cache : ".";
}

const char *hub_cache(Arena *arena) {
    return cache_folder(arena, false);
}

static bool could_be_name(const char *text) {
    return !strchr("./", *text) && strchr(text, '/') == strrchr(text, '/');
}

static const char *find_cached(Store *store, const char *name, bool takes_empty) {
    const char *folder = path_join(store->arena, cache_folder(store->arena, takes_empty), name);
    return store_has_folder(store, folder) ? folder : NULL;
}

/* Whoever empties a variable mostly means to unset it, so that is tried second. */
const char *hub_folder(Store *store, const char *name) {
    if (!could_be_name(name))
        return NULL;
    const char *slash = strchr(name, '/');
    if (slash)
        name = arena_printf(store->arena, "%.*s--%s", (int)(slash - name), name, slash + 1);
    name = arena_printf(store->arena, CACHED "%s", name);
    const char *folder = find_cached(store, name, true);
    return folder ? folder : find_cached(store, name, false);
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

/* A cached model whose name is this one with a slip or two, or with an ORG before it. */
static const char *find_meant(Store *store, const char *name) {
    enum { SLIPS = 2 };
    const char *cache = cache_folder(store->arena, false);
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

void hub_explain(Store *store, const char *name, Error *error) {
    if (!could_be_name(name))
        return;
    const char *meant = find_meant(store, name);
    if (meant)
        error_append(error, "; the Hugging Face cache has %s", meant);
    else if (strchr(name, '/') && !store_has(store, path_folder(store->arena, name)))
        error_append(error, ", and no such model in the Hugging Face cache");
}

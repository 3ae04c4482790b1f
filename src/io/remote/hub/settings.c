#include "io/remote/hub/settings.h"

#include "base/limits.h"
#include "base/text.h"
#include "io/local.h"
#include "io/remote/url.h"

#include <ctype.h>
#include <pwd.h>
#include <strings.h>
#include <unistd.h>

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

/* These two take the steps of huggingface_hub.constants. */
static const char *home_folder(Arena *arena, bool takes_empty) {
    const char *caches = variable_or("XDG_CACHE_HOME", takes_empty, "~/.cache");
    return expand(arena, variable_or("HF_HOME", takes_empty, below(arena, caches, "huggingface")));
}

const char *hub_cache_folder(Arena *arena, bool takes_empty) {
    const char *usual = below(arena, home_folder(arena, takes_empty), "hub");
    const char *legacy = variable_or("HUGGINGFACE_HUB_CACHE", takes_empty, usual);
    const char *cache = expand(arena, variable_or("HF_HUB_CACHE", takes_empty, legacy));
    return *cache ? cache : ".";
}

static const char *find_cached(Store *local, const char *name, bool takes_empty) {
    const char *folder = path_join(local->arena, hub_cache_folder(local->arena, takes_empty), name);
    return store_has_folder(local, folder) ? folder : NULL;
}

/* Whoever empties a variable mostly means to unset it, so that is tried second. */
const char *hub_cached_repository(Store *local, const char *kind, const char *name) {
    const char *slash = strchr(name, '/');
    if (slash)
        name = arena_printf(local->arena, "%.*s--%s", (int)(slash - name), name, slash + 1);
    name = arena_printf(local->arena, "%s--%s", kind, name);
    const char *folder = find_cached(local, name, true);
    return folder ? folder : find_cached(local, name, false);
}

const char *hub_endpoint(Arena *arena) {
    const char *endpoint = variable_or("HF_ENDPOINT", false, HUB_USUAL_ENDPOINT);
    size_t length = strlen(endpoint);
    while (length && endpoint[length - 1] == '/')
        length--;
    return arena_substring(arena, endpoint, length);
}

static bool is_true(const char *variable) {
    static const char *const truths[] = {"1", "ON", "YES", "TRUE"};
    const char *value = variable_or(variable, false, "");
    for (int i = 0; i < COUNT_OF(truths); i++)
        if (strcasecmp(value, truths[i]) == 0)
            return true;
    return false;
}

/* The first, unless it is unset or empty. */
static const char *either_variable(const char *first, const char *second) {
    return variable_or(first, false, NULL) ? first : second;
}

/* People write "never" as a number that overflows in milliseconds. */
static int read_seconds(const char *variable) {
    enum { USUAL = 10, A_DAY = 86400 };
    int64_t seconds;
    if (!text_to_int(variable_or(variable, false, ""), &seconds) || seconds <= 0)
        return USUAL;
    return (int)MIN(seconds, A_DAY);
}

/* Without the space around it. NULL if nothing is left. */
static const char *strip(Arena *arena, const char *text) {
    text = text_trim(arena_string(arena, text));
    return *text ? text : NULL;
}

/* Public models need no token, so a file that cannot be read is as good as none. */
static const char *read_token_file(Arena *arena, const char *path) {
    char text[LIMIT_TOKEN_BYTES + 1] = "";
    Arena scratch = {0};
    Error ignored;
    Bytes *file = store_open(local_store_new(&scratch), path, &ignored);
    bool ok =
        file && file->size <= LIMIT_TOKEN_BYTES && bytes_read(file, 0, text, file->size, &ignored);
    arena_free(&scratch);
    return ok ? strip(arena, text) : NULL;
}

static bool read_token(Arena *arena, HubSettings *settings, Error *error) {
    settings->token_source = either_variable("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    settings->token = strip(arena, variable_or(settings->token_source, false, ""));
    if (!settings->token) {
        const char *usual = below(arena, home_folder(arena, false), "token");
        settings->token_source = expand(arena, variable_or("HF_TOKEN_PATH", false, usual));
        settings->token = read_token_file(arena, settings->token_source);
    }
    for (const char *at = settings->token; at && *at; at++)
        if ((unsigned char)*at <= ' ' || (unsigned char)*at > '~')
            return fail(error,
                        "the token in %s has a space or an odd character in it; copy it again",
                        settings->token_source);
    return true;
}

bool hub_settings_read(Arena *arena, HubSettings *settings, Error *error) {
    const char *offline = either_variable("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE");
    *settings = (HubSettings){.endpoint = hub_endpoint(arena),
                              .token_is_disabled = is_true("HF_HUB_DISABLE_IMPLICIT_TOKEN"),
                              .offline = is_true(offline) ? offline : NULL,
                              .ask_seconds = read_seconds("HF_HUB_ETAG_TIMEOUT"),
                              .fetch_seconds = read_seconds("HF_HUB_DOWNLOAD_TIMEOUT")};
    if (settings->offline)
        return true;
    if (!url_same_origin(settings->endpoint, settings->endpoint))
        return fail(error, "HF_ENDPOINT is no URL that starts with https:// or http://");
    return settings->token_is_disabled || read_token(arena, settings, error);
}

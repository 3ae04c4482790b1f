#include "io/remote/url.h"

#include "base/text.h"

#include <strings.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define PUNCTUATION "!\"#$%&'()*+,/:;<=>?@[\\]^`{|}"

/* Where the parts of an http or https URL begin. Each ends where the next begins. */
typedef struct {
    bool is_secure;
    const char *login; /* with its "@" */
    const char *host;
    const char *port; /* with its ":" */
    const char *path;
    const char *query; /* with its "?" */
    const char *fragment;
    int port_number;
} Parts;

static char *between(Arena *arena, const char *start, const char *end) {
    return arena_substring(arena, start, (size_t)(end - start));
}

/* `start` if there is none. */
static const char *after_last(const char *start, const char *end, char mark) {
    while (end > start && end[-1] != mark)
        end--;
    return end;
}

/* Of "NAME:" at the start, or 0. */
static size_t scheme_length(const char *text) {
    size_t length = strspn(text, LETTERS DIGITS "+-.");
    return strspn(text, LETTERS) > 0 && text[length] == ':' ? length + 1 : 0;
}

bool url_is_secure(const char *text) {
    return strncasecmp(text, "https://", 8) == 0;
}

static bool is_web(const char *text) {
    return url_is_secure(text) || strncasecmp(text, "http://", 7) == 0;
}

/* Stricter than libcurl, so that the two cannot disagree about who is sent a token. */
static const char *skip_host(const char *at) {
    if (*at == '[') {
        const char *end = at + 1 + strspn(at + 1, DIGITS "abcdefABCDEF:.");
        return *end == ']' ? end + 1 : at;
    }
    while ((unsigned char)*at > 127 || (*at && strchr(LETTERS DIGITS "-._", *at)))
        at++;
    return at;
}

static bool read_port(Parts *parts) {
    size_t length = (size_t)(parts->path - parts->port);
    parts->port_number = parts->is_secure ? 443 : 80;
    if (length == 0)
        return true;
    if (*parts->port != ':' || length > 6 || strspn(parts->port + 1, DIGITS) != length - 1)
        return false;
    if (length > 1)
        parts->port_number = (int)strtol(parts->port + 1, NULL, 10);
    return parts->port_number <= UINT16_MAX;
}

static bool split(const char *text, Parts *parts) {
    if (!is_web(text))
        return false;
    parts->is_secure = url_is_secure(text);
    parts->login = text + scheme_length(text) + 2;
    parts->path = parts->login + strcspn(parts->login, "/?#");
    parts->query = parts->path + strcspn(parts->path, "?#");
    parts->fragment = parts->query + strcspn(parts->query, "#");
    parts->host = after_last(parts->login, parts->path, '@');
    parts->port = skip_host(parts->host);
    return parts->port > parts->host && read_port(parts);
}

char *url_escape(Arena *arena, const char *text, const char *kept) {
    char *escaped = arena_alloc(arena, strlen(text) + 1, 3);
    for (char *out = escaped; *text; text++) {
        if (strchr(LETTERS DIGITS "-._~", *text) || strchr(kept, *text)) {
            *out++ = *text;
            continue;
        }
        *out++ = '%';
        *out++ = "0123456789ABCDEF"[(unsigned char)*text >> 4];
        *out++ = "0123456789ABCDEF"[*text & 15];
    }
    return escaped;
}

static bool is_hex(char byte) {
    return byte && strchr(DIGITS "abcdefABCDEF", byte);
}

char *url_unescape(Arena *arena, const char *text) {
    char *plain = arena_alloc(arena, strlen(text) + 1, 1);
    for (char *out = plain; *text; out++) {
        bool is_escape = text[0] == '%' && is_hex(text[1]) && is_hex(text[2]);
        if (!is_escape) {
            *out = *text++;
            continue;
        }
        *out = (char)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
        if (!*out)
            return NULL;
        text += 3;
    }
    return plain;
}

const char *url_without_secrets(Arena *arena, const char *text) {
    size_t scheme = scheme_length(text);
    if (!scheme || !text_starts(text + scheme, "//"))
        return text;
    const char *login = text + scheme + 2;
    const char *host = login;
    Parts parts;
    if (split(text, &parts))
        host = parts.host;
    else if (is_web(text) || login[strcspn(login, ":/@")] == ':')
        host = text_after_last(login, '@'); /* a password may hold a slash that is not escaped */
    size_t length = is_web(text) ? strcspn(host, "?#") : strlen(host);
    if (memchr(login, '?', (size_t)(host - login)))
        length = 0; /* what follows the "@" may be the end of a query */
    return arena_printf(arena, "%s%s", between(arena, text, login),
                        arena_substring(arena, host, length));
}

/* Works out "." and "..", in a path that starts with a slash and may have a query after it. */
static char *without_dots(Arena *arena, const char *path) {
    char *plain = arena_alloc(arena, strlen(path) + 1, 1);
    char *out = plain;
    while (*path == '/') {
        size_t length = 1 + strcspn(path + 1, "/?#");
        bool is_dots = length > 1 && length <= 3 && strspn(path + 1, ".") == length - 1;
        if (!is_dots) {
            memcpy(out, path, length);
            out += length;
        } else if (length == 3 && out > plain) {
            out = plain + (after_last(plain, out, '/') - 1 - plain);
        }
        path += length;
        if (is_dots && *path != '/')
            *out++ = '/';
    }
    memcpy(out, path, strlen(path) + 1);
    return plain;
}

static char *joined(Arena *arena, const char *base, const Parts *parts, const char *location) {
    if (scheme_length(location))
        return arena_string(arena, location);
    if (text_starts(location, "//"))
        return arena_printf(arena, "%s%s", between(arena, base, parts->login - 2), location);
    if (*location == '?')
        return arena_printf(arena, "%s%s", between(arena, base, parts->query), location);
    if (*location == '#' || !*location)
        return arena_printf(arena, "%s%s", between(arena, base, parts->fragment), location);
    if (*location != '/') {
        const char *name = after_last(parts->path, parts->query, '/');
        const char *folder = name > parts->path ? between(arena, parts->path, name) : "/";
        location = arena_printf(arena, "%s%s", folder, location);
    }
    return arena_printf(arena, "%s%s", between(arena, base, parts->path),
                        without_dots(arena, location));
}

char *url_resolve(Arena *arena, const char *base, const char *location) {
    Parts parts;
    if (!split(base, &parts))
        return NULL;
    char *url = joined(arena, base, &parts, location);
    return split(url, &parts) ? url : NULL;
}

static char *origin_of(Arena *arena, const Parts *parts) {
    char *origin = arena_printf(arena, "%s://%s:%d", parts->is_secure ? "https" : "http",
                                between(arena, parts->host, parts->port), parts->port_number);
    for (char *at = origin; *at; at++)
        if (*at >= 'A' && *at <= 'Z')
            *at += 'a' - 'A';
    return origin;
}

bool url_same_origin(const char *a, const char *b) {
    Arena arena = {0};
    Parts first, second;
    bool same = split(a, &first) && split(b, &second) &&
                text_equal(origin_of(&arena, &first), origin_of(&arena, &second));
    arena_free(&arena);
    return same;
}

static bool read_login(Arena *arena, const Parts *parts, Url *url) {
    if (parts->host == parts->login)
        return true;
    char *user = between(arena, parts->login, parts->host - 1);
    char *password = user + strcspn(user, ":");
    if (*password)
        *password++ = '\0';
    url->user = url_unescape(arena, user);
    url->password = url_unescape(arena, password);
    return url->user && url->password;
}

bool url_parse(Arena *arena, const char *text, Url *url) {
    Parts parts;
    if (!split(text, &parts))
        return false;
    *url = (Url){.is_secure = parts.is_secure,
                 .host = between(arena, parts.host, parts.path),
                 .origin = origin_of(arena, &parts)};
    const char *target = url_escape(arena, between(arena, parts.path, parts.fragment), PUNCTUATION);
    url->to_send =
        arena_printf(arena, "%s://%s%s", parts.is_secure ? "https" : "http", url->host, target);
    return read_login(arena, &parts, url);
}

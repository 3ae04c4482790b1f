#include "io/remote/hub/address.h"

#include "base/text.h"
#include "io/path.h"
#include "io/remote/hub/settings.h"
#include "io/remote/url.h"

#include <strings.h>

#define WORD_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"
#define USAGE "write " HUB_SCHEME "ORG/NAME, and after it any @REVISION or /PATH"

static const char *const kinds[] = {"models", "datasets", "spaces", "kernels", NULL};

static bool is_word(const char *text, size_t length) {
    enum { LONGEST = 96 };
    return length && length <= LONGEST && strspn(text, WORD_LETTERS) == length &&
           !strchr(".-", text[0]) && !strchr(".-", text[length - 1]);
}

/* The oldest repositories have no ORG, as gpt2 has none. The Hub redirects to where they are now.
 */
static bool is_name(const char *text) {
    size_t first = strcspn(text, "/");
    const char *last = text[first] ? text + first + 1 : text;
    return is_word(text, first) && is_word(last, strlen(last)) && !strstr(text, "--") &&
           !strstr(text, "..");
}

static bool starts_with_view(const char *text) {
    static const char *const views[] = {"blob", "resolve", "raw", "tree", "blame", "commit"};
    size_t length = strcspn(text, "/");
    for (int i = 0; i < COUNT_OF(views); i++)
        if (strlen(views[i]) == length && text_starts(text, views[i]))
            return true;
    return false;
}

/* As in gpt2/resolve/main, but not in ORG/tree or ORG/raw/blob/main. */
static bool is_page_without_org(const char *text) {
    const char *second = strchr(text, '/');
    const char *third = second ? strchr(second + 1, '/') : NULL;
    return third && third[1] && starts_with_view(second + 1) && !starts_with_view(third + 1);
}

/* Steps over `length` bytes and a slash after them. */
static const char *take(Arena *arena, const char **text, size_t length) {
    const char *taken = arena_substring(arena, *text, length);
    *text += length;
    if (**text == '/')
        ++*text;
    return taken;
}

/* A revision ends at a slash, but for those of pull requests and conversions. */
static size_t revision_length(const char *text) {
    static const char *const special[] = {"refs/pr/", "refs/convert/"};
    size_t start = 0;
    for (int i = 0; i < COUNT_OF(special); i++)
        if (text_starts(text, special[i]))
            start = strlen(special[i]);
    return start + strcspn(text + start, "/");
}

static bool take_name(Arena *arena, const char **text, bool is_page, HubAddress *address,
                      Error *error) {
    static const char *const pages[] = {"api", "blog", "collections", "docs", "papers", NULL};
    const char *rest = *text;
    const char *first = take(arena, &rest, strcspn(rest, "/"));
    if (text_equal(first, "buckets"))
        return fail(error, "the Hub's buckets are not read; download the files with hf buckets");
    if (text_index(first, pages) != NONE)
        return fail(error, "not a repository's page; " USAGE);
    int kind = text_index(first, kinds);
    if (kind != NONE)
        *text = rest;
    address->kind = kinds[MAX(kind, 0)];
    size_t length = strcspn(*text, "/@");
    if ((*text)[length] == '/' && !(is_page && is_page_without_org(*text)))
        length += 1 + strcspn(*text + length + 1, "/@");
    address->name = arena_substring(arena, *text, length);
    *text += length;
    return is_name(address->name) || fail(error, "not a repository's name; " USAGE);
}

/* Offline, a revision names a file of the cache. A path after "refs" or "refs/pr/" could read as
 * part of the revision. */
static bool take_revision(Arena *arena, const char **text, HubAddress *address, Error *error) {
    address->revision = url_unescape(arena, take(arena, text, revision_length(*text)));
    bool is_sound = address->revision && path_stays_inside(address->revision) &&
                    !text_equal(address->revision, ".") && !text_equal(address->revision, "refs") &&
                    !text_ends(address->revision, "/");
    return is_sound || fail(error, "no revision where one belongs; name a branch, tag or commit");
}

static bool set_path(Arena *arena, const char *path, HubAddress *address, Error *error) {
    if (!path)
        return fail(error, "its path has %%00 in it");
    path = path_simplify(arena, path);
    address->path = arena_substring(arena, path, strlen(path) - (text_ends(path, "/") ? 1 : 0));
    return !*address->path || path_stays_inside(address->path) ||
           fail(error, "its path has '..' in it; write it from the top of the repository");
}

static bool parse_own_form(Arena *arena, const char *text, HubAddress *address, Error *error) {
    if (!take_name(arena, &text, false, address, error))
        return false;
    if (*text == '@') {
        text++;
        if (!take_revision(arena, &text, address, error))
            return false;
    }
    return set_path(arena, text, address, error);
}

/* As in ORG/NAME/blob/REVISION/PATH. */
static bool parse_page(Arena *arena, const char *text, HubAddress *address, Error *error) {
    if (!take_name(arena, &text, true, address, error))
        return false;
    text += strspn(text, "/");
    bool is_one_word =
        !*text && !strchr(address->name, '/'); /* a user's page, or a mirror's file */
    if (is_one_word || (*text && !starts_with_view(text)))
        return fail(error, "not the page of a repository or of its files; " USAGE);
    take(arena, &text, strcspn(text, "/"));
    if (*text && !take_revision(arena, &text, address, error))
        return false;
    if (text_equal(address->revision, "main")) /* which the browser writes unasked */
        address->revision = NULL;
    return set_path(arena, url_unescape(arena, text), address, error);
}

static const char *path_of(const char *url) {
    const char *host = strstr(url, "://");
    return host ? text_find_or_end(host + strlen("://"), '/') : "";
}

static bool is_on_site(const char *url) {
    static const char *const sites[] = {HUB_USUAL_ENDPOINT, "https://www.huggingface.co",
                                        "https://hf.co", "http://huggingface.co", "http://hf.co"};
    for (int i = 0; i < COUNT_OF(sites); i++)
        if (url_same_origin(url, sites[i]))
            return true;
    return false;
}

/* The page that a URL without secrets names on the Hub, or NULL. */
static const char *find_page(Arena *arena, const char *url) {
    const char *endpoint = url_without_secrets(arena, hub_endpoint(arena));
    const char *start = arena_printf(arena, "%s/", path_of(endpoint));
    const char *path = path_of(url);
    if (url_same_origin(url, endpoint) && text_starts(path, start))
        return path + strlen(start);
    return is_on_site(url) ? path + strspn(path, "/") : NULL;
}

bool hub_address_parse(Arena *arena, const char *source, HubAddress *address, Error *error) {
    *address = (HubAddress){0};
    const char *shown = url_without_secrets(arena, source);
    if (strncasecmp(source, HUB_SCHEME, strlen(HUB_SCHEME)) == 0)
        return parse_own_form(arena, source + strlen(HUB_SCHEME), address, error) ||
               fail_in(error, "%s", shown);
    const char *page = find_page(arena, shown);
    return parse_page(arena, page ? page : "", address, error) || fail_in(error, "%s", shown);
}

bool hub_claims(const char *url) {
    Arena arena = {0};
    bool claims = is_on_site(url) || hub_address_parse(&arena, url, &(HubAddress){0}, &(Error){0});
    arena_free(&arena);
    return claims;
}

const char *hub_address_page(Arena *arena, const HubAddress *address) {
    if (text_equal(address->kind, kinds[0]))
        return address->name;
    return path_join(arena, address->kind, address->name);
}

const char *hub_address_write(Arena *arena, HubAddress address) {
    const char *text = arena_printf(arena, HUB_SCHEME "%s", hub_address_page(arena, &address));
    if (!address.revision && !strchr(address.name, '/'))
        address.revision = "main"; /* or a path after it would read as a NAME */
    if (address.revision) {
        bool is_special = !address.revision[revision_length(address.revision)];
        text = arena_printf(arena, "%s@%s", text,
                            url_escape(arena, address.revision, is_special ? "/" : ""));
    }
    return *address.path ? path_join(arena, text, address.path) : text;
}

/* URLs as text. Results are in `arena`. */
#pragma once

#include "base/arena.h"

/* Escapes all but letters, digits, "-._~" and the characters of `kept`, in capitals. */
char *url_escape(Arena *arena, const char *text, const char *kept);

/* NULL if it would hold a NUL. */
char *url_unescape(Arena *arena, const char *text);

/* Without a user, password, query or fragment, where secrets travel. Other text stays as it is. */
const char *url_without_secrets(Arena *arena, const char *text);

/* `location` as seen from `base`, or NULL if that is no http or https URL. */
char *url_resolve(Arena *arena, const char *base, const char *location);

bool url_is_secure(const char *text);

/* False unless both are http or https URLs. */
bool url_same_origin(const char *a, const char *b);

typedef struct {
    bool is_secure;
    const char *user, *password; /* unescaped; both NULL if it has no login */
    const char *host;            /* with the port, if that is written */
    const char *origin;          /* the same text for all ways to write one */
    const char *to_send; /* without login and fragment; escaped only where a URL has to be */
} Url;

/* False if it is no http or https URL. */
bool url_parse(Arena *arena, const char *text, Url *url);

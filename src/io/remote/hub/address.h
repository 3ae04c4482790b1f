/* A place on the Hub: hf://[KIND/]ORG/NAME[@REVISION][/PATH], or a URL from the browser. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

#define HUB_SCHEME "hf://"

typedef struct {
    const char *kind;     /* "models", "datasets", "spaces" or "kernels" */
    const char *name;     /* "ORG/NAME", or an old "NAME" */
    const char *revision; /* NULL if none is written */
    const char *path;     /* "" for the whole repository */
} HubAddress;

bool hub_address_parse(Arena *arena, const char *source, HubAddress *address, Error *error);

/* As hf://..., with nothing in it that is not needed. */
const char *hub_address_write(Arena *arena, HubAddress address);

/* "ORG/NAME" or "datasets/ORG/NAME", as in the URL of its page. */
const char *hub_address_page(Arena *arena, const HubAddress *address);

/* True for a URL of the Hub's site, or of a repository at HF_ENDPOINT. */
bool hub_claims(const char *url);

/* The variables and files that configure the Hub's own client, read as it reads them. Results are
 * in `arena`. */
#pragma once

#include "io/store.h"

#define HUB_USUAL_ENDPOINT "https://huggingface.co"

typedef struct {
    const char *endpoint;     /* without a slash at its end. It may hold a password */
    const char *token;        /* or NULL */
    const char *token_source; /* the variable or the file that has it */
    bool token_is_disabled;
    const char *offline;            /* the variable that forbids the network, or NULL */
    int ask_seconds, fetch_seconds; /* that a server may be silent */
} HubSettings;

bool hub_settings_read(Arena *arena, HubSettings *settings, Error *error);

const char *hub_endpoint(Arena *arena);

/* The download cache. To the Hub's client an empty variable means the working folder, and here too
 * if `takes_empty`. */
const char *hub_cache_folder(Arena *arena, bool takes_empty);

/* The folder in it for ORG/NAME, of a `kind` such as "models"; NULL if there is none. */
const char *hub_cached_repository(Store *local, const char *kind, const char *name);

/* Hugging Face's download cache, which keeps ORG/NAME in a folder named models--ORG--NAME.
 * Results are in the store's arena, or the one given. */
#pragma once

#include "io/store.h"

/* The folder of a model that has been downloaded as ORG/NAME, or NULL. */
const char *hub_folder(Store *store, const char *name);

/* The ORG/NAME of a path in such a folder or on the Hub, or NULL. */
const char *hub_name(Arena *arena, const char *path);

/* Adds to the error of a path that does not exist what the cache has to say of it, and how to
 * name it on the Hub. It asks nothing of the network. */
void hub_explain(Store *store, const char *name, Error *error);

/* What is in a folder that cannot be listed, found by asking for the names that models usually
 * have.
 */
#pragma once

#include "io/remote/host.h"

/* A name that is missing or denied is left out, and `refusal` gets the last denial. */
bool usual_names_list(Host *host, Arena *arena, const char *folder, HostEntries *found,
                      Error *refusal, Error *error);

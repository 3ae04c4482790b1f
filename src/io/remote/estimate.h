/* What the remote store would download for some reads, if nothing of them were cached. */
#pragma once

#include "io/needs.h"

/* Ranges that lie near each other count with the gaps between them. It sorts `needs`. */
int64_t estimate_download(Needs *needs);

/* For two passes over the same bytes. The second is free while they fit the cache. */
int64_t estimate_two_passes(int64_t bytes);

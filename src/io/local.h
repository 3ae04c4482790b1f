/* The store of this machine's files: read-only, by pread, sharing a few descriptors. */
#pragma once

#include "io/store.h"

Store *local_store_new(Arena *arena);

/* store_has, for those who have no store yet. */
bool local_has(const char *path);

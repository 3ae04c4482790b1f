/* Files that are kept between runs, under XDG_CACHE_HOME. A cache that fails is only a cache that
 * is empty, so nothing here has an error. */
#pragma once

#include "base/arena.h"
#include "base/text.h"

/* The folder for one kind of file, which need not exist. NULL if there is no place for a cache. */
const char *disk_cache_folder(Arena *arena, const char *kind);

const char *disk_cache_path(Arena *arena, const char *folder, uint64_t seed, const Text *key);

/* The two texts, one after the other, for this user alone. A reader sees the old file or the new,
 * never a part. */
void disk_cache_write(const char *path, const Text *first, const Text *second);

/* Removes the oldest files until the rest take no more than this. */
void disk_cache_trim(const char *folder, int64_t most_bytes);

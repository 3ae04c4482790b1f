/* The agent's replies, kept under XDG_CACHE_HOME. A cache that fails is only a cache that is empty.
 */
#pragma once

#include "io/json.h"

/* Where the reply is kept that `program` gives, if `key` holds all else that is known to decide it.
 * NULL if there is no folder for a cache. */
const char *cache_path(Arena *arena, const char *program, const Text *key);

/* NULL unless the reply is there and whole, and none of the files that it "depends" on has changed.
 */
const cJSON *cache_read(Arena *arena, const char *path);

/* `reply` is what `text` parses to. A reader sees the old file or the new, never a part. The
 * oldest replies make room for it. */
void cache_write(const char *path, const cJSON *reply, const Text *text);

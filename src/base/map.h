/* A hash table from (scope, name) to an index. All zeros is an empty one.
 * The scope lets one table serve many parents. Names are not copied: they must outlive it. */
#pragma once

#include "base/arena.h"
#include "base/hash.h"

typedef struct {
    const char *name;
    uint32_t length;
    int scope, index;
} MapKey;

typedef struct {
    VEC(MapKey) keys; /* in the order that they came */
    HashIndex by_hash;
} Map;

/* The index stored for the key, or NONE. */
int map_find(const Map *map, int scope, const char *name, size_t length);

/* Where the key's index is kept, until the next call. A new key starts as NONE. */
int *map_entry(Map *map, int scope, const char *name, size_t length);

/* The same for whole strings in scope 0. */
int map_get(const Map *map, const char *name);
int *map_at(Map *map, const char *name);

/* For a map that counts keys of scope 0, or is a set of them: how often this one has now come. */
int map_count(Map *map, const void *key, size_t length);

/* The map's one copy of a name in scope 0, which is made in `arena` when the name is new. */
const char *map_intern(Map *map, Arena *arena, const char *name, size_t length);

/* Makes room for `count` keys in all. */
void map_reserve(Map *map, int count);
void map_free(Map *map);

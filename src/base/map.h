/* A hash table from (scope, name) to an index. All zeros is an empty one.
 * The scope lets one table serve many parents. Names are not copied: they must outlive it. */
#pragma once

#include "base/memory.h"

typedef struct {
    struct MapSlot *slots;
    struct MapKey *keys;
    uint32_t count, capacity; /* of keys, and of slots */
    int key_capacity;
} Map;

/* The index stored for the key, or NONE. */
int map_find(const Map *map, int scope, const char *name, size_t length);

/* Where the key's index is kept, until the next call. A new key starts as NONE. */
int *map_entry(Map *map, int scope, const char *name, size_t length);

/* The same for whole strings in scope 0. */
int map_get(const Map *map, const char *name);
int *map_at(Map *map, const char *name);

/* Makes room for `count` keys in all. */
void map_reserve(Map *map, int count);
void map_free(Map *map);

/* Hashes for telling structures apart. Each folds a value into `hash`; NULL is a string too. */
uint64_t hash_int(uint64_t hash, uint64_t number);
uint64_t hash_bytes(uint64_t hash, const char *bytes, size_t length);
uint64_t hash_string(uint64_t hash, const char *string);

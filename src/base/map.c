#include "base/map.h"

static uint64_t hash_key(int scope, const char *name, size_t length) {
    return hash_bytes(hash_seed() + (uint64_t)scope, name, length);
}

static MapKey *find_key(const Map *map, uint64_t hash, int scope, const char *name, size_t length) {
    HashSearch search = hash_search(hash);
    for (int at; (at = hash_index_next(&map->by_hash, &search)) != NONE;) {
        MapKey *key = &map->keys.items[at];
        if (key->scope == scope && key->length == length && memcmp(key->name, name, length) == 0)
            return key;
    }
    return NULL;
}

static MapKey *add_key(Map *map, uint64_t hash, int scope, const char *name, size_t length) {
    hash_index_add(&map->by_hash, hash, map->keys.count);
    vec_push(&map->keys, {name, (uint32_t)length, scope, NONE});
    return vec_last(&map->keys);
}

int map_find(const Map *map, int scope, const char *name, size_t length) {
    const MapKey *key = find_key(map, hash_key(scope, name, length), scope, name, length);
    return key ? key->index : NONE;
}

int *map_entry(Map *map, int scope, const char *name, size_t length) {
    uint64_t hash = hash_key(scope, name, length);
    MapKey *key = find_key(map, hash, scope, name, length);
    if (!key)
        key = add_key(map, hash, scope, name, length);
    return &key->index;
}

int map_get(const Map *map, const char *name) {
    return map_find(map, 0, name, strlen(name));
}

int *map_at(Map *map, const char *name) {
    return map_entry(map, 0, name, strlen(name));
}

int map_count(Map *map, const void *key, size_t length) {
    int *count = map_entry(map, 0, key, length);
    *count = MAX(*count, 0) + 1;
    return *count;
}

const char *map_intern(Map *map, Arena *arena, const char *name, size_t length) {
    uint64_t hash = hash_key(0, name, length);
    const MapKey *key = find_key(map, hash, 0, name, length);
    if (!key)
        key = add_key(map, hash, 0, arena_substring(arena, name, length), length);
    return key->name;
}

void map_reserve(Map *map, int count) {
    vec_reserve(&map->keys, count);
    hash_index_reserve(&map->by_hash, count);
}

void map_free(Map *map) {
    vec_free(&map->keys);
    hash_index_free(&map->by_hash);
}

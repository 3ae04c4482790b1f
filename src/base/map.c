#include "base/map.h"

#include <string.h>

struct MapSlot {
    const char *name;
    uint32_t length, hash;
    int scope, index;
};

uint64_t hash_int(uint64_t hash, uint64_t number) {
    hash = (hash ^ number) * 0x9e3779b97f4a7c15 + 1;
    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
    return hash ^ hash >> 32;
}

uint64_t hash_bytes(uint64_t hash, const char *bytes, size_t length) {
    uint64_t word;
    for (; length >= sizeof word; bytes += sizeof word, length -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = hash_int(hash, word);
    }
    word = length;
    while (length--)
        word = word << 8 | (unsigned char)bytes[length];
    return hash_int(hash, word);
}

uint64_t hash_string(uint64_t hash, const char *string) {
    return string ? hash_bytes(hash, string, strlen(string)) : hash_int(hash, UINT64_MAX);
}

static struct MapSlot make_key(int scope, const char *name, size_t length) {
    /* An address that varies between runs as the seed, so a file cannot aim its names at a slot. */
    uint64_t seed = hash_int((uintptr_t)&map_find, (uint64_t)scope);
    return (struct MapSlot){name, (uint32_t)length, (uint32_t)hash_bytes(seed, name, length), scope,
                            NONE};
}

/* The slot that holds the key, or the empty one where it belongs. */
static struct MapSlot *probe(const Map *map, const struct MapSlot *key) {
    for (uint32_t at = key->hash;; at++) {
        struct MapSlot *slot = &map->slots[at & (map->capacity - 1)];
        if (!slot->name ||
            (slot->hash == key->hash && slot->scope == key->scope && slot->length == key->length &&
             memcmp(slot->name, key->name, key->length) == 0))
            return slot;
    }
}

static void grow(Map *map) {
    Map larger = {.count = map->count, .capacity = MAX(2 * map->capacity, 32)};
    larger.slots = mem_array(struct MapSlot, larger.capacity);
    for (uint32_t i = 0; i < map->capacity; i++)
        if (map->slots[i].name)
            *probe(&larger, &map->slots[i]) = map->slots[i];
    free(map->slots);
    *map = larger;
}

int map_find(const Map *map, int scope, const char *name, size_t length) {
    if (!map->count)
        return NONE;
    struct MapSlot key = make_key(scope, name, length);
    const struct MapSlot *slot = probe(map, &key);
    return slot->name ? slot->index : NONE;
}

int *map_entry(Map *map, int scope, const char *name, size_t length) {
    if (map->count >= map->capacity / 4 * 3)
        grow(map);
    struct MapSlot key = make_key(scope, name, length), *slot = probe(map, &key);
    if (!slot->name) {
        *slot = key;
        map->count++;
    }
    return &slot->index;
}

int map_get(const Map *map, const char *name) {
    return map_find(map, 0, name, strlen(name));
}

int *map_at(Map *map, const char *name) {
    return map_entry(map, 0, name, strlen(name));
}

void map_free(Map *map) {
    free(map->slots);
    *map = (Map){0};
}

#include "base/map.h"

/* Slots are small and keys lie in the order that they came, so a look-up touches little memory. */
struct MapSlot {
    uint32_t hash, key; /* 1 + the key's place, or 0 when empty */
};

struct MapKey {
    const char *name;
    uint32_t length;
    int scope, index;
};

uint64_t hash_int(uint64_t hash, uint64_t number) {
    hash = (hash ^ number) * 0x9e3779b97f4a7c15 + 1;
    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
    return hash ^ hash >> 32;
}

uint64_t hash_bytes(uint64_t hash, const char *bytes, size_t length) {
    enum { WORD = sizeof(uint64_t) };
    uint64_t last = 0, other = length;
    if (length >= WORD)
        last = load_le(bytes + length - WORD, WORD);
    for (size_t i = 0; length < WORD && i < length; i++)
        last = last << 8 | (unsigned char)bytes[i];
    /* Two chains take the words in turn, so that a multiplication need not wait for the last. */
    for (size_t at = 0; at + WORD < length; at += WORD) {
        uint64_t mixed = hash_int(hash, load_le(bytes + at, WORD));
        hash = other;
        other = mixed;
    }
    return hash_int(hash_int(hash, last), other);
}

uint64_t hash_string(uint64_t hash, const char *string) {
    return string ? hash_bytes(hash, string, strlen(string)) : hash_int(hash, UINT64_MAX);
}

static uint32_t hash_key(int scope, const char *name, size_t length) {
    /* An address that varies between runs as the seed, so a file cannot aim its names at a slot. */
    return (uint32_t)hash_bytes(hash_int((uintptr_t)&map_find, (uint64_t)scope), name, length);
}

/* The slot that holds the key, or the empty one where it belongs. */
static struct MapSlot *probe(const Map *map, uint32_t hash, int scope, const char *name,
                             size_t length) {
    for (uint32_t at = hash;; at++) {
        struct MapSlot *slot = &map->slots[at & (map->capacity - 1)];
        if (!slot->key)
            return slot;
        const struct MapKey *key = &map->keys[slot->key - 1];
        if (slot->hash == hash && key->scope == scope && key->length == length &&
            memcmp(key->name, name, length) == 0)
            return slot;
    }
}

void map_reserve(Map *map, int count) {
    map->keys = mem_grow(map->keys, &map->key_capacity, count, sizeof *map->keys);
    uint32_t capacity = MAX(map->capacity, 32);
    while (capacity / 4 * 3 < (uint32_t)count)
        capacity *= 2;
    if (capacity == map->capacity)
        return;
    struct MapSlot *slots = mem_resize(NULL, capacity, sizeof *slots);
    explicit_bzero(slots, capacity * sizeof *slots); /* calloc's pages would fault twice */
    for (uint32_t i = 0; i < map->capacity; i++) {
        uint32_t at = map->slots[i].hash;
        if (!map->slots[i].key)
            continue;
        while (slots[at & (capacity - 1)].key)
            at++;
        slots[at & (capacity - 1)] = map->slots[i];
    }
    free(map->slots);
    map->slots = slots;
    map->capacity = capacity;
}

int map_find(const Map *map, int scope, const char *name, size_t length) {
    if (!map->count)
        return NONE;
    const struct MapSlot *slot = probe(map, hash_key(scope, name, length), scope, name, length);
    return slot->key ? map->keys[slot->key - 1].index : NONE;
}

int *map_entry(Map *map, int scope, const char *name, size_t length) {
    if (map->count == (uint32_t)map->key_capacity || map->count >= map->capacity / 4 * 3)
        map_reserve(map, (int)map->count + 1);
    uint32_t hash = hash_key(scope, name, length);
    struct MapSlot *slot = probe(map, hash, scope, name, length);
    if (!slot->key) {
        map->keys[map->count++] = (struct MapKey){name, (uint32_t)length, scope, NONE};
        *slot = (struct MapSlot){hash, map->count};
    }
    return &map->keys[slot->key - 1].index;
}

int map_get(const Map *map, const char *name) {
    return map_find(map, 0, name, strlen(name));
}

int *map_at(Map *map, const char *name) {
    return map_entry(map, 0, name, strlen(name));
}

void map_free(Map *map) {
    free(map->slots);
    free(map->keys);
    *map = (Map){0};
}

/* Hashes, and an index by hash over things that are kept elsewhere. */
#pragma once

#include "base/memory.h"

/* Each folds a value into `hash`; NULL is a string too. */
static inline uint64_t hash_int(uint64_t hash, uint64_t number) {
    hash = (hash ^ number) * 0x9e3779b97f4a7c15 + 1;
    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
    return hash ^ hash >> 32;
}

uint64_t hash_bytes(uint64_t hash, const char *bytes, size_t length);
uint64_t hash_string(uint64_t hash, const char *string);

/* Where hashes for an index start: an address that varies between runs, so that a file cannot aim
 * its names at one slot. */
static inline uint64_t hash_seed(void) {
    return (uintptr_t)&hash_string * 0x9e3779b97f4a7c15;
}

typedef struct {
    uint32_t hash;
    int entry; /* 1 + an item, or 0 when empty */
} HashSlot;

/* All zeros is an empty one. It holds no keys: a search yields the items that were added with the
 * hash, and the caller compares them. */
typedef struct {
    HashSlot *slots;
    uint32_t count, capacity;
} HashIndex;

typedef struct {
    uint32_t hash, at;
} HashSearch;

static inline HashSearch hash_search(uint64_t hash) {
    return (HashSearch){(uint32_t)hash, (uint32_t)hash};
}

/* The search's next item, or NONE. */
static inline int hash_index_next(const HashIndex *index, HashSearch *search) {
    while (index->count) {
        HashSlot slot = index->slots[search->at++ & (index->capacity - 1)];
        if (!slot.entry || slot.hash == search->hash)
            return slot.entry - 1;
    }
    return NONE;
}

/* Puts `item` in the place of the one that the search has just yielded. */
static inline void hash_index_replace(HashIndex *index, const HashSearch *search, int item) {
    index->slots[(search->at - 1) & (index->capacity - 1)].entry = item + 1;
}

/* Starts to bring in the memory that a search for `hash` will need. */
static inline void hash_index_prefetch(const HashIndex *index, uint64_t hash) {
    if (index->capacity)
        __builtin_prefetch(&index->slots[(uint32_t)hash & (index->capacity - 1)]);
}

void hash_index_add(HashIndex *index, uint64_t hash, int item);

/* Makes room for `count` items in all. */
void hash_index_reserve(HashIndex *index, int count);
void hash_index_free(HashIndex *index);

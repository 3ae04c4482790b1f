#include "base/hash.h"

enum { FEWEST_SLOTS = 32 };

/* All of up to 8 bytes, in loads that may overlap. */
static uint64_t load_short(const char *bytes, size_t length) {
    if (length >= 4)
        return load_le(bytes, 4) << 32 | load_le(bytes + length - 4, 4);
    if (!length)
        return 0;
    return load_le(bytes, 1) << 16 | load_le(bytes + length / 2, 1) << 8 |
           load_le(bytes + length - 1, 1);
}

/* Both halves of a product, which between them depend on every bit of each factor. */
static uint64_t fold(uint64_t a, uint64_t b) {
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t hash_bytes(uint64_t hash, const char *bytes, size_t length) {
    enum { WORD = sizeof(uint64_t), STEP = 2 * WORD };
    hash = hash_int(hash, length);
    const uint64_t key = hash * 0xd6e8feb86659fd93 + 0x9e3779b97f4a7c15;
    uint64_t first = 0;
    uint64_t last;
    if (length <= WORD) {
        last = load_short(bytes, length);
    } else {
        for (size_t at = 0; at + STEP < length; at += STEP)
            hash = fold(load_le(bytes + at, WORD) ^ key, load_le(bytes + at + WORD, WORD) ^ hash);
        first = load_le(bytes + length - MIN(length, STEP), WORD);
        last = load_le(bytes + length - WORD, WORD);
    }
    return fold(fold(first ^ key, last ^ hash), 0x9e3779b97f4a7c15);
}

uint64_t hash_string(uint64_t hash, const char *string) {
    return string ? hash_bytes(hash, string, strlen(string)) : hash_int(hash, UINT64_MAX);
}

static uint32_t room_in(uint32_t capacity) {
    return capacity / 4 * 3;
}

static void place(HashIndex *index, HashSlot slot) {
    uint32_t mask = index->capacity - 1;
    uint32_t at = slot.hash & mask;
    while (index->slots[at].entry)
        at = (at + 1) & mask;
    index->slots[at] = slot;
}

void hash_index_reserve(HashIndex *index, int count) {
    HashIndex old = *index;
    uint32_t capacity = MAX(old.capacity, FEWEST_SLOTS);
    while (room_in(capacity) < (uint32_t)count)
        capacity *= 2;
    if (capacity == old.capacity)
        return;
    index->capacity = capacity;
    index->slots = mem_cleared(capacity, sizeof *index->slots);
    for (uint32_t i = 0; i < old.capacity; i++)
        if (old.slots[i].entry)
            place(index, old.slots[i]);
    free(old.slots);
}

void hash_index_add(HashIndex *index, uint64_t hash, int item) {
    if (index->count >= room_in(index->capacity))
        hash_index_reserve(index, (int)index->count + 1);
    place(index, (HashSlot){(uint32_t)hash, item + 1});
    index->count++;
}

void hash_index_free(HashIndex *index) {
    free(index->slots);
    *index = (HashIndex){0};
}

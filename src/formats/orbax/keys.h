/* Sorted keys with the places of their values. A checkpoint has a key for each chunk, and those of
 * one array differ only at their ends, so most keep just that end. All zeros is an empty table. */
#pragma once

#include "base/text.h"

enum { LONGEST_KEY = UINT16_MAX };

typedef struct {
    int file;
    int64_t offset, size;
} Stretch;

typedef struct {
    uint32_t start, rest; /* its two pieces in Keys.spelling; others may share the first */
    uint16_t start_length, rest_length;
    int file;
    int64_t offset, size;
} Key;

typedef struct {
    VEC(Key) all;
    Text spelling;
} Keys;

/* Adds a key whose first `shared` bytes are those of the last. False unless it sorts after that.
 * The caller keeps keys_memory under 4 GB. */
bool keys_add(Keys *keys, const Text *key, size_t shared, Stretch value);

static inline int64_t keys_memory(const Keys *keys) {
    return (int64_t)(keys->all.count * sizeof(Key) + keys->spelling.length);
}

/* The index of the first key that does not sort before this one; the count if all do. */
int keys_seek(const Keys *keys, const char *key);

const Key *keys_find(const Keys *keys, const char *key); /* or NULL */

/* Replaces the text. */
void keys_spell(const Keys *keys, int index, Text *text);

void keys_free(Keys *keys);

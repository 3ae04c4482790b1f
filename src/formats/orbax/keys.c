#include "formats/orbax/keys.h"

enum { LONGEST_REST = 24 }; /* a key that differs in more is spelled out, for the next to share */

static int compare_bytes(const char *a, size_t a_length, const char *b, size_t b_length) {
    int order = memcmp(a, b, MIN(a_length, b_length));
    return order ? order : COMPARE(a_length, b_length);
}

static int compare_key(const Keys *keys, const Key *key, const char *other, size_t length) {
    const char *spelling = text_string(&keys->spelling);
    size_t start = key->start_length;
    int order = compare_bytes(spelling + key->start, start, other, MIN(start, length));
    if (order)
        return order;
    return compare_bytes(spelling + key->rest, key->rest_length, other + start, length - start);
}

bool keys_add(Keys *keys, const Text *key, size_t shared, Stretch value) {
    const char *text = text_string(key);
    Key last = keys->all.count ? *vec_last(&keys->all) : (Key){0};
    if (keys->all.count && compare_key(keys, &last, text, key->length) >= 0)
        return false;
    uint32_t end = keys->spelling.length;
    Key added = {end, end, key->length, 0, value.file, value.offset, value.size};
    shared = MIN(shared, last.start_length);
    if (shared && key->length - shared <= LONGEST_REST) {
        added.start = last.start;
        added.start_length = shared;
        added.rest_length = key->length - shared;
        text_append(&keys->spelling, text + shared, added.rest_length);
    } else {
        text_append(&keys->spelling, text, key->length);
    }
    vec_push(&keys->all, added);
    return true;
}

int keys_seek(const Keys *keys, const char *key) {
    size_t length = strlen(key);
    int low = 0;
    int high = keys->all.count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (compare_key(keys, &keys->all.items[middle], key, length) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const Key *keys_find(const Keys *keys, const char *key) {
    int index = keys_seek(keys, key);
    if (index == keys->all.count || compare_key(keys, &keys->all.items[index], key, strlen(key)))
        return NULL;
    return &keys->all.items[index];
}

void keys_spell(const Keys *keys, int index, Text *text) {
    const Key *key = &keys->all.items[index];
    text_clear(text);
    text_append(text, text_string(&keys->spelling) + key->start, key->start_length);
    text_append(text, text_string(&keys->spelling) + key->rest, key->rest_length);
}

void keys_free(Keys *keys) {
    vec_free(&keys->all);
    text_free(&keys->spelling);
}

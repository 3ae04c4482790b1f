#include "formats/hdf5/input.h"

Fields take_fields(Fields *fields, int64_t size) {
    if (size < 0 || size > fields->left) {
        fields->left = 0;
        fields->is_short = true;
        return *fields;
    }
    Fields taken = {fields->at, size, fields->is_short};
    if (size)
        fields->at += size;
    fields->left -= size;
    return taken;
}

uint64_t take_number(Fields *fields, int size) {
    Fields taken = take_fields(fields, size);
    return taken.left ? load_le(taken.at, (size_t)MIN(size, 8)) : 0;
}

int64_t take_size(Fields *fields, int size) {
    uint64_t number = take_number(fields, size);
    return (int64_t)MIN(number, (uint64_t)HDF5_BEYOND);
}

int64_t take_length(Fields *fields, const Hdf5Units *units) {
    return take_size(fields, units->length_size);
}

int64_t take_address(Fields *fields, const Hdf5Units *units) {
    uint64_t number = take_number(fields, units->address_size);
    if (fields->is_short || number == all_ones(units->address_size))
        return NONE;
    return units->base + (int64_t)MIN(number, (uint64_t)HDF5_BEYOND);
}

const char *fields_string(Fields fields, Arena *arena) {
    if (!fields.left)
        return "";
    const char *text = (const char *)fields.at;
    return arena_substring(arena, text, strnlen(text, (size_t)fields.left));
}

static uint32_t rotated(uint32_t word, int bits) {
    return word << bits | word >> (32 - bits);
}

static void stir(uint32_t *state) {
    static const int turns[] = {4, 6, 8, 16, 19, 4};
    for (int i = 0; i < COUNT_OF(turns); i++) {
        uint32_t *changed = &state[i % 3];
        uint32_t *before = &state[(i + 2) % 3];
        *changed = (*changed - *before) ^ rotated(*before, turns[i]);
        *before += state[(i + 1) % 3];
    }
}

static void settle(uint32_t *state) {
    static const int turns[] = {14, 11, 25, 16, 4, 14, 24};
    for (int i = 0; i < COUNT_OF(turns); i++) {
        uint32_t *changed = &state[(i + 2) % 3];
        uint32_t before = state[(i + 1) % 3];
        *changed = (*changed ^ before) - rotated(before, turns[i]);
    }
}

uint32_t hdf5_checksum(const uint8_t *data, int64_t size) {
    uint32_t start = 0xdeadbeef + (uint32_t)size;
    uint32_t state[3] = {start, start, start};
    for (int64_t at = 0; at < size; at += (int64_t)sizeof state) {
        uint32_t words[3] = {0};
        memcpy(words, data + at, MIN(sizeof words, (size_t)(size - at)));
        for (int i = 0; i < 3; i++)
            state[i] += words[i];
        if (size - at > (int64_t)sizeof state)
            stir(state);
        else
            settle(state);
    }
    return state[2];
}

/* A FlexBuffer's map, in which custom ops and composites keep their options. It is read from its
 * end: the root's value, type and width. Every offset leads backwards. */
#include "formats/tflite/reading.h"
#include "tensor/floats.h"

enum { FLEX_INT = 1, FLEX_UNSIGNED, FLEX_REAL, FLEX_STRING = 5, FLEX_MAP = 9, FLEX_BOOL = 26 };
enum { LONGEST_MAP = 1 << 16 };

typedef struct {
    Reading *reading;
    const uint8_t *data;
    int64_t size;
    bool failed;
} Flex;

static uint64_t number_at(Flex *flex, int64_t at, int64_t width) {
    bool is_width = width == 1 || width == 2 || width == 4 || width == 8;
    flex->failed |= !is_width || at < 0 || at > flex->size - width;
    return flex->failed ? 0 : load_le(flex->data + at, width);
}

/* A count, a width or an offset, none of which is over the whole's size. */
static int64_t size_at(Flex *flex, int64_t at, int64_t width) {
    uint64_t size = number_at(flex, at, width);
    flex->failed |= size > (uint64_t)flex->size;
    return flex->failed ? 0 : (int64_t)size;
}

static int64_t follow(Flex *flex, int64_t at, int64_t width) {
    return at - size_at(flex, at, width);
}

/* A type's byte has the width of what its value leads to in its two low bits. */
static int width_of(uint64_t type) {
    return 1 << (type & 3);
}

static const char *text_at(Flex *flex, int64_t at) {
    flex->failed |= at < 0 || at >= flex->size;
    if (flex->failed)
        return "";
    const char *start = (const char *)flex->data + at;
    size_t length = strnlen(start, MIN(flex->size - at, LIMIT_WORD_BYTES));
    return arena_substring(flex->reading->arena, start, length);
}

static Attribute read_entry(Flex *flex, const char *name, int64_t at, int width, uint64_t type) {
    Reading *reading = flex->reading;
    uint64_t bits = number_at(flex, at, width);
    int spare = 64 - 8 * width;
    double real = float_from_bits((uint32_t)bits);
    if (width == sizeof real)
        memcpy(&real, &bits, sizeof real);
    switch (type >> 2) {
    case FLEX_INT:
        return tflite_int_attribute(reading, name, (int64_t)(bits << spare) >> spare);
    case FLEX_UNSIGNED:
    case FLEX_BOOL:
        return tflite_int_attribute(reading, name, (int64_t)bits);
    case FLEX_REAL:
        return tflite_real_attribute(reading, name, real, width != sizeof real);
    case FLEX_STRING:
        return tflite_text_attribute(reading, name, text_at(flex, follow(flex, at, width)));
    default:
        return tflite_text_attribute(reading, name, "(not shown)");
    }
}

/* Before a map's values are the offset of its keys, their width and their count; after them, their
 * types. */
static void read_map(Flex *flex, Attributes *attributes) {
    int64_t root_width = size_at(flex, flex->size - 1, 1);
    uint64_t root_type = number_at(flex, flex->size - 2, 1);
    flex->failed |= root_type >> 2 != FLEX_MAP;
    int64_t values = follow(flex, flex->size - 2 - root_width, root_width);
    int64_t width = width_of(root_type);
    int64_t count = size_at(flex, values - width, width);
    int64_t key_width = size_at(flex, values - 2 * width, width);
    int64_t keys = follow(flex, values - 3 * width, width);
    flex->failed |=
        count > LIMIT_ATTRIBUTES / 4 || size_at(flex, keys - key_width, key_width) != count;
    for (int64_t i = 0; i < count && !flex->failed; i++) {
        const char *name = text_at(flex, follow(flex, keys + i * key_width, key_width));
        uint64_t type = number_at(flex, values + count * width + i, 1);
        vec_push(attributes, read_entry(flex, name, values + i * width, (int)width, type));
    }
}

bool tflite_read_flexible(Reading *reading, FlatList bytes, Attributes *attributes) {
    if (bytes.count > LONGEST_MAP)
        return false;
    uint8_t *data = mem_array(uint8_t, bytes.count);
    flat_read(reading->flat, bytes.at, data, bytes.count);
    Flex flex = {reading, data, bytes.count, false};
    int before = attributes->count;
    read_map(&flex, attributes);
    if (flex.failed)
        attributes->count = before;
    free(data);
    return !flex.failed;
}

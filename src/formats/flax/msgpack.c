#include "formats/flax/msgpack.h"

#include "base/number.h"
#include "tensor/floats.h"

enum { FIRST_CODE = 0xc0, FIRST_NEGATIVE = 0xe0, UNUSED_CODE = 0xc1 };

/* By first byte, from FIRST_CODE on. */
static const struct {
    PackKind kind;
    int width; /* of the number that follows */
    int fixed; /* the number, where none does */
} codes[FIRST_NEGATIVE - FIRST_CODE] = {
    // clang-format off
    {PACK_NIL, 0, 0}, {PACK_NIL, 0, 0}, {PACK_BOOL, 0, 0}, {PACK_BOOL, 0, 1},
    {PACK_BINARY, 1, 0}, {PACK_BINARY, 2, 0}, {PACK_BINARY, 4, 0},
    {PACK_EXTENSION, 1, 0}, {PACK_EXTENSION, 2, 0}, {PACK_EXTENSION, 4, 0},
    {PACK_FLOAT, 4, 0}, {PACK_DOUBLE, 8, 0},
    {PACK_UINT, 1, 0}, {PACK_UINT, 2, 0}, {PACK_UINT, 4, 0}, {PACK_UINT, 8, 0},
    {PACK_INT, 1, 0}, {PACK_INT, 2, 0}, {PACK_INT, 4, 0}, {PACK_INT, 8, 0},
    {PACK_EXTENSION, 0, 1}, {PACK_EXTENSION, 0, 2}, {PACK_EXTENSION, 0, 4},
    {PACK_EXTENSION, 0, 8}, {PACK_EXTENSION, 0, 16},
    {PACK_STRING, 1, 0}, {PACK_STRING, 2, 0}, {PACK_STRING, 4, 0},
    {PACK_LIST, 2, 0}, {PACK_LIST, 4, 0}, {PACK_MAP, 2, 0}, {PACK_MAP, 4, 0},
    // clang-format on
};

/* An item whose number is in its first byte. */
static PackItem short_item(uint8_t code) {
    if (code < 0x80)
        return (PackItem){PACK_INT, .number = code};
    if (code < 0x90)
        return (PackItem){PACK_MAP, .number = code & 0x0f};
    if (code < 0xa0)
        return (PackItem){PACK_LIST, .number = code & 0x0f};
    if (code < FIRST_CODE)
        return (PackItem){PACK_STRING, .number = code & 0x1f};
    return (PackItem){PACK_INT, .number = code - 0x100};
}

static void interpret(PackItem *item, uint64_t bits, int width) {
    int unused = 64 - 8 * width;
    item->number = item->kind == PACK_INT ? (int64_t)(bits << unused) >> unused : (int64_t)bits;
    if (item->kind == PACK_UINT && item->number >= 0)
        item->kind = PACK_INT;
    if (item->kind == PACK_FLOAT)
        item->real = float_from_bits((uint32_t)bits);
    if (item->kind == PACK_DOUBLE)
        memcpy(&item->real, &bits, sizeof bits);
}

bool pack_read(Cursor *cursor, PackItem *item, Error *error) {
    uint8_t code;
    if (!cursor_read(cursor, &code, 1, error))
        return false;
    if (code < FIRST_CODE || code >= FIRST_NEGATIVE) {
        *item = short_item(code);
        return true;
    }
    if (code == UNUSED_CODE)
        return fail_damaged(error, "no msgpack at offset %s", number_grouped(cursor->at - 1).text);
    int width = codes[code - FIRST_CODE].width;
    *item = (PackItem){codes[code - FIRST_CODE].kind, .number = codes[code - FIRST_CODE].fixed};
    uint8_t bytes[sizeof(uint64_t) + 1] = {0};
    if (!cursor_read(cursor, bytes, item->kind == PACK_EXTENSION ? width + 1 : width, error))
        return false;
    item->type = bytes[width];
    bytes_swap(bytes, width, width);
    if (width)
        interpret(item, load_le(bytes, width), width);
    return true;
}

bool pack_expect(Cursor *cursor, PackKind kind, const char *what, PackItem *item, Error *error) {
    int64_t at = cursor->at;
    if (!pack_read(cursor, item, error))
        return false;
    return item->kind == kind ||
           fail_damaged(error, "%s should be at offset %s", what, number_grouped(at).text);
}

bool pack_add_string(Cursor *cursor, const PackItem *item, Text *text, Error *error) {
    return cursor_read(cursor, text_extend(text, item->number), item->number, error);
}

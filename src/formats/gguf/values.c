/* GGUF's typed values, as metadata. */
#include "base/number.h"
#include "formats/gguf/reading.h"
#include "formats/strings.h"
#include "tensor/floats.h"

enum {
    SHORT_LIST = 64,     /* a longer one is read on demand */
    KEPT_ITEMS = 100000, /* and so is every list, after this many items */
};

typedef enum { UNSIGNED, SIGNED, REAL, TRUTH, STRING, LIST } Form;

typedef struct {
    const char *name;
    Form form;
    int size; /* for a string or list, the least */
} ValueType;

static const ValueType value_types[] = {
    {"u8", UNSIGNED, 1},   {"i8", SIGNED, 1},  {"u16", UNSIGNED, 2}, {"i16", SIGNED, 2},
    {"u32", UNSIGNED, 4},  {"i32", SIGNED, 4}, {"f32", REAL, 4},     {"bool", TRUTH, 1},
    {"string", STRING, 8}, {"list", LIST, 12}, {"u64", UNSIGNED, 8}, {"i64", SIGNED, 8},
    {"f64", REAL, 8},
};

typedef struct {
    MetaSource source;
    Bytes *bytes;
    int64_t at;
    const ValueType *type;
    bool big_endian;
} LongList;

GgufParser *gguf_parser_new(Bytes *bytes, int64_t at, bool big_endian) {
    GgufParser *parser = mem_new(GgufParser);
    parser->cursor.bytes = bytes;
    parser->cursor.at = at;
    parser->big_endian = big_endian;
    return parser;
}

void gguf_parser_free(GgufParser *parser) {
    cursor_free(&parser->cursor);
    text_free(&parser->text);
    free(parser);
}

static bool fail_cut(const GgufParser *parser, Error *error) {
    return fail_damaged(error, "cut short at %s bytes, inside its header",
                        number_grouped(parser->cursor.bytes->size).text);
}

static inline bool read_number(GgufParser *parser, size_t size, uint64_t *number, Error *error) {
    *number = 0;
    if (!cursor_read(&parser->cursor, number, size, error))
        return cursor_left(&parser->cursor) < (int64_t)size && fail_cut(parser, error);
    if (parser->big_endian)
        *number = __builtin_bswap64(*number) >> (64 - 8 * size);
    return true;
}

bool gguf_read_number(GgufParser *parser, size_t size, uint64_t *number, Error *error) {
    return read_number(parser, size, number, error);
}

/* A count of things of `size` bytes or more, which must fit in the rest of the file. */
static inline bool read_count(GgufParser *parser, int size, int64_t *count, Error *error) {
    uint64_t number;
    if (!read_number(parser, 8, &number, error))
        return false;
    *count = (int64_t)number;
    return number <= (uint64_t)cursor_left(&parser->cursor) / size || fail_cut(parser, error);
}

static bool read_string(GgufParser *parser, int64_t limit, Error *error) {
    int64_t length;
    if (!read_count(parser, 1, &length, error))
        return false;
    if (length > limit)
        return fail(error, "a string of %s bytes is over the limit of %s",
                    number_grouped(length).text, number_grouped(limit).text);
    text_clear(&parser->text);
    for (char part[4096]; length > 0; length -= (int64_t)sizeof part) {
        size_t size = MIN((size_t)length, sizeof part);
        if (!cursor_read(&parser->cursor, part, size, error))
            return false;
        strings_add_counted(&parser->text, part, size);
    }
    return true;
}

bool gguf_read_name(GgufParser *parser, Error *error) {
    return read_string(parser, LIMIT_GGUF_NAME_BYTES, error);
}

static const ValueType *read_type(GgufParser *parser, Error *error) {
    uint64_t id;
    if (!read_number(parser, 4, &id, error))
        return NULL;
    if (id >= (uint64_t)COUNT_OF(value_types))
        return fail_null(error, "%llu is not a type of value", (unsigned long long)id);
    return &value_types[id];
}

/* The type of a list's items, or NULL. */
static const ValueType *read_list_start(GgufParser *parser, int depth, int64_t *count,
                                        Error *error) {
    if (depth == LIMIT_NESTING)
        return fail_null(error, "lists nest past the limit of %d levels", LIMIT_NESTING);
    const ValueType *type = read_type(parser, error);
    return type && read_count(parser, type->size, count, error) ? type : NULL;
}

static bool visit_items(GgufParser *parser, int64_t count, Error *error) {
    parser->items = capped_add(parser->items, count);
    return parser->items <= LIMIT_GGUF_ITEMS ||
           fail(error, "its lists are over the limit of %s items",
                number_grouped(LIMIT_GGUF_ITEMS).text);
}

/* Skips the strings that lie wholly in the cursor's buffer, and returns how many are left. Opening
 * a model spends its time here, on the vocabulary. */
static int64_t skip_buffered_strings(Cursor *cursor, int64_t count) {
    enum { LENGTH_BYTES = 8 };
    int64_t inside = cursor->at - cursor->buffer_at;
    int64_t last = cursor->buffered - LENGTH_BYTES;
    for (; count > 0 && inside >= 0 && inside <= last; count--) {
        __builtin_prefetch(cursor->buffer + MIN(inside + 1024, last));
        uint64_t length = load_le(cursor->buffer + inside, LENGTH_BYTES);
        if (length > (uint64_t)(last - inside))
            break;
        inside += LENGTH_BYTES + (int64_t)length;
    }
    cursor->at = cursor->buffer_at + inside;
    return count;
}

static bool skip_some_strings(GgufParser *parser, int64_t count, Error *error) {
    for (int64_t length; count > 0; count--) {
        if (!parser->big_endian)
            count = skip_buffered_strings(&parser->cursor, count);
        if (count == 0)
            break;
        if (!read_count(parser, 1, &length, error))
            return false;
        parser->cursor.at += length;
    }
    return true;
}

/* Nothing says how long a list of strings is, but the latest ones give a good guess. The first long
 * list is of tokens, which each have a type and a score after it. The table of tensors comes last.
 */
static bool skip_strings(GgufParser *parser, int64_t count, Error *error) {
    enum { STRETCH = 512, TYPE_AND_SCORE_BYTES = 8, TABLE_BYTES = 128 << 10 };
    Cursor *cursor = &parser->cursor;
    int64_t after = TABLE_BYTES;
    if (count > STRETCH && !parser->has_seen_tokens) {
        parser->has_seen_tokens = true;
        after += count * TYPE_AND_SCORE_BYTES;
    }
    while (count > STRETCH) {
        int64_t start = cursor->at;
        if (!skip_some_strings(parser, STRETCH, error))
            return false;
        count -= STRETCH;
        int64_t rest = capped_mul(ceil_div(cursor->at - start, STRETCH), count);
        cursor_expect(cursor, MIN(rest, LIMIT_HEADER_BYTES) + after);
    }
    return skip_some_strings(parser, count, error);
}

static bool skip_items(GgufParser *parser, const ValueType *type, int64_t count, int depth,
                       Error *error) {
    if (type->form < STRING) {
        parser->cursor.at += count * type->size;
        return true;
    }
    if (!visit_items(parser, count, error))
        return false;
    if (type->form == STRING)
        return skip_strings(parser, count, error);
    for (int64_t inner_count; count > 0; count--) {
        const ValueType *inner = read_list_start(parser, depth + 1, &inner_count, error);
        if (!inner || !skip_items(parser, inner, inner_count, depth + 1, error))
            return false;
    }
    return true;
}

static void add_number(Arena *arena, Meta *parent, const char *key, const ValueType *type,
                       uint64_t bits) {
    int spare = 64 - 8 * type->size;
    if (type->form == TRUTH) {
        meta_add(arena, parent, key, META_BOOL, bits ? "true" : "false");
    } else if (type->form == SIGNED) {
        meta_add_int(arena, parent, key, (int64_t)(bits << spare) >> spare);
    } else if (type->form == REAL) {
        double wide;
        memcpy(&wide, &bits, sizeof wide);
        meta_add_real(arena, parent, key, spare ? float_from_bits(bits) : wide, spare);
    } else {
        char digits[24];
        snprintf(digits, sizeof digits, "%llu", (unsigned long long)bits);
        meta_add(arena, parent, key, META_NUMBER, digits);
    }
}

static bool read_leaf(GgufParser *parser, const ValueType *type, Arena *arena, Meta *parent,
                      const char *key, Error *error) {
    uint64_t bits;
    if (type->form == STRING) {
        if (!read_string(parser, LIMIT_HEADER_BYTES, error))
            return false;
        meta_add(arena, parent, key, META_TEXT, text_string(&parser->text));
    } else {
        if (!read_number(parser, type->size, &bits, error))
            return false;
        add_number(arena, parent, key, type, bits);
    }
    return true;
}

static bool read_items(GgufParser *parser, const ValueType *type, int64_t count, int depth,
                       Arena *arena, Meta *list, Error *error) {
    bool ok = visit_items(parser, count, error);
    for (int64_t inner_count; ok && count > 0; count--) {
        if (type->form != LIST) {
            ok = read_leaf(parser, type, arena, list, NULL, error);
            continue;
        }
        const ValueType *inner = read_list_start(parser, depth + 1, &inner_count, error);
        ok = inner && read_items(parser, inner, inner_count, depth + 1, arena,
                                 meta_add(arena, list, NULL, META_LIST, inner->name), error);
    }
    return ok;
}

static bool read_long_list(const MetaSource *source, int64_t count, Arena *arena, Meta *list,
                           Error *error) {
    const LongList *own = (const LongList *)source;
    GgufParser *parser = gguf_parser_new(own->bytes, own->at, own->big_endian);
    bool ok = read_items(parser, own->type, count, 0, arena, list, error);
    gguf_parser_free(parser);
    return ok || fail_in(error, "%s", own->bytes->name);
}

static bool read_list(GgufParser *parser, Arena *arena, Meta *keys, const char *key, Error *error) {
    int64_t count;
    const ValueType *type = read_list_start(parser, 0, &count, error);
    if (!type)
        return false;
    LongList later = {
        {read_long_list}, parser->cursor.bytes, parser->cursor.at, type, parser->big_endian};
    bool kept = count <= SHORT_LIST && type->form != LIST && parser->items < KEPT_ITEMS;
    if (!skip_items(parser, type, count, 0, error))
        return false;
    Meta *list = meta_add(arena, keys, key, META_LIST, type->name);
    if (kept) {
        parser->cursor.at = later.at;
        return read_items(parser, type, count, 0, arena, list, error);
    }
    list->source = arena_copy(arena, &later, 1, sizeof later);
    list->count = count;
    return true;
}

bool gguf_read_key(GgufParser *parser, Arena *arena, Meta *keys, Error *error) {
    if (!gguf_read_name(parser, error))
        return false;
    char *key = mem_string(text_string(&parser->text));
    const ValueType *type = read_type(parser, error);
    bool ok = type && (type->form == LIST ? read_list(parser, arena, keys, key, error)
                                          : read_leaf(parser, type, arena, keys, key, error));
    if (!ok)
        error_prefix(error, "key '%.200s'", key);
    free(key);
    return ok;
}

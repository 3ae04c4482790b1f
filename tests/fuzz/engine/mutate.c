#include "tests/fuzz/engine/mutate.h"

#include <limits.h>

enum { MOST_FIELDS = 512, GROWTH = 24, VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };

typedef struct {
    const char *start, *body, *end;
    uint64_t tag;
} Field;

static size_t below(size_t count, unsigned *seed) {
    return count ? rand_r(seed) % count : 0;
}

static int64_t odd_number(unsigned *seed) {
    static const int64_t edges[] = {INT_MAX, INT_MIN, UINT_MAX, INT64_MAX, INT64_MIN};
    switch (below(6, seed)) {
    case 0:
        return edges[below(COUNT_OF(edges), seed)];
    case 1:
        return (INT64_C(1) << below(63, seed)) - (int64_t)below(2, seed);
    case 2:
        return (int64_t)below(70, seed);
    default:
        return (int64_t)below(8, seed) - 2;
    }
}

static void replace(Text *input, const char *start, const char *end, const Text *with) {
    Text changed = {0};
    text_append(&changed, input->data, start - input->data);
    text_append(&changed, text_string(with), with->length);
    text_append(&changed, end, input->data + input->length - end);
    text_free(input);
    *input = changed;
}

/* The first quoted name from a random place on, or NULL. */
static const char *find_quoted(const Text *input, unsigned *seed, size_t *length) {
    const char *end = input->data + input->length;
    for (const char *at = input->data + below(input->length, seed); at < end; at++)
        if (*at == '"' && !strchr(",:]}", at[1])) {
            *length = strcspn(at + 1, "\"");
            return at + 1;
        }
    return NULL;
}

void mutate_text(Text *input, unsigned *seed) {
    Text with = {0};
    size_t length = 0, other_length;
    const char *at;
    if (below(2, seed)) {
        at = strpbrk(input->data + below(input->length, seed), "0123456789");
        length = at ? strspn(at, "0123456789") : 0;
        text_add_int(&with, odd_number(seed));
    } else {
        at = find_quoted(input, seed, &length);
        const char *other = find_quoted(input, seed, &other_length);
        if (other)
            text_append(&with, other, other_length);
    }
    if (at)
        replace(input, at, at + length, &with);
    text_free(&with);
}

static bool read_varint(const char **at, const char *end, uint64_t *number) {
    *number = 0;
    for (int shift = 0; *at < end && shift < 64; shift += 7) {
        *number |= (uint64_t)(**at & 0x7f) << shift;
        if (!(*(*at)++ & 0x80))
            return true;
    }
    return false;
}

static void add_varint(Text *text, uint64_t number) {
    for (; number > 0x7f; number >>= 7)
        text_repeat(text, (char)(number | 0x80), 1);
    text_repeat(text, (char)number, 1);
}

/* How many fields the bytes are, or 0 if they are no message. */
static int read_fields(const char *at, const char *end, Field *fields) {
    int count = 0;
    for (; at < end && count < MOST_FIELDS; count++) {
        Field *field = &fields[count];
        uint64_t size = 0, value;
        field->start = at;
        if (!read_varint(&at, end, &field->tag) || field->tag >> 3 == 0)
            return 0;
        int type = (int)(field->tag & 7);
        if (type == DELIMITED && !read_varint(&at, end, &size))
            return 0;
        field->body = at;
        if (type == FIXED32 || type == FIXED64)
            size = type == FIXED32 ? 4 : 8;
        else if (type != DELIMITED && (type != VARINT || !read_varint(&at, end, &value)))
            return 0;
        if (size > (size_t)(end - at))
            return 0;
        field->end = at += size;
    }
    return count;
}

/* Bytes that are no message: a name, packed numbers, or raw ones. */
static void mutate_leaf(Text *body, unsigned *seed) {
    size_t length = body->length;
    int64_t number = odd_number(seed);
    if (length && length % sizeof number == 0 && below(4, seed)) {
        memcpy(body->data + below(length / sizeof number, seed) * sizeof number, &number,
               sizeof number);
    } else if (!below(4, seed)) {
        add_varint(body, number);
    } else {
        text_repeat(body, '\0', GROWTH);
        text_truncate(body, LLVMFuzzerMutate((uint8_t *)body->data, length, length + GROWTH));
    }
}

static void add_changed(Text *with, const Field *field, unsigned *seed) {
    Text body = {0};
    text_append(&body, field->body, field->end - field->body);
    add_varint(with, field->tag);
    if ((field->tag & 7) == VARINT) {
        text_clear(&body);
        add_varint(&body, odd_number(seed));
    } else if ((field->tag & 7) == DELIMITED) {
        mutate_protobuf(&body, seed);
        add_varint(with, body.length);
    }
    text_append(with, text_string(&body), body.length);
    text_free(&body);
}

void mutate_protobuf(Text *input, unsigned *seed) {
    Field fields[MOST_FIELDS];
    int count = input->length ? read_fields(input->data, input->data + input->length, fields) : 0;
    if (!count) {
        mutate_leaf(input, seed);
        return;
    }
    const Field *field = &fields[below(count, seed)], *other = &fields[below(count, seed)];
    for (int i = 0; i < count; i++) /* one that is most of the message is mostly chosen */
        if ((size_t)(fields[i].end - fields[i].start) > input->length * 3 / 4 && below(4, seed))
            field = &fields[i];
    Text with = {0};
    size_t choice = below(24, seed);
    if (choice == 1 || choice == 2)
        text_append(&with, other->start, other->end - other->start);
    if (choice == 2)
        text_append(&with, field->start, field->end - field->start);
    if (choice > 2)
        add_changed(&with, field, seed);
    replace(input, field->start, field->end, &with);
    text_free(&with);
}

/* The protobuf wire format. A field that nobody asks for is never read, so gigabytes of weights
 * cost nothing. Damage ends the message that it is in; the messages around it go on. */
#pragma once

#include "base/text.h"
#include "io/cursor.h"

typedef enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 } WireType;

/* A field's number with its type, to switch on: a known number of another type is unknown. */
#define TAG(number, type) ((number) << 3 | WIRE_##type)

/* What is left of a message, as offsets in the source. */
typedef struct {
    int64_t at;
    int64_t end;
} Span;

typedef struct {
    uint32_t tag;
    bool cut;        /* the source ends inside it */
    uint64_t number; /* a number's bits, or the length that bytes claim to have */
    Span span;       /* of its contents */
} Field;

typedef struct {
    Cursor cursor;
    int64_t needed;    /* if not 0, the source is cut short, and should have this size at least */
    int64_t faults;    /* how often damage, the end or a failure has stopped a message */
    int64_t damage_at; /* the first place that makes no sense, or NONE */
    bool unreadable;   /* the source failed or is over a limit, as `error` says */
    Error error;
    Text text;
} Wire;

Wire *wire_new(Bytes *bytes);
void wire_free(Wire *wire);

static inline int64_t span_size(Span span) {
    return span.end - span.at;
}

static inline uint32_t field_number(const Field *field) {
    return field->tag >> 3;
}

static inline WireType field_type(const Field *field) {
    return field->tag & 7;
}

/* The span's first `size` bytes, if it has them and they have been read; else NULL. */
static inline const uint8_t *wire_buffered(const Wire *wire, Span span, int64_t size) {
    int64_t inside = span.at - wire->cursor.buffer_at;
    bool holds = inside >= 0 && inside < wire->cursor.buffered &&
                 size <= wire->cursor.buffered - inside && size <= span_size(span);
    return holds ? wire->cursor.buffer + inside : NULL;
}

/* wire_next, without its shortcut. */
bool wire_next_of_any_size(Wire *wire, Span *message, Field *field);

/* Takes the next field off `message`. False at its end, or at damage. */
static inline bool wire_next(Wire *wire, Span *message, Field *field) {
    if (message->at >= message->end)
        return false;
    /* Most fields have a tag of one byte, and a number or a length of one. */
    const uint8_t *head = wire_buffered(wire, *message, 2);
    if (!head || head[0] < TAG(1, VARINT) || head[0] >= 0x80 || head[1] >= 0x80)
        return wire_next_of_any_size(wire, message, field);
    WireType type = head[0] & 7;
    Span contents = {message->at + 2, message->at + 2 + head[1]};
    if (type == WIRE_VARINT)
        contents = (Span){message->at + 1, message->at + 2};
    else if (type != WIRE_BYTES || contents.end > message->end)
        return wire_next_of_any_size(wire, message, field);
    *field = (Field){.tag = head[0], .number = head[1], .span = contents};
    message->at = contents.end;
    return true;
}

/* Takes the next of a repeated field's numbers off `field->span`, be they packed or not. */
bool wire_next_number(Wire *wire, Field *field, WireType type, uint64_t *number);

/* A string, valid until the next. A NUL becomes U+2400. */
const char *wire_text(Wire *wire, Span span);

/* The same without a copy, and so without a NUL after it. Valid until anything else is read. */
static inline const char *wire_view(Wire *wire, Span span, size_t *length) {
    const char *text = (const char *)wire_buffered(wire, span, span_size(span));
    *length = span_size(span);
    if (text && !memchr(text, '\0', *length))
        return text;
    text = wire_text(wire, span);
    *length = wire->text.length;
    return text;
}

/* Has a small message read in one piece, so that going back and forth in it costs nothing. */
void wire_hold(Wire *wire, Span span);

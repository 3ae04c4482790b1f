#include "formats/protobuf/wire.h"

#include "base/limits.h"
#include "base/number.h"
#include "formats/strings.h"

enum { LONGEST_VARINT = 10 };

Wire *wire_new(Bytes *bytes) {
    Wire *wire = mem_new(Wire);
    wire->cursor.bytes = bytes;
    wire->damage_at = NONE;
    return wire;
}

void wire_free(Wire *wire) {
    cursor_free(&wire->cursor);
    text_free(&wire->text);
    free(wire);
}

static bool stop_at_damage(Wire *wire, Span *span) {
    if (wire->damage_at == NONE)
        wire->damage_at = span->at;
    wire->faults++;
    span->at = span->end;
    return false;
}

/* Needing more than the span has is a cut if the source ends there, and else damage. */
static bool stop_at_end(Wire *wire, Span *span, int64_t wanted) {
    if (span->end != wire->cursor.bytes->size)
        return stop_at_damage(wire, span);
    wire->needed = MAX(wire->needed, capped_add(span->at, wanted));
    wire->faults++;
    span->at = span->end;
    return false;
}

static bool take(Wire *wire, Span *span, void *out, int64_t size) {
    if (size > span_size(*span))
        return stop_at_end(wire, span, size);
    wire->cursor.at = span->at;
    if (wire->unreadable || !cursor_read(&wire->cursor, out, size, &wire->error)) {
        wire->unreadable = true;
        return stop_at_damage(wire, span);
    }
    span->at += size;
    return true;
}

static inline bool take_byte(Wire *wire, Span *span, uint8_t *byte) {
    const uint8_t *buffered = wire_buffered(wire, *span, 1);
    if (!buffered)
        return take(wire, span, byte, 1);
    *byte = *buffered;
    span->at++;
    return true;
}

static inline bool take_varint(Wire *wire, Span *span, uint64_t *number) {
    *number = 0;
    for (int i = 0; i < LONGEST_VARINT; i++) {
        uint8_t byte = 0;
        if (!take_byte(wire, span, &byte))
            return false;
        *number |= (uint64_t)(byte & 0x7f) << 7 * i;
        if (byte < 0x80)
            return true;
    }
    return stop_at_damage(wire, span);
}

static inline bool take_number(Wire *wire, Span *span, WireType type, uint64_t *number) {
    *number = 0;
    if (type == WIRE_FIXED32 || type == WIRE_FIXED64)
        return take(wire, span, number, type == WIRE_FIXED32 ? 4 : 8);
    if (type == WIRE_VARINT || type == WIRE_BYTES)
        return take_varint(wire, span, number);
    return stop_at_damage(wire, span);
}

bool wire_next_of_any_size(Wire *wire, Span *message, Field *field) {
    uint64_t tag;
    if (message->at >= message->end || !take_varint(wire, message, &tag))
        return false;
    if (tag >> 3 == 0 || tag > UINT32_MAX)
        return stop_at_damage(wire, message);
    *field = (Field){.tag = (uint32_t)tag, .span.at = message->at};
    if (!take_number(wire, message, field_type(field), &field->number))
        return false;
    if (field_type(field) == WIRE_BYTES) {
        field->span.at = message->at;
        if (field->number <= (uint64_t)span_size(*message)) {
            message->at += (int64_t)field->number;
        } else {
            stop_at_end(wire, message, (int64_t)MIN(field->number, (uint64_t)INT64_MAX));
            if (message->end != wire->cursor.bytes->size)
                return false;
            field->cut = true;
        }
    }
    field->span.end = message->at;
    return true;
}

bool wire_next_number(Wire *wire, Field *field, WireType type, uint64_t *number) {
    return field->span.at < field->span.end && take_number(wire, &field->span, type, number);
}

const char *wire_text(Wire *wire, Span span) {
    char buffer[512];
    text_clear(&wire->text);
    if (span_size(span) > LIMIT_HEADER_BYTES && !wire->unreadable) {
        error_set(&wire->error, "a string is over the limit of %s bytes",
                  number_grouped(LIMIT_HEADER_BYTES).text);
        wire->unreadable = true;
    }
    while (span.at < span.end) {
        int64_t size = MIN(span_size(span), (int64_t)sizeof buffer);
        if (!take(wire, &span, buffer, size))
            break;
        strings_add_counted(&wire->text, buffer, size);
    }
    return text_string(&wire->text);
}

void wire_hold(Wire *wire, Span span) {
    int64_t size = span_size(span);
    if (!size || size > CURSOR_HOLDS || wire->unreadable || wire_buffered(wire, span, size))
        return;
    wire->cursor.at = span.at;
    wire->unreadable = !cursor_hold(&wire->cursor, size, &wire->error);
}

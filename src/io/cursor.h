/* Reads a byte source from front to back through a small buffer. */
#pragma once

#include "io/bytes.h"

/* Start as {.bytes = source}. Move by assigning to `at`: a skip reads nothing. */
typedef struct {
    Bytes *bytes;
    int64_t at;
    int64_t buffer_at, buffered;
    size_t ahead; /* how much the next refill reads */
    unsigned char buffer[64 << 10];
} Cursor;

bool cursor_read_unbuffered(Cursor *cursor, void *out, size_t size, Error *error);

static inline bool cursor_read(Cursor *cursor, void *out, size_t size, Error *error) {
    uint64_t inside = (uint64_t)cursor->at - (uint64_t)cursor->buffer_at;
    if (inside > (uint64_t)cursor->buffered || size > cursor->buffered - inside)
        return cursor_read_unbuffered(cursor, out, size, error);
    memcpy(out, cursor->buffer + inside, size);
    cursor->at += (int64_t)size;
    return true;
}

static inline int64_t cursor_left(const Cursor *cursor) {
    return cursor->bytes->size - cursor->at;
}

/* Reads a byte source from front to back through a buffer, as if every read were slow: it reads
 * more at a time while its reader runs on, and through gaps that are not worth a read of their own.
 */
#pragma once

#include "io/hops.h"

/* Start as {.bytes = source}, and end with cursor_free. Move by assigning to `at`: a skip reads
 * nothing. */
typedef struct {
    Bytes *bytes;
    int64_t at;
    bool is_frugal; /* it reads little, through no gap, and hints nothing of its own accord */
    bool ran_out;   /* a read has failed for want of bytes */

    unsigned char *buffer;
    int64_t buffer_at, buffered;

    /* Private to cursor.c. */
    int64_t capacity;
    int64_t bytes_read;
    int64_t ahead; /* how much the last refill would read */
    int64_t expected_end;
    Hops hops;
} Cursor;

/* It can still be used. */
void cursor_free(Cursor *cursor);

bool cursor_read_unbuffered(Cursor *cursor, void *out, size_t size, Error *error);

static inline bool cursor_read(Cursor *cursor, void *out, size_t size, Error *error) {
    uint64_t inside = (uint64_t)cursor->at - (uint64_t)cursor->buffer_at;
    if (!cursor->buffer || inside > (uint64_t)cursor->buffered || size > cursor->buffered - inside)
        return cursor_read_unbuffered(cursor, out, size, error);
    memcpy(out, cursor->buffer + inside, size);
    cursor->at += (int64_t)size;
    return true;
}

static inline int64_t cursor_left(const Cursor *cursor) {
    return cursor->bytes->size - cursor->at;
}

enum { CURSOR_HOLDS = 32 << 10 };

/* Fills the buffer from `at` on, with at least `size` bytes. The source must have them, and they
 * may be at most CURSOR_HOLDS. */
bool cursor_hold(Cursor *cursor, int64_t size, Error *error);

/* Says that about this many bytes will be read from `at` on. A better guess may follow. */
void cursor_expect(Cursor *cursor, int64_t size);

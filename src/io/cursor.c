#include "io/cursor.h"

enum {
    SMALL_READ = 512,
    PAGE_READ = 4 << 10,
    /* A larger buffer takes a millisecond more to fill, which only a long parse is worth. */
    LONGEST_READ = 512 << 10,
    LONG_PARSE_BYTES = 16 << 20,
    LONGEST_LATE_READ = 2 << 20,
    LONGEST_FRUGAL_READ = 64 << 10,
    LONGEST_REMOTE_READ = 16 << 10,
};

typedef struct {
    int64_t first, longest; /* of the reads of a run */
    int growth;
    int64_t gap; /* the longest skip that does not end a run */
} Pace;

/* A remote source has a cache, which does the reading ahead, and keeps on disk all that is read. */
static Pace pace_of(const Cursor *cursor) {
    if (cursor->bytes->is_remote)
        return (Pace){SMALL_READ, LONGEST_REMOTE_READ, 2, SMALL_READ};
    if (cursor->is_frugal)
        return (Pace){SMALL_READ, LONGEST_FRUGAL_READ, 2, SMALL_READ};
    bool is_late = cursor->bytes_read > LONG_PARSE_BYTES;
    return (Pace){PAGE_READ, is_late ? LONGEST_LATE_READ : LONGEST_READ, 4, HOP_BYTES};
}

void cursor_free(Cursor *cursor) {
    free(cursor->buffer);
    hops_free(&cursor->hops);
    *cursor = (Cursor){.bytes = cursor->bytes, .at = cursor->at, .is_frugal = cursor->is_frugal};
}

/* How much to read for a reader that wants `size`. */
static int64_t plan_read(Cursor *cursor, int64_t size) {
    Pace pace = pace_of(cursor);
    bool runs_on = cursor->at > cursor->buffer_at - pace.gap &&
                   cursor->at - pace.gap < cursor->buffer_at + cursor->buffered;
    cursor->ahead = CLAMP(runs_on ? pace.growth * cursor->ahead : 0, pace.first, pace.longest);
    /* A read past what was hinted would wait for bytes that may never be needed. */
    int64_t expected = cursor->expected_end - cursor->at;
    int64_t ahead = expected >= size ? MIN(expected, pace.longest) : cursor->ahead;
    return MIN(MAX(ahead, size), cursor_left(cursor));
}

static bool read_here(Cursor *cursor, void *out, int64_t size, Error *error) {
    if (cursor->bytes->is_remote && !cursor->is_frugal)
        hops_note(&cursor->hops, cursor->bytes, cursor->at, size);
    cursor->bytes_read += size;
    return bytes_read(cursor->bytes, cursor->at, out, (size_t)size, error);
}

bool cursor_hold(Cursor *cursor, int64_t size, Error *error) {
    int64_t wanted = plan_read(cursor, size);
    if (wanted > cursor->capacity) {
        free(cursor->buffer);
        cursor->buffer = mem_resize(NULL, wanted, 1);
        cursor->capacity = wanted;
    }
    cursor->buffer_at = cursor->at;
    cursor->buffered = 0;
    if (!read_here(cursor, cursor->buffer, wanted, error))
        return false;
    cursor->buffered = wanted;
    return true;
}

bool cursor_read_unbuffered(Cursor *cursor, void *out, size_t size, Error *error) {
    cursor->ran_out = !bytes_holds(cursor->bytes, cursor->at, (int64_t)size);
    if (!size || cursor->ran_out)
        return bytes_read(cursor->bytes, cursor->at, out, size, error);
    if (size > CURSOR_HOLDS) {
        if (!read_here(cursor, out, (int64_t)size, error))
            return false;
    } else {
        if (!cursor_hold(cursor, (int64_t)size, error))
            return false;
        memcpy(out, cursor->buffer, size);
    }
    cursor->at += (int64_t)size;
    return true;
}

void cursor_expect(Cursor *cursor, int64_t size) {
    size = MIN(size, cursor_left(cursor));
    if (size <= 0 || cursor->at + size <= cursor->expected_end)
        return;
    /* With some to spare, so that a guess that keeps growing a little makes few hints. */
    int64_t start = MAX(cursor->at, cursor->expected_end);
    cursor->expected_end = cursor->at + MIN(capped_add(size, size / 8), cursor_left(cursor));
    bytes_expect(cursor->bytes, start, cursor->expected_end - start);
}

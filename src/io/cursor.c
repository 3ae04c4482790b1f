#include "io/cursor.h"

enum { SMALL_READ = 512 };

bool cursor_read_unbuffered(Cursor *cursor, void *out, size_t size, Error *error) {
    Bytes *bytes = cursor->bytes;
    if (size > sizeof cursor->buffer / 2 || !bytes_holds(bytes, cursor->at, (int64_t)size)) {
        if (!bytes_read(bytes, cursor->at, out, size, error))
            return false;
    } else {
        /* Read further ahead while the reader runs on, and little after it skips weights. */
        int64_t gap = cursor->at - (cursor->buffer_at + cursor->buffered);
        bool runs_on = gap > -SMALL_READ && gap < SMALL_READ;
        cursor->ahead =
            CLAMP(runs_on ? 2 * cursor->ahead : 0, MAX(size, SMALL_READ), sizeof cursor->buffer);
        int64_t wanted = MIN((int64_t)cursor->ahead, cursor_left(cursor));
        cursor->buffered = 0;
        if (!bytes_read(bytes, cursor->at, cursor->buffer, wanted, error))
            return false;
        cursor->buffer_at = cursor->at;
        cursor->buffered = wanted;
        memcpy(out, cursor->buffer, size);
    }
    cursor->at += (int64_t)size;
    return true;
}

#include "tensor/dead_rows.h"

/* Nearly every row shows a value at once, so this starts with one block and reads on from there. */
static bool is_zero(const Chunk *chunk, int64_t start, int64_t end) {
    double values[TILE];
    int block = chunk->dtype->block_elements, count = block;
    for (int64_t at = start - start % block; at < end; at += count, count = MIN(4 * count, TILE)) {
        int taken = (int)MIN(count, end - at);
        chunk_reals(chunk, at, taken, values);
        for (int i = (int)MAX(start - at, 0); i < taken; i++)
            if (values[i] != 0)
                return false;
    }
    return true;
}

static void add_dead(DeadRows *rows, int64_t first, int64_t count) {
    if (!rows->count)
        rows->first = first;
    rows->count += count;
}

void dead_rows_add_chunk(DeadRows *rows, const Chunk *chunk, int64_t length) {
    DeadRows more = {.start = chunk->first, .end = chunk->first + chunk->count};
    for (int64_t row = more.start / length; row * length < more.end; row++) {
        int64_t start = MAX(row * length, more.start), end = MIN((row + 1) * length, more.end);
        more.tail_zero = is_zero(chunk, start - chunk->first, end - chunk->first);
        if (start == more.start)
            more.head_zero = more.tail_zero;
        if (more.tail_zero && end - start == length)
            add_dead(&more, row, 1);
    }
    dead_rows_merge(rows, &more, length);
}

void dead_rows_merge(DeadRows *into, const DeadRows *more, int64_t length) {
    if (into->start == into->end) {
        *into = *more;
        return;
    }
    int64_t row = into->end / length;
    bool split = into->end % length, zero = into->tail_zero && more->head_zero;
    bool starts_inside = row * length >= into->start, ends_inside = (row + 1) * length <= more->end;
    if (split && zero && starts_inside && ends_inside)
        add_dead(into, row, 1);
    if (split && !starts_inside)
        into->head_zero = zero;
    into->tail_zero = split && !ends_inside ? zero : more->tail_zero;
    add_dead(into, more->first, more->count);
    into->end = more->end;
}

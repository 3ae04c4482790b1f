#include "io/batch.h"

enum {
    CHEAP_GAP = 32 << 10,   /* from a warm disk, it takes about as long as one more read */
    LONGEST_READ = 1 << 20, /* of several ranges at once */
    MOST_HELD = 8 << 20,    /* a read that needs more is long enough as it is */
};

typedef struct Held {
    const Bytes *bytes;
    int64_t offset, size;
    const char *data;
} Held;

static _Thread_local Batch *current;

static int64_t end_of(const ByteRange *range) {
    return range->offset + range->size;
}

/* Leaves the local ranges, in order and without overlaps. Returns their size. */
static int64_t keep_local(Needs *needs) {
    needs_sort(needs);
    Needs local = {0};
    for (int i = 0; i < needs->count; i++) {
        const ByteRange *range = &needs->items[i];
        if (!range->bytes->is_remote && !range->is_unsure)
            needs_add(&local, range->bytes, range->offset, range->size);
    }
    vec_free(needs);
    *needs = local;
    int64_t size = 0;
    for (int i = 0; i < needs->count; i++)
        size = capped_add(size, needs->items[i].size);
    return size;
}

/* The ranges from `first` that one read takes. Returns the one after them. */
static int find_span(const Needs *needs, int first, ByteRange *span) {
    *span = needs->items[first];
    int end = first + 1;
    for (; end < needs->count; end++) {
        const ByteRange *next = &needs->items[end];
        if (next->bytes != span->bytes || next->offset - end_of(span) > CHEAP_GAP ||
            end_of(next) - span->offset > LONGEST_READ)
            break;
        span->size = end_of(next) - span->offset;
    }
    return end;
}

/* A disk can seek to several spans at once. */
static void expect_spans(const Needs *needs) {
    ByteRange span;
    for (int next = find_span(needs, 0, &span); next < needs->count;) {
        next = find_span(needs, next, &span);
        bytes_expect(span.bytes, span.offset, span.size);
    }
}

/* Only the ranges are kept, and not what lies between them. A long one that has no neighbour is
 * left to its reader. */
static bool hold_spans(Batch *batch, Error *error) {
    const Needs *needs = &batch->needs;
    char *scratch = mem_resize(NULL, LONGEST_READ, 1);
    char *next = batch->memory;
    bool ok = true;
    for (int first = 0, end; ok && first < needs->count; first = end) {
        ByteRange span;
        end = find_span(needs, first, &span);
        bool is_alone = end == first + 1;
        if (is_alone && span.size > CHEAP_GAP)
            continue;
        ok = bytes_read_unconfirmed(span.bytes, span.offset, scratch, span.size, error);
        for (int i = first; ok && i < end; i++) {
            const ByteRange *range = &needs->items[i];
            memcpy(next, scratch + (range->offset - span.offset), range->size);
            vec_push(&batch->held, {range->bytes, range->offset, range->size, next});
            next += range->size;
        }
    }
    free(scratch);
    return ok;
}

bool batch_begin(Batch *batch, Error *error) {
    Needs *needs = &batch->needs;
    batch->outer = current;
    if (needs_remote_size(needs))
        needs_expect(needs);
    if (needs->count < 2)
        return true;
    int64_t size = keep_local(needs);
    if (!size || size > MOST_HELD)
        return true;
    expect_spans(needs);
    batch->memory = mem_resize(NULL, size, 1);
    bool ok = hold_spans(batch, error);
    current = batch;
    return ok;
}

void batch_end(Batch *batch) {
    current = batch->outer;
    vec_free(&batch->needs);
    vec_free(&batch->held);
    free(batch->memory);
}

/* The last range that starts at or before this place, or NULL. */
static const Held *find_held(const Batch *batch, const Bytes *bytes, int64_t offset) {
    int low = 0;
    int high = batch->held.count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        const Held *held = &batch->held.items[middle];
        if (held->bytes == bytes ? held->offset <= offset
                                 : (uintptr_t)held->bytes < (uintptr_t)bytes)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &batch->held.items[low - 1] : NULL;
}

bool batch_read(const Bytes *bytes, int64_t offset, void *out, size_t size) {
    const Held *held = current ? find_held(current, bytes, offset) : NULL;
    if (!held || held->bytes != bytes || offset + (int64_t)size > held->offset + held->size)
        return false;
    memcpy(out, held->data + (offset - held->offset), size);
    return true;
}

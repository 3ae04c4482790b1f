#include "io/needs.h"

static bool touches(const ByteRange *range, const Bytes *bytes, int64_t offset, int64_t size) {
    return range->bytes == bytes && !range->is_unsure && offset <= range->offset + range->size &&
           range->offset <= offset + size;
}

void needs_add(Needs *needs, Bytes *bytes, int64_t offset, int64_t size) {
    if (!size || !bytes_holds(bytes, offset, size))
        return;
    if (!needs->count || !touches(vec_last(needs), bytes, offset, size)) {
        vec_push(needs, ((ByteRange){bytes, offset, size, false}));
        return;
    }
    ByteRange *last = vec_last(needs);
    int64_t end = MAX(last->offset + last->size, offset + size);
    last->offset = MIN(last->offset, offset);
    last->size = end - last->offset;
}

static int by_place(const void *a, const void *b) {
    const ByteRange *left = a;
    const ByteRange *right = b;
    if (left->bytes != right->bytes)
        return COMPARE((uintptr_t)left->bytes, (uintptr_t)right->bytes);
    return COMPARE(left->offset, right->offset);
}

void needs_sort(Needs *needs) {
    qsort(needs->items, needs->count, sizeof(ByteRange), by_place);
}

void needs_expect(const Needs *needs) {
    for (int i = 0; i < needs->count; i++)
        if (!needs->items[i].is_unsure)
            bytes_expect(needs->items[i].bytes, needs->items[i].offset, needs->items[i].size);
}

int64_t needs_remote_size(const Needs *needs) {
    int64_t size = 0;
    for (int i = 0; i < needs->count; i++)
        if (needs->items[i].bytes->is_remote)
            size = capped_add(size, needs->items[i].size);
    return size;
}

#include "io/remote/estimate.h"

#include "base/limits.h"
#include "io/remote/remote.h"

enum { CACHED = LIMIT_REMOTE_MEMORY / 2 }; /* the rest is for what is fetched ahead */

static int by_place(const void *a, const void *b) {
    const ByteRange *left = a;
    const ByteRange *right = b;
    if (left->bytes != right->bytes)
        return COMPARE((uintptr_t)left->bytes, (uintptr_t)right->bytes);
    return COMPARE(left->offset, right->offset);
}

int64_t estimate_download(Needs *needs) {
    if (!needs_remote_size(needs))
        return 0;
    qsort(needs->items, needs->count, sizeof(ByteRange), by_place);
    Needs merged = {0};
    for (int i = 0; i < needs->count; i++) {
        const ByteRange *range = &needs->items[i];
        const ByteRange *last = merged.count ? vec_last(&merged) : NULL;
        int64_t gap = 0;
        if (last && last->bytes == range->bytes)
            gap = range->offset - (last->offset + last->size);
        if (gap < 0 || gap > REMOTE_MERGED_GAP)
            gap = 0;
        needs_add(&merged, range->bytes, range->offset - gap, range->size + gap);
    }
    int64_t size = needs_remote_size(&merged);
    vec_free(&merged);
    return size;
}

int64_t estimate_two_passes(int64_t bytes) {
    return bytes <= CACHED ? bytes : capped_mul(bytes, 2);
}

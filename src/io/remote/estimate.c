#include "io/remote/estimate.h"

#include "base/limits.h"
#include "io/remote/remote.h"

enum { CACHED = LIMIT_REMOTE_MEMORY / 2 }; /* the rest is for what is fetched ahead */

static int64_t size_with_gaps(Needs *needs) {
    if (!needs_remote_size(needs))
        return 0;
    needs_sort(needs);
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

static void add_inflation(Estimate *estimate, const ByteRange *range) {
    const Compressed *compressed = range->bytes->within;
    int64_t end = capped_add(range->bytes->within_at, range->offset + range->size);
    if (!estimate->inflations.count || vec_last(&estimate->inflations)->compressed != compressed)
        vec_push(&estimate->inflations, {compressed, 0});
    Inflation *last = vec_last(&estimate->inflations);
    last->end = CLAMP(end, last->end, compressed->size);
}

void estimate_add(Estimate *estimate, Needs *needs) {
    int kept = 0;
    for (int i = 0; i < needs->count; i++) {
        const ByteRange *range = &needs->items[i];
        if (range->bytes->is_remote && range->bytes->within)
            add_inflation(estimate, range);
        else
            needs->items[kept++] = *range;
    }
    needs->count = kept;
    estimate->size = capped_add(estimate->size, size_with_gaps(needs));
    vec_free(needs);
}

static int furthest_first(const void *a, const void *b) {
    const Inflation *left = a;
    const Inflation *right = b;
    if (left->compressed != right->compressed)
        return COMPARE((uintptr_t)left->compressed, (uintptr_t)right->compressed);
    return COMPARE(right->end, left->end);
}

static int64_t size_of_input(const Inflation *inflation) {
    const Compressed *compressed = inflation->compressed;
    int64_t left = inflation->end - compressed->inflated;
    if (left <= 0)
        return 0;
    double share = (double)left / (double)compressed->size;
    return (int64_t)(share * (double)CLAMP(compressed->stored_size, 0, INT64_MAX / 2));
}

int64_t estimate_finish(Estimate *estimate) {
    Inflation *all = estimate->inflations.items;
    if (all)
        qsort(all, estimate->inflations.count, sizeof *all, furthest_first);
    int64_t size = estimate->size;
    if (estimate->twice && !estimate_fits_cache(size))
        size = capped_mul(size, 2);
    for (int i = 0; all && i < estimate->inflations.count; i++)
        if (!i || all[i].compressed != all[i - 1].compressed)
            size = capped_add(size, size_of_input(&all[i]));
    vec_free(&estimate->inflations);
    return size;
}

bool estimate_fits_cache(int64_t bytes) {
    return bytes <= CACHED;
}

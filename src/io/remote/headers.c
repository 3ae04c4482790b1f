/* A file is a seal and a body. The seal is a hash of the body, which is the key with a NUL after
 * it, and then for each range its offset, its size and its bytes. Numbers take 8 bytes. */
#include "io/remote/headers.h"

#include "base/hash.h"
#include "base/limits.h"
#include "io/disk_cache.h"

enum { NUMBER = sizeof(int64_t), RANGE_START = 2 * NUMBER, VERSION_OF_LAYOUT = 1 };

typedef VEC(HeaderRange) Ranges;

uint64_t headers_seal(const char *body, size_t length) {
    return hash_bytes(VERSION_OF_LAYOUT, body, length);
}

static bool read_ranges(const char *content, int64_t at, int64_t size, Ranges *ranges) {
    int64_t end = NONE;
    while (size - at >= RANGE_START) {
        HeaderRange range = {(int64_t)load_le(content + at, NUMBER),
                             (int64_t)load_le(content + at + NUMBER, NUMBER), at + RANGE_START};
        if (range.offset <= end || range.size <= 0 || range.size > size - range.at ||
            !checked_add(range.offset, range.size, &end))
            return false;
        vec_push(ranges, range);
        at = range.at + range.size;
    }
    return at == size;
}

const KeptHeaders *headers_load(Arena *arena, Bytes *bytes, const Text *key) {
    int64_t start = NUMBER + (int64_t)key->length + 1;
    if (bytes->size < start || bytes->size > LIMIT_KEPT_HEADERS)
        return NULL;
    char *content = bytes_load(bytes, 0, bytes->size, &(Error){0});
    Ranges ranges = {0};
    KeptHeaders *kept = NULL;
    if (content && memcmp(content + NUMBER, text_string(key), key->length + 1) == 0 &&
        load_le(content, NUMBER) == headers_seal(content + NUMBER, bytes->size - NUMBER) &&
        read_ranges(content, start, bytes->size, &ranges)) {
        kept = arena_new(arena, KeptHeaders);
        *kept = (KeptHeaders){bytes, arena_copy_vec(arena, &ranges), ranges.count};
    }
    vec_free(&ranges);
    free(content);
    return kept;
}

static int against_range(const void *offset, const void *item) {
    const HeaderRange *range = item;
    int64_t inside = *(const int64_t *)offset - range->offset;
    return inside < 0 ? -1 : inside >= range->size;
}

static const HeaderRange *find_range(const KeptHeaders *kept, int64_t offset, int64_t size) {
    if (!kept)
        return NULL;
    const HeaderRange *range =
        bsearch(&offset, kept->ranges, kept->count, sizeof *range, against_range);
    return range && size <= range->size - (offset - range->offset) ? range : NULL;
}

bool headers_hold(const KeptHeaders *kept, int64_t offset, int64_t size) {
    return find_range(kept, offset, size);
}

bool headers_read(const KeptHeaders *kept, int64_t offset, int64_t size, void *out) {
    const HeaderRange *range = find_range(kept, offset, size);
    Error ignored;
    return range &&
           bytes_read(kept->bytes, range->at + (offset - range->offset), out, size, &ignored);
}

static bool reaches(const HeaderRange *range, int64_t offset) {
    return offset >= range->offset && offset <= range->offset + range->size;
}

/* Most reads go on from the one before, or go over it again. */
int64_t headers_note(HeaderLog *log, int64_t offset, int64_t size, const void *data) {
    int64_t taken = 0;
    if (!log->ranges.count || !reaches(vec_last(&log->ranges), offset)) {
        vec_push(&log->ranges, {offset, 0, (int64_t)log->data.length});
        taken = sizeof(HeaderRange);
    }
    HeaderRange *last = vec_last(&log->ranges);
    int64_t known = MIN(last->offset + last->size - offset, size);
    text_append(&log->data, (const char *)data + known, size - known);
    last->size += size - known;
    return taken + size - known;
}

static void note_kept(HeaderLog *log, const KeptHeaders *kept) {
    char *content = bytes_load(kept->bytes, 0, kept->bytes->size, &(Error){0});
    for (int i = 0; content && i < kept->count; i++)
        headers_note(log, kept->ranges[i].offset, kept->ranges[i].size,
                     content + kept->ranges[i].at);
    free(content);
}

static int by_offset(const void *a, const void *b) {
    return COMPARE(((const HeaderRange *)a)->offset, ((const HeaderRange *)b)->offset);
}

/* Noting the ranges again in order joins all that touch. */
static void join_ranges(HeaderLog *log) {
    qsort(log->ranges.items, log->ranges.count, sizeof(HeaderRange), by_offset);
    HeaderLog joined = {0};
    for (int i = 0; i < log->ranges.count; i++) {
        const HeaderRange *range = &log->ranges.items[i];
        headers_note(&joined, range->offset, range->size, log->data.data + range->at);
    }
    headers_free(log);
    *log = joined;
}

void headers_save(HeaderLog *log, const KeptHeaders *kept, const char *path, const Text *key) {
    if (kept)
        note_kept(log, kept);
    if (log->ranges.count > 1)
        join_ranges(log);
    Text body = {0};
    text_append(&body, text_string(key), key->length + 1);
    for (int i = 0; i < log->ranges.count; i++) {
        const HeaderRange *range = &log->ranges.items[i];
        text_append(&body, (const char *)&range->offset, NUMBER);
        text_append(&body, (const char *)&range->size, NUMBER);
        text_append(&body, log->data.data + range->at, range->size);
    }
    uint64_t seal = headers_seal(body.data, body.length);
    disk_cache_write(path, &(Text){(char *)&seal, NUMBER, 0}, &body);
    text_free(&body);
}

void headers_free(HeaderLog *log) {
    vec_free(&log->ranges);
    text_free(&log->data);
}

/* Strings of a pickle as byte sources, so that an array inside one is read in place. */
#include "formats/pickle/pickle.h"

enum { STRETCH = 16 << 10 };

/* Bytes that are stored as UTF-8, where each takes one byte or two. */
typedef struct {
    Bytes bytes;
    Bytes *wide;
    const int64_t *starts; /* in `wide`, of every STRETCH bytes */
} Narrowed;

/* Decodes up to STRETCH bytes from `*at`, which moves past them. NONE on failure. */
static int narrow(Bytes *wide, int64_t *at, uint8_t *out, Error *error) {
    uint8_t in[2 * STRETCH];
    int size = (int)MIN(wide->size - *at, (int64_t)sizeof in);
    int used = 0;
    int count = 0;
    if (!bytes_read(wide, *at, in, size, error))
        return NONE;
    while (used < size && count < STRETCH) {
        uint8_t byte = in[used++];
        if (byte >= 0x80 && ((byte | 1) != 0xc3 || used == size)) {
            error_set_as(error, ERROR_DAMAGED, "%s: bytes in its pickle are not Latin-1",
                         wide->name);
            return NONE;
        }
        out[count++] = byte < 0x80 ? byte : (uint8_t)(byte << 6 | (in[used++] & 0x3f));
    }
    *at += used;
    return count;
}

static bool read_narrowed(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error) {
    const Narrowed *narrowed = (const Narrowed *)bytes;
    uint8_t stretch[STRETCH];
    int64_t at = narrowed->starts[offset / STRETCH];
    size_t skipped = offset % STRETCH;
    for (size_t done = 0; done < size;) {
        if (narrow(narrowed->wide, &at, stretch, error) == NONE)
            return false;
        size_t part = MIN(size - done, STRETCH - skipped);
        memcpy((char *)out + done, stretch + skipped, part);
        done += part;
        skipped = 0;
    }
    return true;
}

static void expect_narrowed(Bytes *bytes, int64_t offset, int64_t size) {
    const Narrowed *narrowed = (const Narrowed *)bytes;
    int64_t start = narrowed->starts[offset / STRETCH];
    int64_t end = narrowed->starts[(offset + size - 1) / STRETCH] + 2 * (int64_t)STRETCH;
    bytes_expect(narrowed->wide, start, MIN(end, narrowed->wide->size) - start);
}

static Bytes *open_narrowed(Arena *arena, Bytes *wide, Error *error) {
    int64_t *starts = arena_array(arena, int64_t, wide->size / STRETCH + 1);
    int64_t size = 0;
    uint8_t stretch[STRETCH];
    for (int64_t at = 0; at < wide->size;) {
        starts[size / STRETCH] = at;
        int count = narrow(wide, &at, stretch, error);
        if (count == NONE)
            return NULL;
        size += count;
    }
    Narrowed *narrowed = arena_new(arena, Narrowed);
    Bytes bytes = {.name = wide->name,
                   .size = size,
                   .read = read_narrowed,
                   .expect = expect_narrowed,
                   .is_remote = wide->is_remote};
    *narrowed = (Narrowed){bytes, wide, starts};
    return &narrowed->bytes;
}

Bytes *pickle_payload(const Pickle *pickle, const Pickled *value, Arena *arena, Error *error) {
    if (!pickle_is(value, PICKLE_BYTES) && !pickle_is(value, PICKLE_TEXT))
        return fail_null(error, "its data is not a string of bytes");
    Bytes *stored =
        value->offset != NONE
            ? bytes_part(arena, pickle->source, value->offset, value->length)
            : bytes_in_memory(arena, pickle->source->name,
                              arena_copy(arena, value->text, value->length, 1), value->length);
    return value->widened ? open_narrowed(arena, stored, error) : stored;
}

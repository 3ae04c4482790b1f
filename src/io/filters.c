#include "io/filters.h"

#include "io/inflate.h"

#include <pthread.h>

enum {
    CHECKSUM_BYTES = 4,
    SLACK_BYTES = 4096, /* that a filter may add to a chunk, besides a share of its size */
    LZF_LITERALS = 32,  /* control bytes below this start a run of literals */
    LZF_LONG = 7,
    LZF_MOST_INFLATION = 88,
};

#ifdef IGNORE_CHECKSUMS /* for the fuzzer, which cannot make them */
static const bool ignores_checksums = true;
#else
static const bool ignores_checksums = false;
#endif

/* A chunk between two filters. */
typedef struct {
    uint8_t *data;
    int64_t size;
} Stage;

static uint32_t crc_tables[8][256];

static void make_crc_tables(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
        crc_tables[0][byte] = crc;
    }
    for (int table = 1; table < 8; table++)
        for (int byte = 0; byte < 256; byte++) {
            uint32_t crc = crc_tables[table - 1][byte];
            crc_tables[table][byte] = crc >> 8 ^ crc_tables[0][crc & 0xff];
        }
}

uint32_t crc32c(const void *data, size_t size) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_crc_tables);
    const uint8_t *bytes = data;
    uint32_t crc = UINT32_MAX;
    size_t at = 0;
    for (; at + 8 <= size; at += 8) {
        uint64_t word = load_le(bytes + at, 8) ^ crc;
        crc = 0;
        for (int i = 0; i < 8; i++)
            crc ^= crc_tables[7 - i][word >> 8 * i & 0xff];
    }
    for (; at < size; at++)
        crc = crc >> 8 ^ crc_tables[0][(crc ^ bytes[at]) & 0xff];
    return ~crc;
}

bool crc32c_ends(const void *data, size_t size) {
    if (size < CHECKSUM_BYTES)
        return false;
    size -= CHECKSUM_BYTES;
    return ignores_checksums ||
           crc32c(data, size) == load_le((const char *)data + size, CHECKSUM_BYTES);
}

/* HDF5's: of big-endian words. Its sums are modulo 65,535, and it writes a zero in either way. */
static bool fletcher32_ends(const uint8_t *data, int64_t size) {
    enum { MODULUS = 0xffff, BYTES_BEFORE_OVERFLOW = 1 << 20 };
    if (size < CHECKSUM_BYTES)
        return false;
    size -= CHECKSUM_BYTES;
    uint64_t low = 0;
    uint64_t high = 0;
    for (int64_t at = 0; at < size; at += 2) {
        low += data[at] << 8 | (at + 1 < size ? data[at + 1] : 0);
        high += low;
        if (at % BYTES_BEFORE_OVERFLOW == 0) {
            low %= MODULUS;
            high %= MODULUS;
        }
    }
    return ignores_checksums || (low % MODULUS == load_le(data + size, 2) % MODULUS &&
                                 high % MODULUS == load_le(data + size + 2, 2) % MODULUS);
}

static bool drop_checksum(Stage *stage, bool is_right, Error *error) {
    if (!is_right)
        return fail_damaged(error, "its checksum is wrong");
    stage->size -= CHECKSUM_BYTES;
    return true;
}

static void replace(Stage *stage, void *data, int64_t size) {
    free(stage->data);
    *stage = (Stage){data, size};
}

/* Bytes after the last whole element were left where they are. */
static void unshuffle(Stage *stage, int element_size) {
    if (element_size < 2 || stage->size < element_size)
        return;
    int64_t count = stage->size / element_size;
    int64_t shuffled = count * element_size;
    uint8_t *restrict out = mem_resize(NULL, stage->size, 1);
    const uint8_t *restrict in = stage->data;
    for (int byte = 0; byte < element_size; byte++)
        for (int64_t i = 0; i < count; i++)
            out[i * element_size + byte] = in[byte * count + i];
    memcpy(out + shuffled, in + shuffled, stage->size - shuffled);
    replace(stage, out, stage->size);
}

/* Returns the size of the output, or NONE. */
static int64_t expand_lzf(const uint8_t *in, int64_t size, uint8_t *out, int64_t most) {
    int64_t made = 0;
    for (int64_t at = 0; at < size;) {
        int control = in[at++];
        if (control < LZF_LITERALS) {
            int count = control + 1;
            if (count > size - at || count > most - made)
                return NONE;
            memcpy(out + made, in + at, count);
            made += count;
            at += count;
            continue;
        }
        int count = control >> 5;
        if (count == LZF_LONG && at < size)
            count += in[at++];
        count += 2;
        if (at == size)
            return NONE;
        int distance = ((control & 0x1f) << 8 | in[at++]) + 1;
        if (distance > made || count > most - made)
            return NONE;
        for (; count; count--, made++)
            out[made] = out[made - distance];
    }
    return made;
}

static bool undo_lzf(Stage *stage, int64_t most, Error *error) {
    most = MIN(most, stage->size * LZF_MOST_INFLATION + 1);
    uint8_t *out = mem_resize(NULL, most, 1);
    replace(stage, out, expand_lzf(stage->data, stage->size, out, most));
    return stage->size != NONE || fail_damaged(error, "damaged LZF data");
}

static bool undo_codec(Stage *stage, Codec codec, int64_t most, Error *error) {
    int64_t size = 0;
    char *out = inflate_all(codec, stage->data, stage->size, most, &size, error);
    replace(stage, out, size);
    return out;
}

static bool undo(const Pipeline *pipeline, int index, Stage *stage, int64_t most, Error *error) {
    switch (pipeline->filters[index]) {
    case FILTER_ZSTD:
        return undo_codec(stage, CODEC_ZSTD, most, error);
    case FILTER_DEFLATE:
        return undo_codec(stage, CODEC_DEFLATE, most, error);
    case FILTER_LZF:
        return undo_lzf(stage, most, error);
    case FILTER_SHUFFLE:
        unshuffle(stage, pipeline->shuffled_size);
        return true;
    case FILTER_FLETCHER32:
        return drop_checksum(stage, fletcher32_ends(stage->data, stage->size), error);
    default:
        return drop_checksum(stage, crc32c_ends(stage->data, stage->size), error);
    }
}

char *pipeline_undo(const Pipeline *pipeline, Bytes *bytes, int64_t offset, int64_t size,
                    int64_t plain_size, Error *error) {
    int64_t most = plain_size + plain_size / 4 + SLACK_BYTES;
    if (size > most) {
        error_set_as(error, ERROR_DAMAGED, "it is stored in far more bytes than its values take");
        return NULL;
    }
    Stage stage = {(uint8_t *)bytes_load(bytes, offset, size, error), size};
    bool ok = stage.data;
    for (int i = pipeline->count - 1; ok && i >= 0; i--)
        ok = undo(pipeline, i, &stage, most, error);
    if (ok && stage.size != plain_size)
        ok = fail_damaged(error, "it inflates to %s bytes than it should",
                          stage.size < plain_size ? "fewer" : "more");
    if (!ok)
        replace(&stage, NULL, 0);
    return (char *)stage.data;
}

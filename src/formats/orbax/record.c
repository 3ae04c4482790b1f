#include "formats/orbax/record.h"

#include "base/limits.h"
#include "base/number.h"
#include "io/filters.h"
#include "io/inflate.h"

enum { MAGIC_BYTES = 4, LENGTH_BYTES = 8, CHECKSUM_BYTES = 4, SHORTEST_RECORD = 18 };
enum { UNCOMPRESSED, ZSTD };

int64_t fields_long_number(Fields *fields) {
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && fields->at < fields->end; shift += 7) {
        uint8_t byte = *fields->at++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return (int64_t)MIN(number, (uint64_t)INT64_MAX);
    }
    *fields = (Fields){fields->end, fields->end, true};
    return 0;
}

int fields_count(Fields *fields) {
    int64_t count = fields_number(fields);
    if (count <= fields->end - fields->at)
        return (int)count;
    *fields = (Fields){fields->end, fields->end, true};
    return 0;
}

Fields fields_bytes(Fields *fields, int64_t size) {
    if (size > fields->end - fields->at) {
        *fields = (Fields){fields->end, fields->end, true};
        return *fields;
    }
    fields->at += size;
    return (Fields){fields->at - size, fields->at, false};
}

Fields fields_column(Fields *fields, int count) {
    const uint8_t *start = fields->at;
    for (int i = 0; i < count && !fields->is_overrun; i++)
        fields_number(fields);
    return (Fields){start, fields->at, false};
}

int64_t fields_sum(Fields column) {
    int64_t sum = 0;
    while (column.at < column.end)
        sum = capped_add(sum, fields_number(&column));
    return sum;
}

static char *unwrap(const uint8_t *record, int64_t size, const char *magic, int64_t *body_size,
                    Error *error) {
    if (size < SHORTEST_RECORD || memcmp(record, magic, MAGIC_BYTES) != 0) {
        error_set_as(error, ERROR_DAMAGED, "the index of its arrays is not where it should be");
        return NULL;
    }
    if (!crc32c_ends(record, size)) {
        bool is_cut = load_le(record + MAGIC_BYTES, LENGTH_BYTES) > (uint64_t)size;
        error_set_as(error, ERROR_DAMAGED, "the index of its arrays %s",
                     is_cut ? "is cut short" : "has a wrong checksum");
        return NULL;
    }
    Fields fields = {record + MAGIC_BYTES + LENGTH_BYTES, record + size - CHECKSUM_BYTES, false};
    int64_t version = fields_number(&fields);
    int64_t compression = fields_number(&fields);
    if (version || compression > ZSTD)
        return fail_null(error, "a later version of OCDBT, which is not read");
    *body_size = fields.end - fields.at;
    if (compression == UNCOMPRESSED)
        return memcpy(mem_zeroed(*body_size + 1, 1), fields.at, *body_size);
    return inflate_all(CODEC_ZSTD, fields.at, *body_size, LIMIT_OCDBT_NODE_BYTES, body_size, error);
}

char *record_read(Bytes *file, int64_t offset, int64_t size, const char *magic, int64_t *body_size,
                  Error *error) {
    if (!bytes_holds(file, offset, size)) {
        error_set_as(error, ERROR_DAMAGED, "%s: cut short at %s of %s bytes", file->name,
                     number_grouped(file->size).text,
                     number_grouped(capped_add(offset, size)).text);
        return NULL;
    }
    if (size > LIMIT_OCDBT_NODE_BYTES)
        return fail_null(error, "%s: a node of the index is over the limit of %s bytes", file->name,
                         number_grouped(LIMIT_OCDBT_NODE_BYTES).text);
    char *record = bytes_load(file, offset, size, error);
    char *body = record ? unwrap((const uint8_t *)record, size, magic, body_size, error) : NULL;
    if (!body)
        error_prefix(error, "%s", file->name);
    free(record);
    return body;
}

/* What a writer did to a chunk of bytes before it stored them, and how that is undone. */
#pragma once

#include "io/bytes.h"

typedef enum {
    FILTER_ZSTD,
    FILTER_DEFLATE, /* with the header of zlib or of gzip */
    FILTER_LZF,
    FILTER_SHUFFLE,    /* the first bytes of all elements, then their second bytes, and so on */
    FILTER_FLETCHER32, /* these two append a checksum of 4 bytes */
    FILTER_CRC32C,
} Filter;

enum { MOST_FILTERS = 8 };

typedef struct {
    Filter filters[MOST_FILTERS]; /* in the order that the writer applied them */
    int count;
    int shuffled_size; /* of an element, for FILTER_SHUFFLE */
} Pipeline;

/* Undoes the filters on a range of `bytes`, which must give exactly `plain_size` bytes. Returns
 * those, for the caller to free. Errors do not name the file. */
char *pipeline_undo(const Pipeline *pipeline, Bytes *bytes, int64_t offset, int64_t size,
                    int64_t plain_size, Error *error);

uint32_t crc32c(const void *data, size_t size);

/* Whether the last 4 of `size` bytes are the little-endian CRC-32C of those before them. A build
 * for fuzzing takes any checksum. */
bool crc32c_ends(const void *data, size_t size);

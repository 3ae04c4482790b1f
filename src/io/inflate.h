/* Compressed streams. zstd and zlib are loaded when they are first needed, so a model that uses
 * neither does not wait for them. Any thread may call these. Errors do not name the file. */
#pragma once

#include "io/bytes.h"

typedef enum {
    CODEC_ZSTD,
    CODEC_DEFLATE, /* with the header of zlib or of gzip */
} Codec;

/* All that `in` inflates to, followed by a NUL, for the caller to free. Fails past `most` bytes. */
char *inflate_all(Codec codec, const void *in, int64_t in_size, int64_t most, int64_t *size,
                  Error *error);

/* Inflates a range of `bytes` from its start. For one thread at a time. */
typedef struct Inflater Inflater;

Inflater *inflater_new(Codec codec, Bytes *bytes, int64_t offset, int64_t size, Error *error);
void inflater_free(Inflater *inflater);

/* The next `size` bytes, all of them. After a failure it can only be freed. */
bool inflater_read(Inflater *inflater, void *out, size_t size, Error *error);

/* Fails unless the stream ends here, with the right checksum if it has one. */
bool inflater_finish(Inflater *inflater, Error *error);

/* The bytes of memory that it holds. */
int64_t inflater_memory(const Inflater *inflater);

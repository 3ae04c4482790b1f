/* What zip.c and zip_compressed.c share. */
#pragma once

#include "io/cursor.h"
#include "io/libzip.h"
#include "io/zip.h"

#include <stdatomic.h>
#include <uv.h>

enum {
    /* Of a member's local header. Its size varies, since writers pad it to align what follows. */
    LENGTHS_AT = 26,
    SHORTEST_HEADER = 30,
    LONG_HEADER = 2048,

    LIBZIP_BLOCK_BYTES = 16 << 10, /* of compressed bytes, that the first read may take */
};

typedef struct {
    Bytes bytes;
    Zip *zip;
    int64_t index;
    _Atomic int64_t offset; /* of a stored member's data; NONE until it is first read */

    /* For hints. */
    int64_t header;              /* where its local header is; NONE unless the archive is remote */
    Compressed *compressed;      /* NULL for a stored member */
    _Atomic int64_t hinted_size; /* of a compressed member's stored bytes */
} Member;

struct Zip {
    Arena *arena;
    zip_t *archive;
    int64_t excess;  /* the size of the members that were opened though past their ratio */
    uv_mutex_t turn; /* held while waiting for `lock`, so that its holder cannot retake it first */
    uv_mutex_t lock; /* libzip is for one thread at a time: this guards all below */
    Cursor cursor;
    bool is_blind; /* reads give zeros, and only say where libzip looks */
    int64_t last_read_at, uses;
    zip_error_t source_error;
    Error read_error;
    VEC(struct ZipSpool) spools;
};

void zip_lock(Zip *zip);

/* `stream` is NULL when it could not be opened. */
bool member_fail(const Member *member, zip_file_t *stream, Error *error);

/* Reading past a member's end is what makes libzip compare its checksum. */
bool member_check_end(const Member *member, zip_file_t *stream, Error *error);

zip_file_t *member_open_stream(const Member *member);

bool member_read_start(const Member *member, void *out, size_t size, bool check, Error *error);

/* Hints a local header and a range of the bytes behind it, wherever exactly those start. */
void zip_expect_behind(Zip *zip, int64_t header, int64_t offset, int64_t size);

/* zip_compressed.c */
void zip_free_spools(Zip *zip);

/* All before the range is inflated too, but only once. */
void member_expect_compressed(Bytes *bytes, int64_t offset, int64_t size);

bool member_read_compressed(Bytes *bytes, int64_t offset, void *out, size_t size, Error *error);

/* The ranges of a remote file that were read as its headers, in a file of the disk's cache. */
#pragma once

#include "base/text.h"
#include "io/bytes.h"

typedef struct {
    int64_t offset, size;
    int64_t at; /* where its bytes are */
} HeaderRange;

/* They stay on the disk, and any thread may read them. */
typedef struct {
    Bytes *bytes;
    const HeaderRange *ranges; /* by offset; none touch */
    int count;
} KeptHeaders;

/* The checksum that a file starts with, of all the rest. */
uint64_t headers_seal(const char *body, size_t length);

/* NULL unless `bytes` is whole, and was saved with this key. */
const KeptHeaders *headers_load(Arena *arena, Bytes *bytes, const Text *key);

/* These take NULL for none. A read is false unless it gave all of the range. */
bool headers_hold(const KeptHeaders *kept, int64_t offset, int64_t size);
bool headers_read(const KeptHeaders *kept, int64_t offset, int64_t size, void *out);

/* What is read while a file opens. All zeros is an empty one. */
typedef struct {
    VEC(HeaderRange) ranges;
    Text data;
} HeaderLog;

/* Returns how many bytes of memory that took. */
int64_t headers_note(HeaderLog *log, int64_t offset, int64_t size, const void *data);

/* Writes what is in the log, and what was kept before. */
void headers_save(HeaderLog *log, const KeptHeaders *kept, const char *path, const Text *key);

void headers_free(HeaderLog *log);

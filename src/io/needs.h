/* The ranges of bytes that a read will need, worked out before it is made: to fetch them together,
 * or to say what they would cost. Start as {0}, and end with vec_free. */
#pragma once

#include "io/bytes.h"

typedef struct {
    Bytes *bytes;
    int64_t offset, size;
    bool is_unsure; /* an index that is not read yet says which of it: counted, but not fetched */
} ByteRange;

typedef VEC(ByteRange) Needs;

/* A range that touches the one before it joins that one. One outside `bytes` is left out. */
void needs_add(Needs *needs, Bytes *bytes, int64_t offset, int64_t size);

/* By the address of their bytes, and then by offset. There is at least one. */
void needs_sort(Needs *needs);
/* bytes_expect for each that is sure. It does not wait. */
void needs_expect(const Needs *needs);

/* How many of the bytes are on another machine. */
int64_t needs_remote_size(const Needs *needs);

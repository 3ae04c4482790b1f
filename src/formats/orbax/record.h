/* The records of an OCDBT database, and the columns of numbers that they are made of. */
#pragma once

#include "io/bytes.h"

#define MANIFEST_MAGIC "\x0c\xdb\x3a\x2a"
#define NODE_MAGIC "\x0c\xdb\x20\xde"

/* What is left of a record's body. Past its end all numbers are 0, and `is_overrun` is set. */
typedef struct {
    const uint8_t *at, *end;
    bool is_overrun;
} Fields;

/* Checks the record that fills this range, and returns its inflated body for the caller to free. */
char *record_read(Bytes *file, int64_t offset, int64_t size, const char *magic, int64_t *body_size,
                  Error *error);

/* A varint. One that does not fit becomes INT64_MAX. */
int64_t fields_long_number(Fields *fields);

static inline int64_t fields_number(Fields *fields) {
    if (fields->at < fields->end && *fields->at < 0x80)
        return *fields->at++;
    return fields_long_number(fields);
}

/* A number of entries, each of which takes a byte at least. */
int fields_count(Fields *fields);

/* Each of these steps over a part, and returns that part. */
Fields fields_bytes(Fields *fields, int64_t size);
Fields fields_column(Fields *fields, int count);

/* Of all the numbers in a column. */
int64_t fields_sum(Fields column);

/* The items of msgpack, one header at a time. What an item holds is left to its reader, who may
 * step over it without reading it. */
#pragma once

#include "base/text.h"
#include "io/cursor.h"

typedef enum {
    PACK_NIL,
    PACK_BOOL,
    PACK_INT,
    PACK_UINT, /* beyond INT64_MAX; `number` has its bits */
    PACK_FLOAT,
    PACK_DOUBLE,
    PACK_STRING, /* after these three come `number` bytes */
    PACK_BINARY,
    PACK_EXTENSION,
    PACK_LIST, /* of `number` items */
    PACK_MAP,  /* of `number` pairs */
} PackKind;

typedef struct {
    PackKind kind;
    int64_t number;
    double real;
    int type; /* of an extension */
} PackItem;

bool pack_read(Cursor *cursor, PackItem *item, Error *error);

/* The same, but any other kind is damage. `what` is for the message, as in "an array's shape". */
bool pack_expect(Cursor *cursor, PackKind kind, const char *what, PackItem *item, Error *error);

/* Appends the bytes of a string whose header was just read. The caller has bounded their number. */
bool pack_add_string(Cursor *cursor, const PackItem *item, Text *text, Error *error);

/* Reads JSON from front to back without building a tree, for texts that list every tensor of a
 * model. It takes what json_parse takes: whatever is not a plain string, a small whole number or
 * punctuation is handed to that.
 *
 * The first fault stops the scan. Every call then finds nothing, and json_scan_end reports it. */
#pragma once

#include "io/json.h"

typedef struct {
    Bytes *bytes;
    int64_t start, next, end; /* in `bytes`: of the JSON, and of what is not yet in the buffer */
    char *buffer;
    const char *at, *stop; /* in the buffer, which has a NUL at `stop` */
    int64_t line;
    Text raw;
    bool failed;
    Error failure;
} JsonScan;

/* The range must lie inside `bytes`. */
void json_scan_start(JsonScan *scan, Bytes *bytes, int64_t offset, int64_t size);

/* Frees the scan. Fails if it met a fault, or if anything follows what was scanned. */
bool json_scan_end(JsonScan *scan, Error *error);

/* Stops the scan at the next value, which is not what the JSON has to have there. */
void json_scan_refuse(JsonScan *scan);

/* Replaces the text if the next value is a string, and otherwise skips it and returns false. */
bool json_scan_string(JsonScan *scan, Text *text);

/* Takes the next value. If it is a list of whole numbers, returns their count and keeps the first
 * `room`; otherwise NONE. */
int64_t json_scan_ints(JsonScan *scan, int64_t *numbers, int room);

/* Takes the next value. True if it is a whole number. */
bool json_scan_int(JsonScan *scan, int64_t *number);

/* Goes into the next value if it is an object, and otherwise stays before it. */
bool json_scan_object(JsonScan *scan);

/* Moves to the value of member `number`, counting from 0, which the caller then takes. After the
 * last it leaves the object, and returns false. */
bool json_scan_member(JsonScan *scan, int64_t number, Text *key);

/* The same two for a list. */
bool json_scan_list(JsonScan *scan);
bool json_scan_item(JsonScan *scan, int64_t number);

/* Takes `text` if exactly those bytes come next: a short cut through what writers always write. */
static inline bool json_scan_literal(JsonScan *scan, const char *text) {
    size_t length = strlen(text);
    if ((size_t)(scan->stop - scan->at) < length || memcmp(scan->at, text, length) != 0)
        return false;
    scan->at += length;
    return true;
}

/* The next value as a tree in `arena`; NULL after a fault. */
const cJSON *json_scan_tree(JsonScan *scan, Arena *arena);
void json_scan_skip(JsonScan *scan);

/* Skips a value of any size in flat memory, and checks only that its brackets close. */
void json_scan_pass(JsonScan *scan);

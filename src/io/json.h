/* cJSON, with its traps covered: see each function. */
#pragma once

#include "base/text.h"
#include "io/bytes.h"

#include <cjson/cJSON.h>
#include <stdio.h>

/* Call once, before any thread starts. */
void json_init(void);

/* Parses into `arena`, which is several times faster than malloc; never cJSON_Delete the result.
 * Takes the NaN and Infinity that Python writes, as those words in strings, and keeps a string
 * whole past \u0000, which becomes U+2400. `text` must be followed by a NUL. */
const cJSON *json_parse(Arena *arena, const char *text, size_t length, Error *error);

/* The same for a range of `bytes`, whose name goes into errors. */
const cJSON *json_read(Arena *arena, Bytes *bytes, int64_t offset, int64_t size, Error *error);

/* For json_scan.c, which parses small parts of a long text, and reports faults in the same words.
 */
typedef struct {
    int64_t byte, line;
    bool at_end;
    const char *cause; /* a slip that people make, with its remedy; or NULL */
} JsonFault;

#define JSON_TRAILING_COMMA "a trailing comma, which JSON does not allow; remove it"

const cJSON *json_parse_quietly(Arena *arena, const char *text, size_t length, JsonFault *fault);
void json_fail_at(JsonFault fault, Error *error);
bool json_check_size(int64_t size, Error *error);

/* Look-ups take NULL or a value of another type, and then find nothing. They are linear. */
const cJSON *json_get(const cJSON *object, const char *key);
const char *json_string(const cJSON *object, const char *key);

/* True for a whole number that a double holds exactly. */
bool json_to_int(const cJSON *item, int64_t *number);
int64_t json_int(const cJSON *object, const char *key, int64_t otherwise);

/* A number, or one of the words for NaN and the infinities. False for anything else. */
bool json_to_real(const cJSON *item, double *number);

/* New items that keep every digit. NaN and infinities become "NaN", "Infinity", "-Infinity". */
cJSON *json_new_int(int64_t number);
cJSON *json_new_real(double number, bool single);
cJSON *json_new_text(const char *text); /* null for NULL */

/* `key` must outlive the object. Returns `item`. */
cJSON *json_add(cJSON *object, const char *key, cJSON *item);
void json_add_int(cJSON *object, const char *key, int64_t number);
void json_add_real(cJSON *object, const char *key, double number);
void json_add_text(cJSON *object, const char *key, const char *text);
void json_add_bool(cJSON *object, const char *key, bool truth);

/* Appends the item and deletes it. The text is valid UTF-8, and safe on a terminal. */
void json_print(Text *text, cJSON *item);

/* Writes a document piece by piece, so that a large one is never held whole.
 * Start as {.file = out}. `key` is NULL inside arrays and at the top. */
typedef struct {
    FILE *file;
    Text closers, scratch;
    bool has_items;
} JsonWriter;

void json_begin_object(JsonWriter *writer, const char *key);
void json_begin_array(JsonWriter *writer, const char *key);
void json_write(JsonWriter *writer, const char *key, cJSON *item); /* deletes the item */
void json_end(JsonWriter *writer); /* the outermost call frees the writer */

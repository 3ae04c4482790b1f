/* The wire format of docs/runs/protocol.md: two lengths, a JSON object, then raw bytes. */
#pragma once

#include "base/limits.h"
#include "io/json.h"

enum { LIVE_PROTOCOL = 1 };

typedef struct {
    const cJSON *json; /* an object */
    const uint8_t *data;
    size_t data_size;
    size_t size; /* of the whole frame; 0 while more bytes are needed */
} Frame;

/* Parses the frame at the start of `bytes` into `arena`. Fails for what can never become one. */
bool frame_parse(const void *bytes, size_t size, Arena *arena, Frame *frame, Error *error);

/* A request, for more keys to be added. */
cJSON *frame_request(const char *op);

/* Appends the request as a frame, and deletes it. */
void frame_append(Text *bytes, cJSON *request);

/* As much of a text as fits in the field; "" for any other JSON. */
void frame_copy_text(char *field, size_t size, const cJSON *item);

/* The same from the key that is named as the field is. */
#define READ_TEXT(object, field, json) \
    frame_copy_text((object)->field, sizeof((object)->field), json_get(json, #field))

#include "live/frame.h"

#include "base/number.h"

enum { LENGTH_BYTES = 4, HEAD_BYTES = 2 * LENGTH_BYTES };

bool frame_parse(const void *bytes, size_t size, Arena *arena, Frame *frame, Error *error) {
    const char *head = bytes;
    *frame = (Frame){0};
    if (size < HEAD_BYTES)
        return true;
    size_t json_size = load_le(head, LENGTH_BYTES);
    size_t data_size = load_le(head + LENGTH_BYTES, LENGTH_BYTES);
    if (json_size > LIMIT_FRAME_JSON || data_size > LIMIT_FRAME_DATA) {
        int64_t limit = json_size > LIMIT_FRAME_JSON ? LIMIT_FRAME_JSON : LIMIT_FRAME_DATA;
        return fail(error, "it sent a frame over the size limit of %s; is it a tenscope agent?",
                    number_bytes(limit).text);
    }
    if (size < HEAD_BYTES + json_size + data_size)
        return true;
    const char *text = arena_substring(arena, head + HEAD_BYTES, json_size);
    const cJSON *json = json_parse(arena, text, json_size, error);
    if (!cJSON_IsObject(json))
        return fail(error, "it sent a frame that is no JSON object; is it a tenscope agent?");
    *frame = (Frame){json, arena_copy(arena, head + HEAD_BYTES + json_size, data_size, 1),
                     data_size, HEAD_BYTES + json_size + data_size};
    return true;
}

cJSON *frame_request(const char *op) {
    cJSON *request = cJSON_CreateObject();
    json_add_text(request, "op", op);
    return request;
}

void frame_append(Text *bytes, cJSON *request) {
    size_t start = bytes->length;
    text_repeat(bytes, '\0', HEAD_BYTES);
    json_print(bytes, request);
    uint32_t json_size = (uint32_t)(bytes->length - start - HEAD_BYTES);
    memcpy(bytes->data + start, &json_size, LENGTH_BYTES);
}

void frame_copy_text(char *field, size_t size, const cJSON *item) {
    snprintf(field, size, "%s", cJSON_IsString(item) ? item->valuestring : "");
}

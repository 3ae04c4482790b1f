#include "report/stamp.h"

#include "live/live.h"

static LiveStamp stamp_of(const Model *model) {
    LiveStamp stamp = LIVE_STAMP_NONE;
    for (int i = 0; model->origin && i < model->tensors.count; i++)
        live_stamp_merge(&stamp, live_stamp(&model->tensors.items[i]));
    return stamp;
}

void stamp_describe(Line *line, const Model *model) {
    Text text = {0};
    live_stamp_describe(&text, stamp_of(model));
    if (text.length)
        line_addf(line, STYLE_DIM, "; read at %s", text.data);
    text_free(&text);
}

void stamp_to_json(JsonWriter *writer, const char *key, const Model *model) {
    LiveStamp stamp = stamp_of(model);
    if (stamp.first == NONE)
        return;
    cJSON *json = cJSON_CreateObject();
    json_add_int(json, "first", stamp.first);
    json_add_int(json, "last", stamp.last);
    json_add_bool(json, "unsettled", stamp.unsettled);
    json_add_bool(json, "partial", stamp.partial);
    json_write(writer, key, json);
}

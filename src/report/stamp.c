#include "report/stamp.h"

#include "live/live.h"

void stamp_describe(Line *line, const Model *model) {
    Text text = {0};
    live_stamp_describe(&text, live_model_stamp(model));
    if (text.length)
        line_addf(line, STYLE_DIM, "; read at %s", text.data);
    text_free(&text);
}

void stamp_to_json(JsonWriter *writer, const char *key, const Model *model) {
    LiveStamp stamp = live_model_stamp(model);
    if (stamp.first == NONE)
        return;
    cJSON *json = cJSON_CreateObject();
    json_add_int(json, "first", stamp.first);
    json_add_int(json, "last", stamp.last);
    json_add_bool(json, "unsettled", stamp.unsettled);
    json_add_bool(json, "partial", stamp.partial);
    json_write(writer, key, json);
}

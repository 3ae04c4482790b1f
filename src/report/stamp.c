#include "report/stamp.h"

#include "live/live.h"

static void add_stamp(Line *line, const char *whose, LiveStamp stamp) {
    Text text = {0};
    live_stamp_describe(&text, stamp);
    if (text.length)
        line_addf(line, STYLE_DIM, "; %sread at %s", whose, text.data);
    text_free(&text);
}

void stamp_describe(Line *line, const Model *model) {
    add_stamp(line, "", live_model_stamp(model));
}

void stamp_describe_pair(Line *line, const Model *first, const Model *second) {
    LiveStamp one = live_model_stamp(first);
    LiveStamp other = live_model_stamp(second);
    bool both_live = one.first != NONE && other.first != NONE;
    bool alike = one.first == other.first && one.last == other.last &&
                 one.unsettled == other.unsettled && one.partial == other.partial;
    add_stamp(line, both_live && !alike ? "first " : "", one);
    if (!alike)
        add_stamp(line, both_live ? "second " : "", other);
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

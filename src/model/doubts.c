#include "model/doubts.h"

#include "base/error.h"
#include "base/limits.h"

const char *const doubt_names[] = {
    "undecoded", "left_out", "assumed", "not_checked", "not_compared",
    "outdated",  "not_tied", "partial", NULL,
};

void doubts_vadd(Doubts *doubts, Arena *arena, DoubtKind kind, int count, const char *format,
                 va_list arguments) {
    doubts->counts[kind] += count;
    if (doubts->list.count >= LIMIT_MESSAGES)
        return;
    Error message;
    error_vset(&message, format, arguments);
    vec_push(&doubts->list, {kind, count, arena_string(arena, message.text)});
}

void doubts_add(Doubts *doubts, Arena *arena, DoubtKind kind, int count, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    doubts_vadd(doubts, arena, kind, count, format, arguments);
    va_end(arguments);
}

int64_t doubts_count(const Doubts *doubts, DoubtKind kind) {
    return doubts->counts[kind] - (kind == DOUBT_LEFT_OUT ? doubts->of_other_steps : 0);
}

void doubts_merge(Doubts *doubts, const Doubts *more) {
    doubts->of_other_steps += more->of_other_steps;
    for (int i = 0; i < more->list.count; i++)
        vec_push(&doubts->list, more->list.items[i]);
    for (int kind = 0; kind < DOUBT_KINDS; kind++)
        doubts->counts[kind] += more->counts[kind];
}

void doubts_to_json(JsonWriter *writer, const Doubts *doubts) {
    if (!doubts->list.count)
        return;
    json_begin_array(writer, "doubts");
    for (int i = 0; i < doubts->list.count; i++) {
        const Doubt *doubt = &doubts->list.items[i];
        cJSON *json = cJSON_CreateObject();
        json_add_text(json, "kind", doubt_names[doubt->kind]);
        json_add_int(json, "count", doubt->count);
        json_add_text(json, "message", doubt->text);
        json_write(writer, NULL, json);
    }
    json_end(writer);
}

void doubts_free(Doubts *doubts) {
    vec_free(&doubts->list);
}

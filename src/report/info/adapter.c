#include "report/info/adapter.h"

#include "base/number.h"
#include "source/adapter/adapter.h"

#include <math.h>

enum { MOST_TARGETS = 12 };

static void add_range(Text *text, const char *name, double least, double most) {
    text_addf(text, " %s=%g", name, least);
    if (most > least)
        text_addf(text, "-%g", most);
}

static void describe(Text *text, const AdapterSummary *summary) {
    text_add(text, summary->kind);
    if (summary->ranks[0])
        add_range(text, "r", (double)summary->ranks[0], (double)summary->ranks[1]);
    if (!isnan(summary->alphas[0]))
        add_range(text, "α", summary->alphas[0], summary->alphas[1]);
    for (int i = 0; i < MIN(summary->target_count, MOST_TARGETS); i++)
        text_addf(text, "%s%s", i ? ", " : " on ", summary->targets[i]);
    if (summary->target_count > MOST_TARGETS)
        text_addf(text, " and %d more", summary->target_count - MOST_TARGETS);
    if (summary->base)
        text_addf(text, " · base %s", summary->base);
    if (summary->saved)
        text_addf(text, " · %s saved whole", number_counted(summary->saved, "tensor").text);
}

void adapter_add_section(Page *page, const Model *model, int width) {
    if (!adapter_is_alone(model))
        return;
    Arena arena = {0};
    AdapterSummary summary = adapter_summarize(model, &arena);
    Text text = {0};
    describe(&text, &summary);
    page_begin_section(page, "Adapter", true);
    page_add_wrapped(page, STYLE_PLAIN, text.data, width);
    if (summary.refusal)
        page_add_wrapped(page, STYLE_WARNING,
                         arena_printf(&arena, "It cannot be applied: %s", summary.refusal), width);
    outline_end(&page->outline);
    text_free(&text);
    arena_free(&arena);
}

/* The least and the most, or null. */
static cJSON *range_to_json(bool is_known, double least, double most) {
    return is_known ? cJSON_CreateDoubleArray((double[]){least, most}, 2) : cJSON_CreateNull();
}

void adapter_to_json(JsonWriter *writer, const Model *model) {
    if (!adapter_is_alone(model))
        return;
    Arena arena = {0};
    AdapterSummary summary = adapter_summarize(model, &arena);
    cJSON *json = cJSON_CreateObject();
    json_add_text(json, "kind", summary.kind);
    json_add(json, "rank",
             range_to_json(summary.ranks[0], (double)summary.ranks[0], (double)summary.ranks[1]));
    json_add(json, "alpha",
             range_to_json(!isnan(summary.alphas[0]), summary.alphas[0], summary.alphas[1]));
    cJSON *targets = cJSON_AddArrayToObject(json, "targets");
    for (int i = 0; i < summary.target_count; i++)
        cJSON_AddItemToArray(targets, json_new_text(summary.targets[i]));
    json_add_int(json, "saved", summary.saved);
    json_add_text(json, "base", summary.base);
    json_add_text(json, "refusal", summary.refusal);
    json_write(writer, "adapter", json);
    arena_free(&arena);
}

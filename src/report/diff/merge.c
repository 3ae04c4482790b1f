#include "report/diff/merge.h"

#include "base/number.h"
#include "report/summary/stats.h"

#include <math.h>

static const char *const verdict_names[MERGE_VERDICTS] = {
    "right", "not_merged", "merged_twice", "wrong_scale", "wrong", "others_differ", "unsure"};

bool merge_has_verdict(const Diff *diff) {
    return diff->merge && diff->merge->adapted;
}

static Digits share_text(double share) {
    Digits digits = {"under 0.01%"};
    if (share >= 1e-4)
        snprintf(digits.text, sizeof digits.text, "%.*f%%", share < 0.1 ? 2 : 0, 100 * share);
    return digits;
}

static void add_verdict(Line *line, const Merge *merge) {
    switch (merge->verdict) {
    case MERGE_RIGHT:
        line_add(line, STYLE_GOOD, "the merge is right");
        break;
    case MERGE_ABSENT:
        line_add(line, STYLE_ERROR, "the adapter is not merged");
        break;
    case MERGE_TWICE:
        line_add(line, STYLE_ERROR, "the adapter is merged twice, or at twice its scale");
        break;
    case MERGE_SCALED:
        line_addf(line, STYLE_ERROR, "the merge is wrong: it has about %.3g times the change",
                  merge->scale);
        break;
    case MERGE_OTHERS_DIFFER:
        line_addf(line, STYLE_WARNING, "the adapter is merged, but the models differ in %s",
                  number_counted(merge->others, "other tensor").text);
        break;
    case MERGE_UNSURE:
        line_add(line, STYLE_WARNING, "quantized or unread weights leave the merge in doubt");
        if (!isnan(merge->scale))
            line_addf(line, STYLE_WARNING, ": it has about %.2f times the change", merge->scale);
        break;
    default:
        line_addf(line, STYLE_ERROR, "the merge is wrong in %s of %s",
                  number_grouped(merge->wrong).text,
                  number_counted(merge->adapted, "adapted tensor").text);
    }
}

void merge_describe(Line *line, const Diff *diff) {
    if (!merge_has_verdict(diff))
        return;
    const Merge *merge = diff->merge;
    if (merge->is_partial)
        line_add(line, STYLE_WARNING, "in what was compared, ");
    add_verdict(line, merge);
    if (isfinite(merge->remainder) && merge->verdict != MERGE_UNSURE)
        line_addf(line, STYLE_PLAIN, " (beyond rounding: %s of the adapter's change)",
                  share_text(merge->remainder).text);
    line_add(line, STYLE_PLAIN, "; ");
}

void merge_describe_entry(Line *line, const Diff *diff, const DiffEntry *entry) {
    double remainder = merge_remainder(diff, entry);
    double scale = merge_scale(diff, entry);
    if (entry->status == DIFF_CHANGED && isfinite(remainder) && !isnan(scale))
        line_addf(line, STYLE_WARNING, "  has %.2f× the change, %s of it off", scale,
                  share_text(remainder).text);
}

void merge_to_json(JsonWriter *writer, const Diff *diff) {
    if (!merge_has_verdict(diff))
        return;
    const Merge *merge = diff->merge;
    cJSON *json = cJSON_CreateObject();
    json_add_text(json, "verdict", verdict_names[merge->verdict]);
    json_add_bool(json, "partial", merge->is_partial);
    json_add(json, "remainder", figure_to_json(merge->remainder));
    json_add(json, "scale", figure_to_json(merge->scale));
    json_add_int(json, "adapted", merge->adapted);
    json_add_int(json, "wrong", merge->wrong);
    json_add_int(json, "unsure", merge->unsure);
    json_add_int(json, "others", merge->others);
    json_write(writer, "merge", json);
}

void merge_entry_to_json(cJSON *json, const Diff *diff, const DiffEntry *entry) {
    if (isnan(merge_remainder(diff, entry)))
        return;
    json_add(json, "merge_remainder", figure_to_json(merge_remainder(diff, entry)));
    json_add(json, "merge_scale", figure_to_json(merge_scale(diff, entry)));
}

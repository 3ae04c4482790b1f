#include "report/diff/merge.h"

#include "base/number.h"
#include "report/describe.h"
#include "source/adapter/adapter.h"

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

static bool is_near(double scale, double wanted) {
    return fabs(scale - wanted) < 0.1;
}

/* Without the sign that rounding would leave on a zero. */
static double shown_scale(double scale) {
    return fabs(scale) < 0.005 ? 0 : scale;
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
        line_addf(line, STYLE_ERROR, "the adapter is merged at about %.3g times its scale",
                  merge->scale);
        break;
    case MERGE_OTHERS_DIFFER:
        line_addf(line, STYLE_WARNING, "the adapter is merged, but the models differ in %s",
                  number_counted(merge->others, "other tensor").text);
        break;
    case MERGE_UNSURE:
        if (isnan(merge->scale))
            line_add(line, STYLE_WARNING, "whether the adapter is merged is unknown");
        else
            line_addf(line, STYLE_WARNING, "the adapter is there at about %.2f times its scale",
                      shown_scale(merge->scale));
        break;
    default:
        line_addf(line, STYLE_ERROR, "the merge is wrong in %s of %s",
                  number_grouped(merge->wrong).text,
                  number_counted(merge->adapted, "adapted tensor").text);
    }
}

void merge_describe(Line *line, const Diff *diff) {
    if (diff->merge->is_partial)
        line_add(line, STYLE_WARNING, "in what was compared, ");
    add_verdict(line, diff->merge);
}

/* The usual way to get this verdict, or NULL. */
static const char *likely_cause(const Diff *diff) {
    const Merge *merge = diff->merge;
    if (merge->verdict == MERGE_UNSURE)
        return "weights that are quantized, or could not be read, cannot be checked exactly";
    if (merge->verdict == MERGE_ABSENT && adapter_is_inside(diff->second))
        return "it is saved beside the weights; call merge_and_unload() before saving";
    if (merge->verdict == MERGE_SCALED && is_near(merge->scale, -1))
        return "the sources may be swapped; name the base first";
    if (merge->verdict == MERGE_SCALED || merge->verdict == MERGE_TWICE)
        return "the scale comes from lora_alpha, r and use_rslora; check those that were used";
    if (merge->verdict == MERGE_WRONG && merge->absent == merge->wrong)
        return "those are still as in the base: the merge left them out";
    if (merge->verdict != MERGE_WRONG || merge->wrong < merge->adapted)
        return NULL;
    if (is_near(merge->scale, 0))
        return "they have changed, but not by this adapter; was another one merged?";
    if (is_near(merge->scale, 1) && merge->others)
        return "the adapter is there, but on other weights; was the base quantized, or another?";
    return NULL;
}

void merge_explain(Line *line, const Diff *diff) {
    const Merge *merge = diff->merge;
    const char *cause = likely_cause(diff);
    if (cause)
        line_add(line, STYLE_PLAIN, cause);
    else if (merge->verdict == MERGE_WRONG && isfinite(merge->remainder))
        line_addf(line, STYLE_PLAIN, "the error beyond rounding is %s of the adapter's own change",
                  share_text(merge->remainder).text);
}

void merge_describe_entry(Line *line, const Diff *diff, const DiffEntry *entry) {
    double scale = merge_scale(diff, entry);
    if (entry->status == DIFF_CHANGED && isfinite(merge_remainder(diff, entry)) && !isnan(scale))
        line_addf(line, STYLE_WARNING, "  adapter ×%.2f", shown_scale(scale));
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

#include "report/describe.h"
#include "report/diff/merge.h"
#include "report/diff/nodes.h"
#include "report/diff/pass.h"
#include "report/stamp.h"

static const char *const status_names[] = {"removed", "added", "reshaped", "unreadable",
                                           "paired",  "same",  "close",    "changed"};

static void add_change(cJSON *json, const DiffChange *change) {
    json_add(json, "relative_l2", figure_to_json(change_error(change)));
    json_add(json, "cosine", figure_to_json(change_cosine(change)));
    json_add_real(json, "max_difference", change->widest_gap);
    json_add_real(json, "fraction_changed", change_fraction(change));
    json_add_int(json, "changed", change->changed);
    json_add_int(json, "count", change->count);
}

static void add_tensor(cJSON *json, const Tensor *tensor, bool second) {
    const Array *array = tensor_form(tensor);
    json_add_text(json, second ? "second_path" : "path", tensor_path(tensor));
    alias_to_json(json, second ? "second_alias" : "alias", tensor);
    json_add(json, second ? "second_shape" : "shape", shape_to_json(array));
    json_add(json, second ? "second_dtype" : "dtype", dtype_to_json(array->dtype));
}

static cJSON *entry_to_json(const Diff *diff, const DiffEntry *entry) {
    cJSON *json = cJSON_CreateObject();
    if (entry->first != NONE)
        add_tensor(json, model_tensor(diff->first, entry->first), false);
    if (entry->second != NONE)
        add_tensor(json, model_tensor(diff->second, entry->second), entry->first != NONE);
    if (entry->parts[0])
        json_add_text(json, "part", entry->parts[0]);
    if (entry->parts[1])
        json_add_text(json, entry->first == NONE ? "part" : "second_part", entry->parts[1]);
    json_add_text(json, "status", status_names[entry->status]);
    if (entry->status >= DIFF_SAME) {
        add_change(json, &entry->change);
        merge_entry_to_json(json, diff, entry);
        const Array *first = tensor_form(model_tensor(diff->first, entry->first));
        json_add(json, "max_at", position_to_json(first, diff_widest_position(entry)));
    }
    if (entry->transposed)
        json_add_bool(json, "transposed", true);
    if (entry->by_place)
        json_add_bool(json, "by_place", true);
    if (entry->harmless)
        json_add_bool(json, "harmless", true);
    if (entry->note)
        json_add_text(json, "note", entry->note);
    return json;
}

typedef struct {
    const Diff *diff;
    DiffLayout layout;
} Sorting;

static int by_layout(int a, int b, void *context) {
    const Sorting *sorting = context;
    const DiffEntry *entries = sorting->diff->entries.items;
    int aside = diff_stands_aside(sorting->diff, &entries[a]) -
                diff_stands_aside(sorting->diff, &entries[b]);
    if (aside)
        return aside;
    if (sorting->layout.order == DIFF_BY_PATH)
        return sorting->layout.reversed ? COMPARE(b, a) : 0;
    return diff_compare_changes(&entries[a].change, &entries[b].change, sorting->layout);
}

static void write_entries(JsonWriter *writer, const char *key, Sorting *sorting, DiffStatus from,
                          DiffStatus to) {
    const Diff *diff = sorting->diff;
    IntVec chosen = {0};
    for (int i = 0; i < diff->entries.count; i++)
        if (diff->entries.items[i].status >= from && diff->entries.items[i].status <= to)
            vec_push(&chosen, i);
    if (chosen.count)
        sort_indices(chosen.items, chosen.count, by_layout, sorting);
    json_begin_array(writer, key);
    for (int i = 0; i < chosen.count; i++)
        json_write(writer, NULL, entry_to_json(diff, &diff->entries.items[chosen.items[i]]));
    json_end(writer);
    vec_free(&chosen);
}

static void write_renames(JsonWriter *writer, const Diff *diff) {
    json_begin_array(writer, "renames");
    for (int i = 0; i < diff->renames.count; i++) {
        const Rename *rename = &diff->renames.items[i];
        cJSON *json = cJSON_CreateObject();
        json_add_text(json, "old", rename->old);
        json_add_text(json, "new", rename->new);
        json_add_bool(json, "inferred", rename->inferred);
        json_add_int(json, "tensors", rename->tensors);
        json_write(writer, NULL, json);
    }
    json_end(writer);
}

static void write_reasons(JsonWriter *writer, const Diff *diff) {
    Arena arena = {0};
    Messages reasons = {0};
    diff_explain_unpaired(diff, &arena, &reasons);
    if (reasons.count)
        messages_to_json(writer, "why_unpaired", &reasons);
    vec_free(&reasons);
    arena_free(&arena);
}

static void write_notes(JsonWriter *writer, const Diff *diff) {
    Arena arena = {0};
    Messages notes = {0};
    diff_list_notes(diff, &arena, &notes);
    messages_to_json(writer, "notes", &notes);
    vec_free(&notes);
    arena_free(&arena);
}

static void write_modules(JsonWriter *writer, const Diff *diff, bool all) {
    json_begin_array(writer, "modules");
    for (int i = ROOT_MODULE + 1; i < model_module_count(diff->first); i++) {
        if (!(all ? diff->modules[i].count : diff->modules[i].changed))
            continue;
        cJSON *json = cJSON_CreateObject();
        json_add(json, "path", module_path_to_json(diff->first, i));
        add_change(json, &diff->modules[i]);
        json_write(writer, NULL, json);
    }
    json_end(writer);
}

void diff_to_json(JsonWriter *writer, const Diff *diff, DiffLayout layout) {
    Sorting sorting = {diff, layout};
    bool differs = diff_differs(diff);
    json_begin_object(writer, NULL);
    json_write(writer, "differs",
               differs || !diff->counts[DIFF_UNREADABLE] ? cJSON_CreateBool(differs)
                                                         : cJSON_CreateNull());
    if (diff->graphs_differ)
        json_write(writer, "graphs_differ", cJSON_CreateTrue());
    if (diff->pass)
        pass_to_json(writer, diff);
    write_reasons(writer, diff);
    merge_to_json(writer, diff);
    write_renames(writer, diff);
    write_notes(writer, diff);
    doubts_to_json(writer, &diff->doubts);
    for (DiffStatus status = 0; status < DIFF_PAIRED; status++)
        write_entries(writer, status_names[status], &sorting, status, status);
    write_entries(writer, "tensors", &sorting, DIFF_PAIRED, DIFF_CHANGED);
    write_modules(writer, diff, layout.all);
    cJSON *totals = diff->compared ? cJSON_CreateObject() : cJSON_CreateNull();
    if (diff->compared)
        add_change(totals, &diff->total);
    if (diff->has_weights)
        json_add_text(totals, "covers", "weights");
    json_write(writer, "totals", totals);
    stamp_to_json(writer, "steps", diff->first);
    stamp_to_json(writer, "second_steps", diff->second);
    json_end(writer);
}

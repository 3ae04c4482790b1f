#include "report/diff/pass.h"

#include "base/number.h"
#include "report/describe.h"
#include "report/summary/stats.h"

enum { NAMED = 2 }; /* of the tensors that only one side has */

static const char *path_of(const Diff *diff, int index) {
    const DiffEntry *entry = &diff->entries.items[index];
    return tensor_path(entry->first == NONE ? model_tensor(diff->second, entry->second)
                                            : model_tensor(diff->first, entry->first));
}

static void note_lone(const Diff *diff, DiffStatus status, Arena *arena, Messages *notes) {
    Text paths = {0};
    int count = 0;
    for (int i = 0; i < diff->entries.count; i++)
        if (diff->entries.items[i].status == status && ++count <= NAMED)
            text_addf(&paths, "%s%s", paths.length ? ", " : "", path_of(diff, i));
    if (count > NAMED)
        text_addf(&paths, " and %s more", number_grouped(count - NAMED).text);
    if (count)
        vec_push(notes, arena_printf(arena, "only the %s has %s",
                                     status == DIFF_REMOVED ? "first" : "second", paths.data));
    text_free(&paths);
}

static void note_places(const Diff *diff, Arena *arena, Messages *notes) {
    int count = 0;
    for (int i = 0; i < diff->entries.count; i++)
        if (diff->entries.items[i].by_place)
            count++;
    if (count)
        vec_push(notes, arena_printf(arena, "paired %s by order and shape; --rename overrules that",
                                     number_counted(count, "tensor").text));
}

static void note_divergence(const Diff *diff, Arena *arena, Messages *notes) {
    if (diff->jump != NONE)
        vec_push(
            notes,
            arena_printf(arena, "within the tolerance, the error jumps to %s at %s",
                         stats_figure(change_error(&diff->entries.items[diff->jump].change)).text,
                         path_of(diff, diff->jump)));
    if (diff->divergence == 0 && text_ends(path_of(diff, 0), "@grad"))
        vec_push(notes, "even the first gradient differs, so compare '*@output' first");
}

int pass_list_notes(const Diff *diff, Arena *arena, Messages *notes) {
    const Pass *pass = diff->pass;
    int before = notes->count;
    if (pass->inputs == INPUTS_DIFFER)
        vec_push(notes, arena_printf(arena, "warning: %s; give both the same batch",
                                     pass->about_inputs.text));
    if (pass_steps_differ(pass))
        vec_push(notes,
                 arena_printf(arena, "warning: the steps differ, %s and %s, and so may the weights",
                              number_grouped(pass->steps[0]).text,
                              number_grouped(pass->steps[1]).text));
    int warnings = notes->count - before;
    if (pass->inputs != INPUTS_DIFFER && *pass->about_inputs.text)
        vec_push(notes, pass->about_inputs.text);
    note_places(diff, arena, notes);
    note_lone(diff, DIFF_REMOVED, arena, notes);
    note_lone(diff, DIFF_ADDED, arena, notes);
    note_divergence(diff, arena, notes);
    return warnings;
}

static void add_tolerance(Line *line, const Diff *diff) {
    line_addf(line, STYLE_PLAIN, "tolerance %s", number_shortest(diff->tolerance, false).text);
    if (diff->tolerance_of)
        line_addf(line, STYLE_PLAIN, " for %s", diff->tolerance_of);
}

void pass_describe(Line *line, const Diff *diff, bool briefly) {
    int compared = diff->counts[DIFF_SAME] + diff->counts[DIFF_CLOSE] + diff->counts[DIFF_CHANGED];
    if (!diff->compared) {
        line_addf(line, STYLE_PLAIN, "%s of %s pair",
                  number_grouped(diff->counts[DIFF_PAIRED]).text,
                  number_counted(diff->entries.count, "tensor").text);
        return;
    }
    if (diff->pass->inputs == INPUTS_DIFFER)
        line_add(line, STYLE_WARNING, "the inputs differ; ");
    if (diff->divergence == NONE) {
        bool is_plain = !diff_differs(diff) && !diff->counts[DIFF_UNREADABLE];
        line_add(line, is_plain ? STYLE_GOOD : STYLE_WARNING, "no divergence");
    } else {
        line_add(line, STYLE_ERROR, "first divergence: ");
        line_add(line, STYLE_BOLD, path_of(diff, diff->divergence));
    }
    line_addf(line, STYLE_PLAIN, "; %s of %s compared", number_grouped(compared).text,
              number_counted(diff->entries.count, "tensor").text);
    if (!briefly) {
        line_add(line, STYLE_PLAIN, "; ");
        add_tolerance(line, diff);
    }
}

void pass_describe_entry(Line *line, const Diff *diff, const DiffEntry *entry) {
    if (entry->vanishes)
        line_add(line, STYLE_DIM, "  zero but for rounding");
    if (entry->by_place || (entry->is_converted && entry->second != NONE))
        line_addf(line, STYLE_DIM, "  %s %s", entry->harmless ? "wrongly paired with" : "against",
                  tensor_path(model_tensor(diff->second, entry->second)));
}

static void write_path(JsonWriter *writer, const char *key, const Diff *diff, int entry) {
    json_write(writer, key, json_new_text(entry == NONE ? NULL : path_of(diff, entry)));
}

void pass_to_json(JsonWriter *writer, const Diff *diff) {
    const Pass *pass = diff->pass;
    write_path(writer, "first_divergence", diff, diff->divergence);
    write_path(writer, "first_jump", diff, diff->jump);
    json_write(writer, "tolerance", json_new_real(diff->tolerance, false));
    json_write(writer, "inputs_differ",
               pass->inputs == INPUTS_UNKNOWN ? cJSON_CreateNull()
                                              : cJSON_CreateBool(pass->inputs == INPUTS_DIFFER));
    json_write(writer, "step", int_or_null(pass->steps[0]));
    json_write(writer, "second_step", int_or_null(pass->steps[1]));
}

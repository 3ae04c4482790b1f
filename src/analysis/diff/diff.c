#include "analysis/diff/diff.h"

#include "analysis/diff/steps.h"
#include "model/select.h"

#include <math.h>

void change_merge(DiffChange *into, const DiffChange *more) {
    if (more->widest_gap > into->widest_gap) {
        into->widest_gap = more->widest_gap;
        into->widest_at = more->widest_at;
    }
    into->count += more->count;
    into->changed += more->changed;
    into->broken += more->broken;
    into->a_squares += more->a_squares;
    into->b_squares += more->b_squares;
    into->products += more->products;
    into->gap_squares += more->gap_squares;
}

double change_error(const DiffChange *change) {
    if (!change->changed)
        return 0;
    if (change->broken)
        return INFINITY;
    if (!change->a_squares)
        return change->b_squares ? INFINITY : NAN;
    return (double)sqrtl(change->gap_squares / change->a_squares);
}

double change_cosine(const DiffChange *change) {
    long double a = sqrtl(change->a_squares), b = sqrtl(change->b_squares);
    if (!a || !b || change->broken)
        return NAN;
    /* Near 1, the gap knows more digits than the products do. */
    if (change->gap_squares < a * b / 100)
        return (double)(1 - fmaxl(change->gap_squares - (a - b) * (a - b), 0) / (2 * a * b));
    return (double)CLAMP(change->products / (a * b), -1, 1);
}

double change_fraction(const DiffChange *change) {
    return change->count ? (double)change->changed / (double)change->count : 0;
}

static const Tensor *tensor_of(const Model *model, int index) {
    return index == NONE ? NULL : model_tensor(model, index);
}

static bool is_wanted(const Diff *diff, const DiffOptions *options, const DiffEntry *entry,
                      bool *used) {
    const Tensor *a = tensor_of(diff->first, entry->first);
    const Tensor *b = tensor_of(diff->second, entry->second);
    bool wanted = !options->glob_count;
    for (int i = 0; i < options->glob_count; i++)
        if ((a && select_matches(options->globs[i], tensor_path(a))) ||
            (b && select_matches(options->globs[i], tensor_path(b))))
            wanted = used[i] = true;
    return wanted;
}

/* Formats differ in whether they list a tied tensor twice, and store rotary frequencies.
 * `paired` tells, for each tensor that owns a storage, whether some name of it has a partner. */
static DiffEntry lone_entry(Diff *diff, int side, int index, const bool *paired) {
    const Model *model = side ? diff->second : diff->first;
    const Tensor *tensor = model_tensor(model, index);
    DiffEntry entry = {.status = side ? DIFF_ADDED : DIFF_REMOVED,
                       .first = side ? NONE : index,
                       .second = side ? index : NONE};
    if (tensor->tied_to != NONE)
        entry.note = arena_printf(&diff->arena, "tied to %s",
                                  tensor_path(model_tensor(model, tensor->tied_to)));
    else if (paired[index])
        entry.note = "tied to a tensor of both";
    entry.harmless = paired[tensor->tied_to == NONE ? index : tensor->tied_to];
    if (diff_converted_side(diff) != NONE &&
        (text_equal(tensor_path(tensor), "rope_freqs.weight") ||
         text_ends(tensor_path(tensor), ".inv_freq"))) {
        entry.note = "computed from the configuration";
        entry.harmless = true;
    }
    return entry;
}

static DiffEntry pair_entry(const Diff *diff, int first, int second) {
    const Array *a = tensor_array(model_tensor(diff->first, first));
    const Array *b = tensor_array(model_tensor(diff->second, second));
    bool fits = array_same_shape(a, b) || a->rank == NONE || b->rank == NONE;
    return (DiffEntry){.status = fits ? DIFF_PAIRED : DIFF_RESHAPED,
                       .first = first,
                       .second = second,
                       .other = fits ? b : NULL};
}

static void mark_storage(const Model *model, int index, bool *paired) {
    int owner = model_tensor(model, index)->tied_to;
    paired[owner == NONE ? index : owner] = true;
}

static bool list_entries(Diff *diff, const DiffOptions *options, const int *partners,
                         Error *error) {
    const Model *models[] = {diff->first, diff->second};
    bool *used = arena_array(&diff->arena, bool, options->glob_count);
    bool *taken = arena_array(&diff->arena, bool, model_tensor_count(diff->second));
    bool *paired[] = {arena_array(&diff->arena, bool, model_tensor_count(diff->first)),
                      arena_array(&diff->arena, bool, model_tensor_count(diff->second))};
    for (int i = 0; i < model_tensor_count(diff->first); i++)
        if (partners[i] != NONE) {
            taken[partners[i]] = true;
            mark_storage(diff->first, i, paired[0]);
            mark_storage(diff->second, partners[i], paired[1]);
        }
    for (int side = 0; side < 2; side++)
        for (int at = 0; at < model_tensor_count(models[side]); at++) {
            int i = models[side]->order[at];
            if (model_tensor(models[side], i)->piece_of != NONE || (side && taken[i]))
                continue;
            DiffEntry entry = side || partners[i] == NONE ? lone_entry(diff, side, i, paired[side])
                                                          : pair_entry(diff, i, partners[i]);
            if (is_wanted(diff, options, &entry, used)) {
                vec_push(&diff->entries, entry);
                diff->counts[entry.status]++;
            }
        }
    for (int i = 0; i < options->glob_count; i++)
        if (!used[i])
            return fail(error,
                        "no tensor of %s or %s matches '%s'; a glob must match the whole path, as "
                        "in '*.weight'",
                        diff->first->source, diff->second->source, options->globs[i]);
    return true;
}

Diff *diff_new(const Model *first, const Model *second, const DiffOptions *options, Error *error) {
    Diff *diff = mem_new(Diff);
    *diff = (Diff){.first = first, .second = second, .tolerance = options->tolerance};
    diff->modules = mem_array(DiffChange, model_module_count(first));
    int *partners = arena_array(&diff->arena, int, model_tensor_count(first));
    if (!diff_pair_names(diff, options, partners, error) ||
        !list_entries(diff, options, partners, error)) {
        diff_free(diff);
        return NULL;
    }
    diff_undo_conversion(diff);
    if (!options->glob_count)
        diff_note_metadata(diff);
    return diff;
}

void diff_free(Diff *diff) {
    if (!diff)
        return;
    vec_free(&diff->entries);
    vec_free(&diff->renames);
    vec_free(&diff->notes);
    free(diff->modules);
    arena_free(&diff->arena);
    free(diff);
}

bool diff_differs(const Diff *diff) {
    for (int i = 0; i < diff->entries.count; i++) {
        const DiffEntry *entry = &diff->entries.items[i];
        if (entry->status == DIFF_CHANGED || (entry->status <= DIFF_RESHAPED && !entry->harmless))
            return true;
    }
    return false;
}

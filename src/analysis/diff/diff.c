#include "analysis/diff/diff.h"

#include "analysis/diff/merge.h"
#include "analysis/diff/pass.h"
#include "analysis/diff/steps.h"
#include "architecture/exported.h"
#include "architecture/purpose.h"
#include "base/number.h"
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
    into->nonfinite += more->nonfinite;
    into->a_squares = wide_add(into->a_squares, more->a_squares);
    into->b_squares = wide_add(into->b_squares, more->b_squares);
    into->products = wide_add(into->products, more->products);
    into->gap_squares = wide_add(into->gap_squares, more->gap_squares);
}

double change_error(const DiffChange *change) {
    if (!change->changed)
        return 0;
    if (change->broken)
        return INFINITY;
    if (change->a_squares.value == 0)
        return change->b_squares.value != 0 ? INFINITY : NAN;
    return wide_value(wide_root(wide_divide(change->gap_squares, change->a_squares)));
}

double change_cosine(const DiffChange *change) {
    Wide a = wide_root(change->a_squares);
    Wide b = wide_root(change->b_squares);
    if (a.value == 0 || b.value == 0 || change->broken)
        return NAN;
    Wide both = wide_multiply(a, b);
    /* Near 1, the gap knows more digits than the products do. */
    double gap = wide_value(wide_divide(change->gap_squares, both));
    if (gap < 0.01) {
        double ratio = wide_value(wide_divide(a, b));
        return 1 - fmax(gap - (ratio - 1) * (ratio - 1) / ratio, 0) / 2;
    }
    double cosine = wide_value(wide_divide(change->products, both));
    return CLAMP(cosine, -1, 1);
}

double change_fraction(const DiffChange *change) {
    return change->count ? (double)change->changed / (double)change->count : 0;
}

typedef struct {
    Diff *diff;
    const DiffOptions *options;
    bool *used;          /* by glob: it has matched */
    bool *paired[SIDES]; /* by tensor that owns a storage: some name of it has a partner */
    bool one_is_converted;
    int kernel_side;
    bool quantized[SIDES]; /* an export that has packed weights */
    Text path;
} Listing;

static bool is_wanted(Listing *listing, const DiffEntry *entry) {
    const DiffOptions *options = listing->options;
    if (!options->glob_count)
        return true;
    bool wanted = false;
    for (int side = 0; side < SIDES; side++) {
        const Tensor *tensor = diff_tensor(listing->diff, entry, side);
        if (!tensor)
            continue;
        for (int i = 0; i < options->glob_count; i++)
            if (select_matches_tensor(options->globs[i], tensor, &listing->path)) {
                listing->used[i] = true;
                wanted = true;
            }
    }
    return wanted;
}

static int storage_owner(const Model *model, int index) {
    int tied_to = model_tensor(model, index)->tied_to;
    return tied_to == NONE ? index : tied_to;
}

/* What a lone tensor of an export is, if the other model has no use for such a one; or NULL. */
static const char *explain_exported(const Listing *listing, int side, const Tensor *tensor) {
    int other = diff_other_side(side);
    if (!diff_is_export(diff_model(listing->diff, side)))
        return NULL;
    bool both_are_exports = diff_is_export(diff_model(listing->diff, other));
    if (both_are_exports && listing->quantized[side] == listing->quantized[other])
        return NULL;
    bool is_factor = listing->quantized[side] && tensor->kind == KIND_BUFFER &&
                     tensor_form(tensor)->count == 1 && exported_is_factor(tensor->label);
    if (is_factor)
        return "for quantizing what the graph computes";
    return exported_is_constant(tensor) ? "a constant of the graph" : NULL;
}

/* Formats differ in whether they list a tied tensor twice, and store rotary frequencies. */
static void explain_lone(Listing *listing, DiffEntry *entry, int side, int index) {
    const Model *model = diff_model(listing->diff, side);
    const Tensor *tensor = model_tensor(model, index);
    if (listing->one_is_converted &&
        purpose_is_computed(tensor_peek_path(tensor, &listing->path))) {
        entry->note = "computed from the configuration";
        entry->harmless = true;
        return;
    }
    entry->note = explain_exported(listing, side, tensor);
    if (listing->kernel_side == diff_other_side(side) && purpose_is_only_pytorchs(tensor))
        entry->note = "bookkeeping that only PyTorch keeps";
    if (entry->note) {
        entry->harmless = true;
        return;
    }
    entry->harmless = listing->paired[side][storage_owner(model, index)];
    if (tensor->tied_to != NONE) {
        const char *owner = tensor_peek_path(model_tensor(model, tensor->tied_to), &listing->path);
        entry->note = arena_printf(&listing->diff->arena, "tied to %s", owner);
    } else if (entry->harmless) {
        entry->note = "tied to a tensor that both models have";
    }
}

void diff_compare_shapes(const Diff *diff, DiffEntry *entry) {
    const Tensor *first = model_tensor(diff->first, entry->first);
    const Tensor *second = model_tensor(diff->second, entry->second);
    const Array *a = tensor_form(first);
    const Array *b = tensor_form(second);
    /* Codes say nothing against values, nor against codes that are packed in another way. */
    bool packed_alike = first->undecoded && second->undecoded && a->dtype == b->dtype;
    if ((first->undecoded || second->undecoded) && !packed_alike) {
        entry->status = DIFF_PAIRED;
        entry->note = first->undecoded ? "the first is packed, and not decoded"
                                       : "the second is packed, and not decoded";
        return;
    }
    if (packed_alike)
        entry->note = "as stored";
    bool fits = array_same_shape(a, b) || a->rank == NONE || b->rank == NONE;
    entry->status = fits ? DIFF_PAIRED : DIFF_RESHAPED;
    entry->other = fits ? tensor_array(second) : NULL;
}

/* Either may be NONE. */
static void add_entry(Listing *listing, int first, int second) {
    Diff *diff = listing->diff;
    DiffEntry entry = {.first = first, .second = second};
    if (!is_wanted(listing, &entry))
        return;
    if (second == NONE) {
        entry.status = DIFF_REMOVED;
        explain_lone(listing, &entry, SIDE_FIRST, first);
    } else if (first == NONE) {
        entry.status = DIFF_ADDED;
        explain_lone(listing, &entry, SIDE_SECOND, second);
    } else {
        diff_compare_shapes(diff, &entry);
    }
    diff_add_entry(diff, &entry);
}

static void add_shared(Listing *listing, Pair pair) {
    Diff *diff = listing->diff;
    int before = diff->entries.count;
    add_entry(listing, pair.first, pair.second);
    if (diff->entries.count == before || vec_last(&diff->entries)->note)
        return;
    const char *name = tensor_peek_name(model_tensor(diff->second, pair.second), &listing->path);
    vec_last(&diff->entries)->note = arena_printf(&diff->arena, "standing for %s", name);
}

/* The entries that are made already, as a chain for each tensor of the first model. */
typedef struct {
    DiffEntries entries;
    int *first, *next; /* 1 + an entry, or 0 */
} Converted;

static void mark_paired(Listing *listing, int first, int second) {
    listing->paired[SIDE_FIRST][storage_owner(listing->diff->first, first)] = true;
    listing->paired[SIDE_SECOND][storage_owner(listing->diff->second, second)] = true;
}

static Converted find_converted(Listing *listing, const int *partners, bool *taken) {
    Converted found = {.first = mem_array(int, model_tensor_count(listing->diff->first))};
    diff_pair_converted(listing->diff, partners, &found.entries);
    found.next = mem_array(int, found.entries.count);
    for (int i = found.entries.count - 1; i >= 0; i--) {
        const DiffEntry *entry = &found.entries.items[i];
        if (entry->first != NONE) {
            found.next[i] = found.first[entry->first];
            found.first[entry->first] = i + 1;
        }
        if (entry->second != NONE)
            taken[entry->second] = true;
        if (entry->first != NONE && entry->second != NONE)
            mark_paired(listing, entry->first, entry->second);
    }
    return found;
}

static void add_made(Listing *listing, const DiffEntry *entry) {
    if (is_wanted(listing, entry))
        diff_add_entry(listing->diff, entry);
}

static void add_own_entries(Listing *listing, const int *partners, const Converted *converted) {
    const Model *first = listing->diff->first;
    for (int at = 0; at < model_tensor_count(first); at++) {
        int i = first->order[at];
        for (int made = converted->first[i]; made; made = converted->next[made - 1])
            add_made(listing, &converted->entries.items[made - 1]);
        if (!converted->first[i] && model_tensor(first, i)->piece_of == NONE)
            add_entry(listing, i, partners[i]);
    }
}

static void add_entries(Listing *listing, int *partners) {
    const Model *second = listing->diff->second;
    bool *taken = mem_array(bool, model_tensor_count(second));
    Pairs shared = {0};
    diff_pair_shared(listing->diff, partners, &shared);
    for (int i = 0; i < model_tensor_count(listing->diff->first); i++)
        if (partners[i] != NONE) {
            taken[partners[i]] = true;
            mark_paired(listing, i, partners[i]);
        }
    Converted converted = find_converted(listing, partners, taken);
    add_own_entries(listing, partners, &converted);
    for (int i = 0; i < shared.count; i++) {
        taken[shared.items[i].second] = true;
        add_shared(listing, shared.items[i]);
    }
    for (int i = 0; i < converted.entries.count; i++)
        if (converted.entries.items[i].first == NONE)
            add_made(listing, &converted.entries.items[i]);
    for (int at = 0; at < model_tensor_count(second); at++) {
        int i = second->order[at];
        if (model_tensor(second, i)->piece_of == NONE && !taken[i])
            add_entry(listing, NONE, i);
    }
    vec_free(&shared);
    vec_free(&converted.entries);
    free(converted.first);
    free(converted.next);
    free(taken);
}

static bool is_quantized_export(const Model *model) {
    for (int i = 0; diff_is_export(model) && i < model_tensor_count(model); i++)
        if (model_tensor(model, i)->piece_of != NONE || model_tensor(model, i)->undecoded)
            return true;
    return false;
}

static bool list_entries(Diff *diff, const DiffOptions *options, int *partners, Error *error) {
    Listing listing = {
        .diff = diff,
        .options = options,
        .used = arena_array(&diff->arena, bool, options->glob_count),
        .kernel_side = diff_kernel_side(diff),
        .one_is_converted = diff_converted_side(diff) != NONE,
        .quantized = {is_quantized_export(diff->first), is_quantized_export(diff->second)}};
    for (int side = 0; side < SIDES; side++)
        listing.paired[side] =
            arena_array(&diff->arena, bool, model_tensor_count(diff_model(diff, side)));
    add_entries(&listing, partners);
    text_free(&listing.path);
    for (int i = 0; i < options->glob_count; i++)
        if (!listing.used[i])
            return fail(
                error,
                "no tensor of %s or %s matches '%s'; a pattern must match the whole path, as "
                "in '*.weight'",
                diff->first->source, diff->second->source, options->globs[i]);
    return true;
}

static bool list_slices(Diff *diff, const DiffOptions *options, int *partners, Error *error) {
    DiffOptions plain = diff_without_slices(diff, options);
    if (diff->pass && diff->pass->converted != NONE)
        llama_cpp_pair(diff, partners);
    else if (diff->pass)
        places_pair(diff, partners);
    if (!list_entries(diff, &plain, partners, error))
        return false;
    if (diff->pass)
        divergence_begin(diff);
    else
        diff_note_conversion(diff);
    diff_undo_export(diff);
    diff_undo_kernels(diff);
    return diff_apply_slices(diff, options, &plain, error);
}

void diff_add_entry(Diff *diff, const DiffEntry *entry) {
    vec_push(&diff->entries, *entry);
    diff->counts[entry->status]++;
}

void diff_set_status(Diff *diff, DiffEntry *entry, DiffStatus status) {
    diff->counts[entry->status]--;
    entry->status = status;
    diff->counts[status]++;
}

void diff_set_other(Diff *diff, DiffEntry *entry, const Array *other) {
    entry->other = other;
    diff_set_status(diff, entry, DIFF_PAIRED);
}

void diff_add_note(Diff *diff, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *note = arena_vprintf(&diff->arena, format, arguments);
    va_end(arguments);
    vec_push(&diff->notes, note);
}

static void doubt_unread(Diff *diff, int count) {
    const DiffEntry *entry = diff->entries.items;
    while (entry->status != DIFF_UNREADABLE)
        entry++;
    Text name = {0};
    doubts_add(&diff->doubts, &diff->arena, DOUBT_NOT_COMPARED, count,
               "%s could not be compared, such as '%s': %s", number_counted(count, "tensor").text,
               tensor_add_name(&name, diff_tensor(diff, entry, SIDE_FIRST)), entry->note);
    text_free(&name);
}

static void merge_doubts(Diff *diff, const Model *model, const char *side) {
    int start = diff->doubts.list.count;
    doubts_merge(&diff->doubts, &model->doubts);
    for (int i = start; i < diff->doubts.list.count; i++) {
        Doubt *doubt = &diff->doubts.list.items[i];
        doubt->text = arena_printf(&diff->arena, "in the %s source: %s", side, doubt->text);
    }
}

void diff_gather_doubts(Diff *diff) {
    doubts_free(&diff->doubts);
    diff->doubts = (Doubts){0};
    int paired = diff->counts[DIFF_PAIRED];
    if (paired)
        doubts_add(&diff->doubts, &diff->arena, DOUBT_NOT_COMPARED, paired,
                   "the values of %s were not compared", number_counted(paired, "tensor").text);
    if (diff->counts[DIFF_UNREADABLE])
        doubt_unread(diff, diff->counts[DIFF_UNREADABLE]);
    merge_doubts(diff, diff->first, "first");
    merge_doubts(diff, diff->second, "second");
}

Diff *diff_new(const Model *first, const Model *second, const DiffOptions *options, Error *error) {
    Diff *diff = mem_new(Diff);
    *diff = (Diff){
        .first = first, .second = second, .pass = options->pass, .divergence = NONE, .jump = NONE};
    diff->modules = mem_array(DiffChange, model_module_count(first));
    int *partners = arena_array(&diff->arena, int, model_tensor_count(first));
    if (!diff_apply_adapter(diff, error) || !diff_pair_names(diff, options, partners, error) ||
        !list_slices(diff, options, partners, error)) {
        diff_free(diff);
        return NULL;
    }
    diff_set_tolerance(diff, options->tolerance);
    diff_gather_doubts(diff);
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
    doubts_free(&diff->doubts);
    free(diff->modules);
    model_release(diff->applied);
    arena_free(&diff->arena);
    free(diff);
}

bool diff_differs(const Diff *diff) {
    if (diff->merge && diff->merge->verdict == MERGE_SCALED && !diff->tolerance)
        return true;
    for (int i = 0; i < diff->entries.count; i++) {
        const DiffEntry *entry = &diff->entries.items[i];
        if ((entry->status == DIFF_CHANGED || entry->status <= DIFF_RESHAPED) && !entry->harmless)
            return true;
    }
    return false;
}

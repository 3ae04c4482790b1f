#include "analysis/diff/diff.h"

#include "analysis/diff/steps.h"
#include "architecture/purpose.h"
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
    long double a = sqrtl(change->a_squares);
    long double b = sqrtl(change->b_squares);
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

typedef struct {
    Diff *diff;
    const DiffOptions *options;
    bool *used;          /* by glob: it has matched */
    bool *paired[SIDES]; /* by tensor that owns a storage: some name of it has a partner */
    bool one_is_converted;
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
        const char *path = tensor_peek_path(tensor, &listing->path);
        for (int i = 0; i < options->glob_count; i++)
            if (select_matches(options->globs[i], path)) {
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
    entry->harmless = listing->paired[side][storage_owner(model, index)];
    if (tensor->tied_to != NONE) {
        const char *owner = tensor_peek_path(model_tensor(model, tensor->tied_to), &listing->path);
        entry->note = arena_printf(&listing->diff->arena, "tied to %s", owner);
    } else if (entry->harmless) {
        entry->note = "tied to a tensor of both";
    }
}

static void compare_shapes(const Diff *diff, DiffEntry *entry) {
    const Tensor *second = model_tensor(diff->second, entry->second);
    const Array *a = tensor_form(model_tensor(diff->first, entry->first));
    const Array *b = tensor_form(second);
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
        compare_shapes(diff, &entry);
    }
    vec_push(&diff->entries, entry);
    diff->counts[entry.status]++;
}

static void add_entries(Listing *listing, const int *partners) {
    const Model *first = listing->diff->first;
    const Model *second = listing->diff->second;
    bool *taken = mem_array(bool, model_tensor_count(second));
    for (int i = 0; i < model_tensor_count(first); i++)
        if (partners[i] != NONE) {
            taken[partners[i]] = true;
            listing->paired[SIDE_FIRST][storage_owner(first, i)] = true;
            listing->paired[SIDE_SECOND][storage_owner(second, partners[i])] = true;
        }
    for (int at = 0; at < model_tensor_count(first); at++) {
        int i = first->order[at];
        if (model_tensor(first, i)->piece_of == NONE)
            add_entry(listing, i, partners[i]);
    }
    for (int at = 0; at < model_tensor_count(second); at++) {
        int i = second->order[at];
        if (model_tensor(second, i)->piece_of == NONE && !taken[i])
            add_entry(listing, NONE, i);
    }
    free(taken);
}

static bool list_entries(Diff *diff, const DiffOptions *options, const int *partners,
                         Error *error) {
    Listing listing = {.diff = diff,
                       .options = options,
                       .used = arena_array(&diff->arena, bool, options->glob_count),
                       .one_is_converted = diff_converted_side(diff) != NONE};
    for (int side = 0; side < SIDES; side++)
        listing.paired[side] =
            arena_array(&diff->arena, bool, model_tensor_count(diff_model(diff, side)));
    add_entries(&listing, partners);
    text_free(&listing.path);
    for (int i = 0; i < options->glob_count; i++)
        if (!listing.used[i])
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
        bool unmatched = entry->status <= DIFF_RESHAPED;
        if (entry->status == DIFF_CHANGED || (unmatched && !entry->harmless))
            return true;
    }
    return false;
}

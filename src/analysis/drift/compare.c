/* Two checkpoints, module by module. One pass over both gives the change and the norm. */
#include "analysis/diff/diff.h"
#include "analysis/drift/drift.h"
#include "analysis/values/scan.h"
#include "architecture/purpose.h"

#include <math.h>

/* Sums of them. A figure with a part left out would be wrong, so each has a count of those. */
typedef struct {
    Wide now, before, gap;
    int tensors, unread, unpaired;
} Squares;

typedef struct {
    const Model *now;
    Squares *sums;   /* by module */
    bool *is_paired; /* by tensor, as is the next */
    bool *has_norm;
    Error *failure;
} Comparison;

/* Plain arrays count where there is nothing else. Beside parameters they are an optimizer's. */
bool drift_counts(const Model *model, const Tensor *tensor) {
    if (tensor->tied_to != NONE || tensor->piece_of != NONE)
        return false;
    if (tensor_form(tensor)->count == 1 && !purpose_of(model, tensor).learned)
        return false; /* such as the best loss so far */
    bool has_parameters = model_totals(model)->by_kind[KIND_PARAMETER];
    return tensor->kind == (has_parameters ? KIND_PARAMETER : KIND_ARRAY);
}

static void note_failure(const Comparison *comparison, const char *text) {
    if (!*comparison->failure->text)
        error_set(comparison->failure, "%s", text);
}

static void add_pair(const Comparison *comparison, const DiffEntry *entry) {
    const DiffChange *change = &entry->change;
    Squares *sums = &comparison->sums[model_tensor(comparison->now, entry->second)->module];
    if (comparison->is_paired[entry->second]) /* it stands for several that were tied */
        return;
    comparison->is_paired[entry->second] = true;
    sums->before = wide_add(sums->before, change->a_squares);
    sums->gap = wide_add(sums->gap, change->nonfinite ? wide_of(NAN) : change->gap_squares);
    if (change->nonfinite) /* the sums leave those out, so a scan has to tell the norm */
        return;
    comparison->has_norm[entry->second] = true;
    sums->now = wide_add(sums->now, change->b_squares);
}

static bool compare_pairs(const Comparison *comparison, const Model *before, Progress *progress,
                          Error *error) {
    Diff *diff = diff_new(before, comparison->now, &(DiffOptions){0}, &(Error){0});
    if (!diff)
        return true;
    for (int i = 0; i < diff->entries.count; i++) {
        DiffEntry *entry = &diff->entries.items[i];
        bool is_wanted = entry->other && !diff->applied && !entry->is_converted &&
                         drift_counts(diff->second, model_tensor(diff->second, entry->second));
        if (!is_wanted)
            entry->other = NULL;
    }
    bool ok = diff_compare(diff, progress, error);
    for (int i = 0; ok && i < diff->entries.count; i++) {
        const DiffEntry *entry = &diff->entries.items[i];
        if (entry->other && entry->status >= DIFF_SAME)
            add_pair(comparison, entry);
        else if (entry->other && entry->note)
            note_failure(comparison, entry->note);
    }
    diff_free(diff);
    return ok;
}

static void add_scanned(void *context, int index, const Scanned *scanned) {
    const Comparison *comparison = context;
    const Tensor *tensor = model_tensor(comparison->now, index);
    Squares *sums = &comparison->sums[tensor->module];
    const Stats *stats = &scanned->stats;
    if (scanned->failure) {
        sums->unread++;
        note_failure(comparison, scanned->failure);
    } else if (stats->nan || stats->inf) {
        sums->now = wide_add(sums->now, wide_of(stats->nan ? NAN : INFINITY));
    } else if (stats_finite(stats)) {
        sums->now = wide_add(sums->now, wide_square(stats->l2));
    }
}

static bool scan_the_rest(Comparison *comparison, Progress *progress, Error *error) {
    const Model *now = comparison->now;
    IntVec rest = {0};
    for (int i = 0; i < model_tensor_count(now); i++) {
        const Tensor *tensor = model_tensor(now, i);
        if (!drift_counts(now, tensor))
            continue;
        Squares *sums = &comparison->sums[tensor->module];
        sums->tensors++;
        if (!comparison->is_paired[i] || tensor->undecoded)
            sums->unpaired++;
        if (tensor->undecoded) /* its values are codes */
            sums->unread++;
        else if (!comparison->has_norm[i])
            vec_push(&rest, i);
    }
    bool ok = scan_tensors(now, rest.items, rest.count, add_scanned, comparison, progress, error);
    vec_free(&rest);
    return ok;
}

static void add_sums(Squares *into, const Squares *more) {
    into->now = wide_add(into->now, more->now);
    into->before = wide_add(into->before, more->before);
    into->gap = wide_add(into->gap, more->gap);
    into->tensors += more->tensors;
    into->unread += more->unread;
    into->unpaired += more->unpaired;
}

/* What starts as zeros, as a bias does, has no relative change. */
static DriftCell cell_of(const Squares *sums) {
    DriftCell cell = {{DRIFT_UNKNOWN, DRIFT_UNKNOWN}};
    if (!sums->tensors || sums->unread)
        return cell;
    cell.figures[DRIFT_NORM] = wide_value(wide_root(sums->now));
    if (sums->unpaired)
        return cell;
    if (sums->gap.value == 0 || isnan(sums->gap.value))
        cell.figures[DRIFT_CHANGE] = sums->gap.value;
    else if (sums->before.value > 0)
        cell.figures[DRIFT_CHANGE] = wide_value(wide_root(wide_divide(sums->gap, sums->before)));
    return cell;
}

bool drift_compare(const Model *before, const Model *now, DriftCell *cells, Error *failure,
                   Progress *progress, Error *error) {
    Arena arena = {0};
    int tensors = model_tensor_count(now);
    Comparison comparison = {now, arena_array(&arena, Squares, model_module_count(now)),
                             arena_array(&arena, bool, tensors), arena_array(&arena, bool, tensors),
                             failure};
    bool ok = (!before || compare_pairs(&comparison, before, progress, error)) &&
              scan_the_rest(&comparison, progress, error);
    for (int module = model_module_count(now) - 1; ok && module >= ROOT_MODULE; module--) {
        cells[module] = cell_of(&comparison.sums[module]);
        if (module != ROOT_MODULE)
            add_sums(&comparison.sums[model_module(now, module)->parent], &comparison.sums[module]);
    }
    arena_free(&arena);
    return ok;
}

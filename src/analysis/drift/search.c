#include "analysis/drift/search.h"

#include "analysis/diff/diff.h"
#include "source/run/run.h"

#include <math.h>

enum { SAMPLE = 4096 }; /* values */

static const double GROWN = 1.4; /* times its norm, by a step as long as itself at a right angle */

static bool is_stopped(Progress *progress) {
    return !progress_step(progress, 0, &(Error){0});
}

static bool is_sampled(const Model *model, int index) {
    const Tensor *tensor = model_tensor(model, index);
    return tensor_form(tensor)->rank > 1 && !tensor->undecoded && drift_counts(model, tensor);
}

/* The norm of a tensor's first values: infinite if they have NaN or Inf, and NaN if not known. */
static double sample_norm(const Model *model, int index) {
    if (index == NONE)
        return NAN;
    const Array *array = tensor_array(model_tensor(model, index));
    int64_t count = MIN(array->count, SAMPLE);
    float values[SAMPLE];
    if (!count || !array_read_floats(array, 0, count, values, &(Error){0}))
        return NAN;
    double squares = 0;
    for (int i = 0; i < count; i++)
        squares += (double)values[i] * values[i];
    return isfinite(squares) ? sqrt(squares) : INFINITY;
}

static double sample_norm_in(const Model *other, const Model *model, int index) {
    Text scratch = {0};
    int match = model_find_tensor(other, tensor_peek_path(model_tensor(model, index), &scratch));
    text_free(&scratch);
    return sample_norm(other, match);
}

/* The matrix of `last` that has grown most since `first`, or NONE if none can be compared. */
static int find_suspect(const Model *first, const Model *last, double *most, Progress *progress) {
    int suspect = NONE;
    for (int i = 0; i < model_tensor_count(last) && !is_stopped(progress); i++) {
        double before = is_sampled(last, i) ? sample_norm_in(first, last, i) : NAN;
        double growth = before > 0 ? sample_norm(last, i) / before : NAN;
        if (growth > *most) {
            *most = growth;
            suspect = i;
        }
    }
    return suspect;
}

/* The norm of a sample in each snapshot up to `last`, which is open as `end`. The caller frees it.
 */
static double *trace_suspect(const Model *model, int last, const Model *end, int suspect,
                             Progress *progress) {
    double *norms = mem_array(double, last + 1);
    for (int i = 0; i <= last && !is_stopped(progress); i++) {
        Model *each = snapshot_open_alone(model, i, progress, &(Error){0});
        norms[i] = each ? sample_norm_in(each, end, suspect) : NAN;
        model_release(each);
    }
    return norms;
}

/* Growth that slows down, as from a start near zero, is no leap. Nor is one that is undone. */
static bool leaps_at(const double *norms, int at, int last) {
    double growth = norms[at] / norms[at - 1];
    bool slows_down = at > 1 && growth < norms[at - 1] / norms[at - 2];
    return growth > GROWN && !slows_down && norms[last] >= sqrt(norms[at] * norms[at - 1]);
}

/* Other weights may have jumped before the suspect did. */
static DriftJump prove_jump(Drift *drift, int snapshot, Progress *progress) {
    DriftJump earliest = {0};
    for (int at = snapshot; at > 0; at--) {
        DriftJump jump = drift_measure_jump(drift, at, progress);
        if (!jump.modules)
            break;
        earliest = jump;
    }
    return earliest;
}

static DriftJump prove_first_leap(const Model *model, const double *norms, int last,
                                  Progress *progress) {
    DriftJump jump = {0};
    Drift *drift = drift_new(model);
    for (int at = 1; at <= last && !jump.modules; at++)
        if (leaps_at(norms, at, last))
            jump = prove_jump(drift, at, progress);
    drift_release(drift);
    return jump;
}

bool drift_search_jump(const Model *model, int last, DriftJump *jump, Progress *progress) {
    *jump = (DriftJump){0};
    if (last < 1 || model->store->is_remote)
        return false;
    Model *start = snapshot_open_alone(model, 0, progress, &(Error){0});
    Model *end = snapshot_open_alone(model, last, progress, &(Error){0});
    double growth = 0;
    int suspect = start && end ? find_suspect(start, end, &growth, progress) : NONE;
    model_release(start);
    if (suspect != NONE && growth > GROWN) {
        double *norms = trace_suspect(model, last, end, suspect, progress);
        *jump = prove_first_leap(model, norms, last, progress);
        free(norms);
    }
    model_release(end);
    return suspect != NONE;
}

static bool samples_agree(const Model *model, const Model *other, Progress *progress) {
    for (int i = 0; i < model_tensor_count(model); i++) {
        if (!is_sampled(model, i))
            continue;
        double theirs = sample_norm_in(other, model, i);
        if (is_stopped(progress) || (!isnan(theirs) && theirs != sample_norm(model, i)))
            return false;
    }
    return true;
}

/* `other` may have more, such as its optimizer's state. */
static bool is_copy_of(const Model *model, const Model *other, Progress *progress) {
    Diff *diff = diff_new(model, other, &(DiffOptions){0}, &(Error){0});
    bool is_copy = diff && diff_compare(diff, progress, &(Error){0}) && diff->counts[DIFF_SAME];
    for (int i = 0; is_copy && i < diff->entries.count; i++) {
        const DiffEntry *entry = &diff->entries.items[i];
        is_copy = entry->status == DIFF_SAME || entry->status == DIFF_ADDED || entry->harmless;
    }
    diff_free(diff);
    return is_copy;
}

int drift_search_original(const Model *model, int last, Progress *progress) {
    for (int at = last; at >= 0 && !model->store->is_remote && !is_stopped(progress); at--) {
        Model *each = snapshot_open_alone(model, at, progress, &(Error){0});
        bool is_original =
            each && samples_agree(model, each, progress) && is_copy_of(model, each, progress);
        model_release(each);
        if (is_original)
            return at;
    }
    return NONE;
}

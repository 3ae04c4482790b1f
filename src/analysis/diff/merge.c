#include "analysis/diff/merge_sums.h"
#include "analysis/diff/steps.h"
#include "architecture/gguf/conversion.h"
#include "architecture/names/roles.h"
#include "architecture/purpose.h"
#include "source/adapter/adapter.h"
#include "tensor/low_rank.h"
#include "tensor/permuted.h"
#include "tensor/slice.h"
#include "tensor/strided.h"

#include <float.h>
#include <math.h>

#define PRODUCT_SLACK 1e-4  /* of the change's L2: programs add its terms in different orders */
#define NORM_SLACK 0x1p-20f /* of a value, for the same in DoRA's norms */
#define SCALE_SLACK 0.02
#define COARSE_SCALE_SLACK 0.25 /* DoRA in 16 bits rounds a whole row alike */
#define NOISE_SLACK 5           /* standard deviations */
#define NAMED_SCALE_SLACK 0.05  /* for calling a scale none, or twice */

typedef struct MergePair {
    bool is_measured, is_adapted;
    bool is_quantized;   /* on some side, so that no unit in the last place bounds the gap */
    const Array *before; /* the base's values, in the entry's order; NULL for none */
    Allowance allowance;
    MergeSums sums;
} MergePair;

/* The unit is 0 for a type that has no last place. */
static Precision precision_of(const DType *dtype) {
    static const struct {
        const DType *dtype;
        Precision precision;
    } precisions[] = {
        {DTYPE(F64), {FLT_EPSILON, FLT_MIN}}, /* the change is added in single precision */
        {DTYPE(F32), {FLT_EPSILON, FLT_MIN}}, {DTYPE(BF16), {0x1p-7f, FLT_MIN}},
        {DTYPE(F16), {0x1p-10f, 0x1p-14f}},   {DTYPE(F8E4M3), {0x1p-3f, 0x1p-6f}},
        {DTYPE(F8E5M2), {0x1p-2f, 0x1p-14f}},
    };
    for (int i = 0; i < COUNT_OF(precisions); i++)
        if (precisions[i].dtype == dtype)
            return precisions[i].precision;
    return (Precision){0};
}

bool diff_apply_adapter(Diff *diff, Error *error) {
    if (!adapter_is_alone(diff->second) || adapter_is_inside(diff->first))
        return true;
    diff->applied = adapter_applied_copy(diff->first, diff->second, error);
    if (!diff->applied)
        return false;
    diff->second = diff->applied;
    for (int i = 0; i < diff->applied->notes.count; i++)
        vec_push(&diff->notes, diff->applied->notes.items[i]);
    return true;
}

static bool holds_reals(const Array *array) {
    return array->dtype && (array->dtype->repr == REPR_F32 || array->dtype->repr == REPR_F64);
}

static const Array *base_values(Diff *diff, const DiffEntry *entry, const Array *before) {
    bool is_reordered = permuted_alike(diff_own_array(diff, entry), entry->other);
    if (!before || !holds_reals(before) || is_reordered || (entry->changes & CHANGE_SHIFTED))
        return NULL;
    if (entry->place)
        before = strided_view(&diff->arena, before, entry->place);
    if (!entry->is_sliced)
        return before;
    const Meanings *meanings = entry->meanings;
    return slice_parse(&diff->arena, before, entry->slice, &meanings, &(Error){0});
}

static void prepare_pair(Diff *diff, const DiffEntry *entry, MergePair *pair) {
    const AdaptedTensor *adapted = &diff->first->adapted->tensors[entry->first];
    pair->is_adapted = adapted->is_changed;
    if (!entry->other || !holds_reals(diff_own_array(diff, entry)) || !holds_reals(entry->other))
        return;
    const DType *own = tensor_form(diff_tensor(diff, entry, SIDE_FIRST))->dtype;
    const DType *stored = tensor_form(diff_tensor(diff, entry, SIDE_SECOND))->dtype;
    pair->is_measured = pair->is_adapted || own != stored;
    pair->before = base_values(diff, entry, adapted->before);
    Precision precision = precision_of(stored);
    Precision of_base = precision_of(adapted->before ? adapted->before->dtype : own);
    pair->is_quantized = !precision.unit || !of_base.unit;
    if (precision.unit && of_base.unit > precision.unit) {
        float least = precision.least_normal * precision.unit / of_base.unit;
        pair->allowance.earlier = (Precision){of_base.unit, fmaxf(of_base.least_normal, least)};
    }
    pair->allowance.stored = precision.unit ? precision : precision_of(DTYPE(F32));
    /* PEFT computes the change in the type of the factors. */
    pair->allowance.of_change = precision_of(adapted->factors).unit;
    if (adapted->is_rescaled)
        pair->allowance.of_value = fmaxf(2 * pair->allowance.of_change, NORM_SLACK);
}

static bool brings_a_classifier(const Model *model) {
    for (int i = 0; i < model_tensor_count(model); i++) {
        const AdaptedTensor *adapted = &model->adapted->tensors[i];
        if (adapted->is_changed && !adapted->before &&
            role_of_tensor(model, model_tensor(model, i)).slot == SLOT_CLASSIFIER)
            return true;
    }
    return false;
}

/* A merge is loaded and saved again, which drops what the model's class has no use for. */
static void excuse_lone(const Diff *diff, DiffEntry *entry, bool has_new_head) {
    bool is_removed = entry->status == DIFF_REMOVED;
    if (entry->harmless || (!is_removed && entry->status != DIFF_ADDED) ||
        (is_removed && diff->first->adapted->tensors[entry->first].is_changed))
        return;
    int side = is_removed ? SIDE_FIRST : SIDE_SECOND;
    const Tensor *tensor = diff_tensor(diff, entry, side);
    Slot slot = role_of_tensor(diff_model(diff, side), tensor).slot;
    bool is_of_head = slot == SLOT_POOLER || (slot >= SLOT_HEAD_DENSE && slot <= SLOT_CLASSIFIER);
    if (purpose_is_leftover(tensor))
        entry->note = "loaders do not read it";
    else if (is_removed && has_new_head && is_of_head)
        entry->note = "the adapter replaces this head";
    else
        return;
    entry->harmless = true;
}

void merge_begin(Diff *diff) {
    if (!diff->first->adapted || diff->applied)
        return;
    bool has_new_head = brings_a_classifier(diff->first);
    for (int i = 0; i < diff->entries.count; i++)
        excuse_lone(diff, &diff->entries.items[i], has_new_head);
    diff->merge = arena_new(&diff->arena, Merge);
    diff->merge->pairs = arena_array(&diff->arena, MergePair, diff->entries.count);
    for (int i = 0; i < diff->entries.count; i++)
        if (diff->entries.items[i].first != NONE)
            prepare_pair(diff, &diff->entries.items[i], &diff->merge->pairs[i]);
}

static const float *whole_tile(const Slab *slab, int64_t at, float *room) {
    int count = slab_tile(slab, at);
    if (count == TILE && slab->kernels.widen)
        return slab_floats(slab, at, count, room);
    double reals[TILE];
    slab_reals(slab, at, count, reals);
    for (int i = 0; i < TILE; i++)
        room[i] = i < count ? (float)reals[i] : 0;
    return room;
}

bool merge_add_slabs(const Diff *diff, int entry, const Slab *slabs, MergeSums *sums,
                     Error *error) {
    const MergePair *pair = diff->merge ? &diff->merge->pairs[entry] : NULL;
    if (!pair || !pair->is_measured)
        return true;
    float *base = pair->is_adapted ? mem_array(float, slabs->count + TILE) : NULL;
    bool ok =
        !pair->before || array_read_floats(pair->before, slabs->first, slabs->count, base, error);
    for (int64_t at = 0; ok && at < slabs->count; at += TILE) {
        _Alignas(64) float rooms[SIDES][TILE];
        const float *adapted = whole_tile(&slabs[SIDE_FIRST], at, rooms[SIDE_FIRST]);
        const float *merged = whole_tile(&slabs[SIDE_SECOND], at, rooms[SIDE_SECOND]);
        merge_sum_tile(sums, &pair->allowance, base ? base + at : adapted, adapted, merged);
    }
    free(base);
    return ok;
}

static void add_sums(MergeSums *sums, const MergeSums *more) {
    sums->change_squares += more->change_squares;
    sums->beyond_squares += more->beyond_squares;
    sums->wild += more->wild;
    sums->found += more->found;
    sums->expected += more->expected;
    sums->expected_late += more->expected_late;
    sums->noise_squares += more->noise_squares;
    sums->gain_squares += more->gain_squares;
    sums->unit_squares += more->unit_squares;
}

void merge_add_part(Diff *diff, int entry, const MergeSums *part) {
    if (diff->merge)
        add_sums(&diff->merge->pairs[entry].sums, part);
}

static double remainder_of(const MergeSums *sums) {
    if (sums->wild)
        return INFINITY;
    return sums->change_squares > 0 ? sqrt(sums->beyond_squares / sums->change_squares) : NAN;
}

static double scale_of(const MergeSums *sums) {
    return sums->expected > 0 ? sums->found / sums->expected : NAN;
}

static const MergeSums *sums_of(const Diff *diff, const DiffEntry *entry) {
    return &diff->merge->pairs[entry - diff->entries.items].sums;
}

double merge_remainder(const Diff *diff, const DiffEntry *entry) {
    return diff->merge ? remainder_of(sums_of(diff, entry)) : NAN;
}

double merge_scale(const Diff *diff, const DiffEntry *entry) {
    return diff->merge ? scale_of(sums_of(diff, entry)) : NAN;
}

static bool has_right_scale(const MergeSums *sums, double slack) {
    double margin = slack * fabs(sums->expected) + NOISE_SLACK * sqrt(sums->noise_squares);
    return sums->found >= fmin(sums->expected, sums->expected_late) - margin &&
           sums->found <= fmax(sums->expected, sums->expected_late) + margin;
}

static double scale_slack(const MergePair *pair) {
    return pair->allowance.of_value > NORM_SLACK ? COARSE_SCALE_SLACK : SCALE_SLACK;
}

static bool is_right(const MergePair *pair, const DiffEntry *entry) {
    const MergeSums *sums = &pair->sums;
    if (entry->status == DIFF_SAME)
        return true;
    return entry->status > DIFF_SAME && pair->is_measured && !entry->change.broken && !sums->wild &&
           sqrt(sums->beyond_squares) <= PRODUCT_SLACK * sqrt(sums->change_squares) &&
           has_right_scale(sums, scale_slack(pair));
}

bool merge_is_right(const Diff *diff, const DiffEntry *entry) {
    return diff->merge && is_right(&diff->merge->pairs[entry - diff->entries.items], entry);
}

/* True when some multiple of the change is all that the base has gained, but for rounding. */
static bool is_only_scaled(const MergeSums *sums) {
    double rest = sums->gain_squares - sums->found * sums->found / sums->change_squares;
    double allowed = NAMED_SCALE_SLACK * NAMED_SCALE_SLACK * sums->change_squares;
    return !sums->wild && rest <= sums->unit_squares + allowed;
}

/* The entries that the adapter changes, together. */
typedef struct {
    MergeSums all;
    double scale_slack;
    double least_scale, most_scale;
} Tally;

static void judge_entry(Diff *diff, DiffEntry *entry, const MergePair *pair, Tally *tally) {
    Merge *merge = diff->merge;
    if (entry->harmless)
        return;
    bool right = is_right(pair, entry);
    if (right && entry->status == DIFF_CHANGED)
        diff_set_status(diff, entry, DIFF_CLOSE);
    if (!pair->is_adapted) {
        if (!right)
            merge->others++;
        return;
    }
    merge->adapted++;
    add_sums(&tally->all, &pair->sums);
    tally->all.wild += entry->change.broken;
    tally->scale_slack = fmax(tally->scale_slack, scale_slack(pair));
    tally->least_scale = fmin(tally->least_scale, scale_of(&pair->sums));
    tally->most_scale = fmax(tally->most_scale, scale_of(&pair->sums));
    if (right)
        return;
    if (entry->status == DIFF_UNREADABLE || (pair->is_quantized && !entry->change.broken)) {
        merge->unsure++;
        return;
    }
    merge->wrong++;
    if (fabs(scale_of(&pair->sums)) <= NAMED_SCALE_SLACK && is_only_scaled(&pair->sums))
        merge->absent++;
}

static MergeVerdict verdict_of(const Merge *merge, const Tally *tally) {
    bool is_scaled = !has_right_scale(&tally->all, tally->scale_slack);
    if (!merge->wrong && merge->unsure)
        return MERGE_UNSURE;
    if (!merge->wrong && !is_scaled)
        return merge->others ? MERGE_OTHERS_DIFFER : MERGE_RIGHT;
    if (!merge->wrong) /* each tensor alone is too small to tell */
        return MERGE_SCALED;
    bool is_even = tally->most_scale - tally->least_scale <= fabs(merge->scale - 1) / 2;
    if (!is_scaled || !is_even || !is_only_scaled(&tally->all))
        return MERGE_WRONG;
    if (fabs(merge->scale) <= NAMED_SCALE_SLACK)
        return MERGE_ABSENT;
    return fabs(merge->scale - 2) <= 2 * NAMED_SCALE_SLACK ? MERGE_TWICE : MERGE_SCALED;
}

static bool leaves_some_out(const Diff *diff) {
    const Model *model = diff->first;
    bool *is_listed = mem_array(bool, model_tensor_count(model));
    for (int i = 0; i < diff->entries.count; i++) {
        const DiffEntry *entry = &diff->entries.items[i];
        if (entry->first != NONE && !entry->is_sliced)
            is_listed[entry->first] = true;
    }
    bool found = false;
    for (int i = 0; i < model_tensor_count(model); i++)
        found = found || (model->adapted->tensors[i].is_changed && !is_listed[i]);
    free(is_listed);
    return found;
}

void merge_finish(Diff *diff) {
    Merge *merge = diff->merge;
    if (!merge)
        return;
    Tally tally = {.least_scale = NAN, .most_scale = NAN};
    for (int i = 0; i < diff->entries.count; i++)
        judge_entry(diff, &diff->entries.items[i], &merge->pairs[i], &tally);
    merge->remainder = remainder_of(&tally.all);
    merge->scale = scale_of(&tally.all);
    merge->is_partial = leaves_some_out(diff);
    merge->verdict = verdict_of(merge, &tally);
}

/* Compares the values of the pairs. */
#include "analysis/diff/merge.h"
#include "analysis/diff/steps.h"
#include "analysis/values/sweep.h"
#include "architecture/exported.h"
#include "architecture/pytree.h"
#include "live/pair.h"
#include "model/select.h"
#include "tensor/permuted.h"

#include <float.h>
#include <math.h>

typedef struct {
    DiffChange change;
    Stats same; /* of the slabs whose bytes are equal: they only add to the norms */
    MergeSums merge;
} Partial;

static double size_of(Number number) {
    return number.imaginary ? hypot(number.real, number.imaginary) : fabs(number.real);
}

static bool is_finite(Number number) {
    return isfinite(number.real) && isfinite(number.imaginary);
}

static double dot(Number a, double a_scale, Number b, double b_scale) {
    return a.real * a_scale * (b.real * b_scale) + a.imaginary * a_scale * (b.imaginary * b_scale);
}

/* The power of two that brings `largest` near 1. */
static double scale_for(double largest) {
    return ldexp(1, -ilogb(CLAMP(largest, DBL_MIN, DBL_MAX)));
}

/* The decoded values of one tile of both sides. */
typedef struct {
    _Alignas(double) char values[SIDES][TILE * REPR_LARGEST];
    Repr reprs[SIDES];
} Tiles;

/* The greatest magnitudes among the pairs that are finite. */
typedef struct {
    double a, b, gap;
} Largest;

static Number tile_number(const Tiles *tiles, int side, int index) {
    return number_at(tiles->reprs[side], tiles->values[side], index);
}

static Largest count_changes(DiffChange *change, const Tiles *tiles, int64_t first) {
    Largest largest = {0};
    for (int i = 0; i < change->count; i++) {
        Number a = tile_number(tiles, SIDE_FIRST, i);
        Number b = tile_number(tiles, SIDE_SECOND, i);
        double gap = size_of(number_gap(a, b));
        if (gap != 0)
            change->changed++;
        if (is_finite(a) && is_finite(b)) {
            largest.a = MAX(largest.a, size_of(a));
            largest.b = MAX(largest.b, size_of(b));
            largest.gap = MAX(largest.gap, gap);
        } else if (gap != 0) {
            change->broken++;
            gap = INFINITY;
        }
        if (!is_finite(a) || !is_finite(b))
            change->nonfinite++;
        if (gap > change->widest_gap) {
            change->widest_gap = gap;
            change->widest_at = first + i;
        }
    }
    return largest;
}

/* Scales the values to about 1, so that their squares fit double precision. */
static void sum_squares(DiffChange *change, const Tiles *tiles, Largest largest) {
    double a_scale = scale_for(largest.a);
    double b_scale = scale_for(largest.b);
    double gap_scale = scale_for(largest.gap);
    double a_squares = 0;
    double b_squares = 0;
    double products = 0;
    double gap_squares = 0;
    for (int i = 0; i < change->count; i++) {
        Number a = tile_number(tiles, SIDE_FIRST, i);
        Number b = tile_number(tiles, SIDE_SECOND, i);
        if (!is_finite(a) || !is_finite(b))
            continue;
        Number gap = number_gap(a, b);
        a_squares += dot(a, a_scale, a, a_scale);
        b_squares += dot(b, b_scale, b, b_scale);
        products += dot(a, a_scale, b, b_scale);
        gap_squares += dot(gap, gap_scale, gap, gap_scale);
    }
    change->a_squares = (Wide){a_squares, -2 * ilogb(a_scale)};
    change->b_squares = (Wide){b_squares, -2 * ilogb(b_scale)};
    change->products = (Wide){products, -ilogb(a_scale) - ilogb(b_scale)};
    change->gap_squares = (Wide){gap_squares, -2 * ilogb(gap_scale)};
}

/* For values of any type and size. */
static DiffChange compare_carefully(const Slab *slabs, int64_t at) {
    Tiles tiles;
    DiffChange change = {.count = slab_tile(slabs, at)};
    for (int side = 0; side < SIDES; side++) {
        tiles.reprs[side] = slabs[side].dtype->repr;
        slab_decode(&slabs[side], at, (int)change.count, tiles.values[side]);
    }
    Largest largest = count_changes(&change, &tiles, slabs->first + at);
    sum_squares(&change, &tiles, largest);
    return change;
}

static bool can_trust(const Kernels *kernels, double squares, const float *values) {
    return squares_fit_floats(squares) || (squares == 0 && kernels->sum(values).zeros == TILE);
}

/* False if single precision will not do. The widest gap is located only if it is a new record. */
static bool compare_quickly(DiffChange *total, const Slab *slabs, int64_t at) {
    _Alignas(64) float rooms[2][TILE];
    const Kernels *kernels = &slabs->kernels;
    const float *a = slab_floats(&slabs[0], at, TILE, rooms[0]);
    const float *b = slab_floats(&slabs[1], at, TILE, rooms[1]);
    PairSums sums = kernels->sum_pair(a, b);
    if (!can_trust(kernels, sums.a_squares, a) || !can_trust(kernels, sums.b_squares, b) ||
        (sums.changed && !squares_fit_floats(sums.gap_squares)))
        return false;
    DiffChange change = {.count = TILE,
                         .changed = sums.changed,
                         .a_squares = wide_of(sums.a_squares),
                         .b_squares = wide_of(sums.b_squares),
                         .products = wide_of(sums.products),
                         .gap_squares = wide_of(sums.gap_squares)};
    if (sums.widest_gap > (float)total->widest_gap) {
        int i = 0;
        while (i < TILE - 1 && fabsf(b[i] - a[i]) != sums.widest_gap)
            i++;
        change.widest_gap = fabs((double)b[i] - a[i]);
        change.widest_at = slabs->first + at + i;
    }
    change_merge(total, &change);
    return true;
}

static void compare_slabs(Partial *part, const Slab *slabs) {
    const DType *dtype = slabs->dtype;
    if (dtype == slabs[1].dtype &&
        memcmp(slabs[0].data, slabs[1].data, dtype_bytes(dtype, slabs->count)) == 0) {
        stats_add_slab(&part->same, slabs);
        return;
    }
    bool narrow = slabs[0].kernels.widen && slabs[1].kernels.widen;
    for (int64_t at = 0; at < slabs->count; at += TILE) {
        bool whole_tile = slab_tile(slabs, at) == TILE;
        if (narrow && whole_tile && compare_quickly(&part->change, slabs, at))
            continue;
        DiffChange change = compare_carefully(slabs, at);
        change_merge(&part->change, &change);
    }
}

/* The slabs hold pointers to strings. */
static void compare_texts(DiffChange *change, const Slab *slabs) {
    const char *const *a = (const char *const *)slabs[0].data;
    const char *const *b = (const char *const *)slabs[1].data;
    for (int64_t i = 0; i < slabs->count; i++) {
        DiffChange one = {.count = 1};
        if (!text_equal(a[i], b[i])) {
            one.changed = 1;
            one.broken = 1;
            one.widest_gap = INFINITY;
            one.widest_at = slabs->first + i;
        }
        change_merge(change, &one);
    }
}

/* What is read of one side. Two that are stored in the same order are compared in that order. */
static const Array *side_array(const Diff *diff, const DiffEntry *entry, int side) {
    const Array *first = diff_own_array(diff, entry);
    const Array *array = side == SIDE_FIRST ? first : entry->other;
    return permuted_alike(first, entry->other) ? permuted_any_order(array) : array;
}

static bool blame(const Diff *diff, const DiffEntry *entry, int side, Error *error) {
    return select_blame(diff_model(diff, side), diff_tensor(diff, entry, side), error);
}

static bool check_comparable(const Diff *diff, const DiffEntry *entry, Error *error) {
    const Array *arrays[] = {diff_own_array(diff, entry), entry->other};
    for (int side = 0; side < SIDES; side++)
        if (!array_check_readable(arrays[side], error))
            return blame(diff, entry, side, error);
    if ((arrays[0]->dtype->repr == REPR_TEXT) == (arrays[1]->dtype->repr == REPR_TEXT))
        return true;
    error_set(error, "text cannot be compared with numbers");
    return blame(diff, entry, SIDE_FIRST, error);
}

/* The two sides share the cache. */
static int64_t grain_of(const Array *a, const Array *b) {
    return MAX(MIN(slab_cached_grain(a), slab_cached_grain(b)) / TILE / 2, 1) * TILE;
}

/* A side that is slow to read in short runs, as a transposed one is, is read a *band* of steps at a
 * time. The same number of steps serves both sides. */
static int64_t round_band(int64_t long_run, int64_t grain) {
    return MAX(ceil_div(long_run, grain), 1) * grain;
}

static Extent extent_of(void *context, int item) {
    const Diff *diff = context;
    const DiffEntry *entry = &diff->entries.items[item];
    Error ignored;
    if (!entry->other || !check_comparable(diff, entry, &ignored))
        return (Extent){0, 1, 0};
    const Array *a = side_array(diff, entry, SIDE_FIRST);
    const Array *b = side_array(diff, entry, SIDE_SECOND);
    int64_t grain = grain_of(a, b);
    return (Extent){entry->other->count, grain, round_band(MAX(a->long_run, b->long_run), grain)};
}

/* How many elements of one side the step at `first` reads: its own, a band, or none. */
static int64_t count_to_read(const Array *const *arrays, int side, int64_t first, int64_t count) {
    const Array *array = arrays[side];
    if (!array->long_run)
        return count;
    int64_t grain = grain_of(arrays[SIDE_FIRST], arrays[SIDE_SECOND]);
    int64_t band =
        round_band(MAX(arrays[SIDE_FIRST]->long_run, arrays[SIDE_SECOND]->long_run), grain);
    if (first % band)
        return 0;
    band = round_band(slab_long_run(array, slab_type(array)->block_bytes), band);
    return first % band ? 0 : MIN(band, array->count - first);
}

static void add_needs(void *context, int item, int64_t first, int64_t count, Needs *needs) {
    const Diff *diff = context;
    const DiffEntry *entry = &diff->entries.items[item];
    const Array *arrays[] = {side_array(diff, entry, SIDE_FIRST),
                             side_array(diff, entry, SIDE_SECOND)};
    for (int side = 0; side < SIDES; side++)
        array_add_run_needs(arrays[side], first, count_to_read(arrays, side, first, count), needs);
}

static bool is_remote(void *context, int item) {
    const Diff *diff = context;
    const DiffEntry *entry = &diff->entries.items[item];
    return array_is_remote(diff_own_array(diff, entry)) || array_is_remote(entry->other);
}

/* `parts` get the step's elements, which lie in its slabs. */
static bool read_sides(const Diff *diff, const DiffEntry *entry, const Step *step, Slab *parts,
                       Error *error) {
    const Array *arrays[] = {side_array(diff, entry, SIDE_FIRST),
                             side_array(diff, entry, SIDE_SECOND)};
    LivePair pair;
    live_pair_begin(&pair, arrays);
    bool ok = true;
    for (int side = 0; ok && side < SIDES; side++) {
        int64_t count = count_to_read(arrays, side, step->first, step->count);
        ok = !count || slab_read(&step->slabs[side], arrays[side], step->first, count, error) ||
             blame(diff, entry, side, error);
        if (ok)
            parts[side] = slab_part(&step->slabs[side], step->first, step->count);
    }
    live_pair_end(&pair);
    return ok;
}

static bool take_step(void *context, const Step *step, Error *error) {
    const Diff *diff = context;
    const DiffEntry *entry = &diff->entries.items[step->item];
    Partial *part = step->part;
    if (step->opens_part)
        part->same = stats_none();
    if (!step->count)
        return !entry->other || check_comparable(diff, entry, error);
    Slab slabs[SIDES];
    if (!read_sides(diff, entry, step, slabs, error))
        return false;
    if (entry->other->dtype->repr == REPR_TEXT)
        compare_texts(&part->change, slabs);
    else
        compare_slabs(part, slabs);
    return merge_add_slabs(diff, step->item, slabs, &part->merge, error);
}

static DiffStatus status_of(const DiffChange *change, double tolerance) {
    if (!change->changed)
        return DIFF_SAME;
    return tolerance > 0 && change_error(change) <= tolerance ? DIFF_CLOSE : DIFF_CHANGED;
}

void diff_set_tolerance(Diff *diff, double tolerance) {
    diff->tolerance = isnan(tolerance) ? 0 : tolerance;
    diff->tolerance_of = NULL;
    if (diff->pass && isnan(tolerance))
        divergence_default_tolerance(diff);
    for (int i = 0; i < diff->entries.count; i++) {
        DiffEntry *entry = &diff->entries.items[i];
        if (entry->status >= DIFF_CLOSE && !merge_is_right(diff, entry))
            diff_set_status(diff, entry, status_of(&entry->change, diff->tolerance));
    }
    if (diff->pass && diff->compared)
        divergence_find(diff);
}

bool diff_parse_tolerance(const char *text, double *tolerance) {
    char *end;
    *tolerance = strtod(text, &end);
    return end != text && !*end && *tolerance >= 0;
}

static void add_part(DiffChange *change, const Partial *part) {
    Wide squares = wide_square(stats_finite(&part->same) ? part->same.l2 : 0);
    DiffChange same = {.count = part->same.count,
                       .nonfinite = part->same.nan + part->same.inf,
                       .a_squares = squares,
                       .b_squares = squares,
                       .products = squares};
    change_merge(change, &part->change);
    change_merge(change, &same);
}

static void conclude(Diff *diff, int item, const Partial *parts, int count, const Error *failure) {
    DiffEntry *entry = &diff->entries.items[item];
    if (!entry->other) {
        if (entry->status == DIFF_PAIRED)
            diff_set_status(diff, entry, DIFF_UNREADABLE);
        return;
    }
    for (int i = 0; i < count && !failure; i++) {
        add_part(&entry->change, &parts[i]);
        merge_add_part(diff, item, &parts[i].merge);
    }
    const Permutation *permutation = permuted_alike(diff_own_array(diff, entry), entry->other);
    if (permutation)
        entry->change.widest_at = permuted_position(permutation, entry->change.widest_at);
    if (failure)
        entry->note = arena_string(&diff->arena, failure->text);
    diff_set_status(diff, entry,
                    failure ? DIFF_UNREADABLE : status_of(&entry->change, diff->tolerance));
}

static void finish(void *context, int item, const void *results, int count, const Error *failure) {
    Diff *diff = context;
    conclude(diff, item, results, count, failure);
    if (diff->on_entry)
        diff->on_entry(diff->context, &diff->entries.items[item]);
}

/* A step count, a generator's state or a mask would swamp the norms of the weights beside it. */
static DiffChange share_of_module(const Tensor *tensor, DiffChange change) {
    const Array *array = tensor_form(tensor);
    bool is_counter = array->dtype && (array->count == 1 ||
                                       (array->rank < 2 && !repr_is_floating(array->dtype->repr)));
    bool is_learned = tensor->kind == KIND_PARAMETER && !exported_is_constant(tensor);
    if (!is_learned && (is_counter || !change.changed))
        change.a_squares = change.b_squares = change.products = change.gap_squares = wide_of(0);
    return change;
}

bool diff_stands_aside(const Diff *diff, const DiffEntry *entry) {
    return diff->has_weights && entry->first != NONE &&
           model_tensor(diff->first, entry->first)->kind == KIND_ARRAY;
}

static void find_weights(Diff *diff) {
    const Model *model = diff->first;
    if (diff->pass || !pytree_is_of_jax(model))
        return;
    bool *has_weights = arena_array(&diff->arena, bool, model_module_count(model));
    bool has_state = false;
    for (const DiffEntry *entry = diff->entries.items; entry < vec_end(&diff->entries); entry++) {
        if (!entry->other)
            continue;
        const Tensor *tensor = model_tensor(model, entry->first);
        has_state |= tensor->kind == KIND_ARRAY;
        has_weights[tensor->module] |= tensor->kind != KIND_ARRAY;
    }
    for (int module = model_module_count(model) - 1; module > ROOT_MODULE; module--)
        has_weights[model_module(model, module)->parent] |= has_weights[module];
    if (has_state && has_weights[ROOT_MODULE])
        diff->has_weights = has_weights;
}

bool diff_compare(Diff *diff, Progress *progress, Error *error) {
    diff_settle_transposes(diff);
    merge_begin(diff);
    Sweep sweep = {diff->entries.count, sizeof(Partial), extent_of, take_step, finish,
                   add_needs,           is_remote,       diff};
    if (!sweep_run(&sweep, progress, error))
        return false;
    const Model *model = diff->first;
    find_weights(diff);
    for (int i = 0; i < diff->entries.count; i++) {
        const DiffEntry *entry = &diff->entries.items[i];
        if (!entry->other)
            continue;
        const Tensor *tensor = model_tensor(model, entry->first);
        DiffChange share = share_of_module(tensor, entry->change);
        change_merge(&diff->modules[tensor->module], &share);
        if (!diff_stands_aside(diff, entry))
            change_merge(&diff->total, &share);
    }
    for (int module = model_module_count(model) - 1; module > ROOT_MODULE; module--)
        change_merge(&diff->modules[model_module(model, module)->parent], &diff->modules[module]);
    if (!diff->has_weights)
        diff->total = diff->modules[ROOT_MODULE];
    merge_finish(diff);
    diff->compared = true;
    if (diff->pass)
        divergence_find(diff);
    diff_gather_doubts(diff);
    return true;
}

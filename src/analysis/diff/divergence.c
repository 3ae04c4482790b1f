/* Puts the entries of a pass in the order of their making, and finds the first that diverges. */
#include "analysis/diff/pass.h"
#include "analysis/diff/steps.h"
#include "architecture/gguf/activations.h"
#include "base/indices.h"
#include "base/number.h"
#include "tensor/strided.h"

#include <math.h>

/* A jump is to so many times the errors before it, and at least this part of the usual tolerance.
 */
enum { JUMP_TIMES = 8, JUMP_PART = 16 };

/* What rounding does to the values of two right implementations: docs/checking/outputs.md has
 * measurements. */
typedef struct {
    const char *dtype;
    double tolerance, unit;
} Rounding;

static const Rounding roundings[] = {
    {"f64", 1e-10, 0x1p-53}, {"c128", 1e-10, 0x1p-53}, {"f32", 5e-5, 0x1p-24},
    {"c64", 5e-5, 0x1p-24},  {"f16", 1e-2, 0x1p-11},   {"c32", 1e-2, 0x1p-11},
    {"bf16", 8e-2, 0x1p-8},  {"f8e4m3", 0.25, 0x1p-4}, {"f8e5m2", 0.25, 0x1p-3},
};

/* llama.cpp's values are all f32, but are made from its weights, and from a KV cache of f16. */
static const struct {
    double bits; /* at least, for a weight */
    Rounding rounding;
} by_bits[] = {
    {16, {"llama.cpp's f16", 1e-2, 0x1p-11}},
    {8, {"8-bit weights", 0.2, 0x1p-7}},
    {6, {"6-bit weights", 0.4, 0x1p-5}},
    {0, {"weights of under 6 bits", 0.7, 0x1p-3}},
};

static Rounding rounding_named(const char *dtype) {
    for (int i = 0; i < COUNT_OF(roundings); i++)
        if (text_equal(roundings[i].dtype, dtype))
            return roundings[i];
    return (Rounding){NULL, 0, 0};
}

static Rounding rounding_of_llama_cpp(const Model *model) {
    bool has_bf16;
    double bits = activations_fewest_bits(model, &has_bf16);
    int row = 0;
    while (bits < by_bits[row].bits)
        row++;
    return has_bf16 && !row ? rounding_named("bf16") : by_bits[row].rounding;
}

static Rounding coarser(Rounding a, Rounding b) {
    return b.unit > a.unit ? b : a;
}

/* That of the coarsest type, since its errors reach the values that are made from it. */
static Rounding rounding_of(const Diff *diff) {
    Rounding coarsest = {NULL, 0, 0};
    for (int i = 0; i < diff->entries.count; i++)
        for (int side = 0; side < SIDES && diff->entries.items[i].other; side++) {
            const Tensor *tensor = diff_tensor(diff, &diff->entries.items[i], side);
            if (tensor)
                coarsest =
                    coarser(coarsest, rounding_named(dtype_name(tensor_form(tensor)->dtype)));
        }
    for (int side = 0; side < SIDES; side++)
        if (activations_are_of_ggml(diff->pass->sources[side]))
            coarsest = coarser(coarsest, rounding_of_llama_cpp(diff->pass->sources[side]));
    return coarsest;
}

void divergence_default_tolerance(Diff *diff) {
    Rounding rounding = rounding_of(diff);
    diff->tolerance = rounding.tolerance;
    diff->tolerance_of = rounding.dtype;
}

static Port port_of(const Diff *diff, const DiffEntry *entry) {
    int side = entry->first == NONE ? SIDE_SECOND : SIDE_FIRST;
    return pass_port_of(tensor_path(diff_tensor(diff, entry, side)));
}

/* A file keeps no order, so the other side's is taken. What that lacks comes last. */
static int by_making(int a, int b, void *context) {
    const Diff *diff = context;
    const DiffEntry *entries = diff->entries.items;
    bool first_leads = diff->pass->steps[SIDE_FIRST] != NONE;
    int left = first_leads ? entries[a].first : entries[a].second;
    int right = first_leads ? entries[b].first : entries[b].second;
    return COMPARE(left == NONE ? INT32_MAX : left, right == NONE ? INT32_MAX : right);
}

/* True when `joined` only makes one axis of several of `split`, as [8, 64] does of [2, 4, 64]. */
static bool joins_axes(const Array *joined, const Array *split) {
    int axis = 0;
    for (int i = 0; i < joined->rank; i++) {
        int64_t size = 1;
        while (axis < split->rank && size < joined->shape[i])
            size *= split->shape[axis++];
        if (size != joined->shape[i])
            return false;
    }
    return true;
}

static void compare_regrouped(Diff *diff, DiffEntry *entry) {
    const Array *a = tensor_array(diff_tensor(diff, entry, SIDE_FIRST));
    const Array *b = tensor_array(diff_tensor(diff, entry, SIDE_SECOND));
    if (!a->count || a->count != b->count || !(joins_axes(a, b) || joins_axes(b, a)))
        return;
    Text shape = {0};
    array_add_shape(&shape, b);
    entry->note = arena_printf(&diff->arena, "the second is %s", shape.data);
    text_free(&shape);
    diff_set_other(diff, entry, strided_reshape(&diff->arena, b, a));
}

void divergence_begin(Diff *diff) {
    sort_items(diff->entries.items, diff->entries.count, sizeof(DiffEntry), by_making, diff);
    if (diff->pass->converted != NONE)
        llama_cpp_align(diff);
    for (DiffEntry *entry = diff->entries.items; entry < vec_end(&diff->entries); entry++) {
        if (entry->status == DIFF_RESHAPED && !entry->harmless)
            compare_regrouped(diff, entry);
        /* Ports and exports do without modules such as a dropout. */
        if (entry->status <= DIFF_ADDED && port_of(diff, entry) < PORT_GRAD)
            entry->harmless = true;
    }
    places_mark(diff);
}

static double size_of(const DiffChange *change) {
    if (!change->count)
        return 0;
    Wide count = wide_of((double)change->count);
    return fmax(wide_value(wide_root(wide_divide(change->a_squares, count))),
                wide_value(wide_root(wide_divide(change->b_squares, count))));
}

/* The gradient of a key's bias, or of one before a batch norm, is zero. What is computed for it is
 * all rounding, and tiny beside the other gradients of its module. */
static void excuse_vanishing_gradients(Diff *diff) {
    double *largest = mem_array(double, model_module_count(diff->first));
    DiffEntry *end = vec_end(&diff->entries);
    for (const DiffEntry *entry = diff->entries.items; entry < end; entry++)
        if (entry->status >= DIFF_SAME && port_of(diff, entry) == PORT_GRAD) {
            int module = diff_tensor(diff, entry, SIDE_FIRST)->module;
            largest[module] = fmax(largest[module], size_of(&entry->change));
        }
    double tiny = fmin(diff->tolerance, 0.02);
    for (DiffEntry *entry = diff->entries.items; entry < end; entry++) {
        entry->vanishes = false;
        if (entry->status != DIFF_CHANGED || port_of(diff, entry) != PORT_GRAD ||
            entry->change.broken)
            continue;
        int module = diff_tensor(diff, entry, SIDE_FIRST)->module;
        entry->vanishes = size_of(&entry->change) < tiny * largest[module];
        if (entry->vanishes)
            diff_set_status(diff, entry, DIFF_CLOSE);
    }
    free(largest);
}

/* The same values in another layout, such as channels last, are no sign of a bug. */
static bool diverges(const Diff *diff, const DiffEntry *entry) {
    if (entry->status != DIFF_RESHAPED || entry->harmless)
        return entry->status == DIFF_CHANGED && !entry->harmless;
    return tensor_form(diff_tensor(diff, entry, SIDE_FIRST))->count !=
           tensor_form(diff_tensor(diff, entry, SIDE_SECOND))->count;
}

/* A small bug, such as another epsilon, stays within the tolerance, but stands out from rounding.
 */
static int find_jump(const Diff *diff, int end) {
    Rounding rounding = rounding_of(diff);
    double before = rounding.unit;
    for (int i = 0; i < end; i++) {
        const DiffEntry *entry = &diff->entries.items[i];
        if (entry->status != DIFF_CLOSE || entry->vanishes)
            continue;
        double error = change_error(&entry->change);
        if (error > JUMP_TIMES * before && error > rounding.tolerance / JUMP_PART)
            return i;
        before = fmax(before, error);
    }
    return NONE;
}

void divergence_find(Diff *diff) {
    excuse_vanishing_gradients(diff);
    places_refute(diff);
    int first = 0;
    while (first < diff->entries.count && !diverges(diff, &diff->entries.items[first]))
        first++;
    diff->divergence = first < diff->entries.count ? first : NONE;
    diff->jump = find_jump(diff, first);
}

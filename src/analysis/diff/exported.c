/* Makes an export comparable with its checkpoint, and with its quantized copy. */
#include "architecture/exported.h"

#include "analysis/diff/steps.h"
#include "architecture/purpose.h"
#include "base/number.h"
#include "tensor/transposed.h"

#include <math.h>

enum { SAMPLE_SIDE = 32 };

WeightRole *diff_weight_roles(const Model *model) {
    if (!model->graph)
        return NULL;
    WeightRole *roles = mem_array(WeightRole, model_tensor_count(model));
    for (int part = 0; part < model->parts.count; part++) {
        const Graph *graph = model->parts.items[part]->graph;
        for (int value = 0; graph && value < graph->values.count; value++) {
            int tensor = graph->values.items[value].tensor;
            if (tensor == NONE)
                continue;
            if (model_tensor(model, tensor)->piece_of != NONE)
                tensor = model_tensor(model, tensor)->piece_of;
            if (!roles[tensor].axes && tensor_form(model_tensor(model, tensor))->rank == 2)
                roles[tensor] = exported_role_in(graph, value);
        }
    }
    return roles;
}

/* A parameter that an exporter leaves as it is keeps its name. One that has lost its name was
 * transposed, from the [out, in] of a Linear. */
static bool came_from_linear(const Tensor *tensor) {
    bool transposed;
    exported_stem(tensor_path(tensor), &transposed);
    return transposed || exported_is_renamed(tensor);
}

typedef enum { TURN_NO, TURN_YES, TURN_OPEN } Turn;

static Turn turn_against_checkpoint(const Tensor *tensor, WeightRole role, bool square) {
    if (came_from_linear(tensor))
        return role.axes == AXES_IN_OUT ? TURN_YES : TURN_NO;
    if (role.may_be_turned)
        return square ? TURN_OPEN : TURN_YES;
    return !square && role.axes == AXES_IN_OUT ? TURN_YES : TURN_NO;
}

static Turn turn_of(const Diff *diff, const DiffEntry *entry, WeightRole *const *roles) {
    const Array *a = tensor_form(diff_tensor(diff, entry, SIDE_FIRST));
    const Array *b = tensor_form(diff_tensor(diff, entry, SIDE_SECOND));
    if (a->rank != 2 || b->rank != 2 || a->shape[0] != b->shape[1] || a->shape[1] != b->shape[0])
        return TURN_NO;
    WeightRole first = roles[SIDE_FIRST] ? roles[SIDE_FIRST][entry->first] : (WeightRole){0};
    WeightRole second = roles[SIDE_SECOND] ? roles[SIDE_SECOND][entry->second] : (WeightRole){0};
    if (first.axes && second.axes)
        return first.axes != second.axes ? TURN_YES : TURN_NO;
    if (!first.axes && !second.axes)
        return TURN_NO;
    return turn_against_checkpoint(diff_tensor(diff, entry, first.axes ? SIDE_FIRST : SIDE_SECOND),
                                   first.axes ? first : second, a->shape[0] == a->shape[1]);
}

static void transpose(Diff *diff, DiffEntry *entry) {
    const Array *second = tensor_array(diff_tensor(diff, entry, SIDE_SECOND));
    entry->transposed = true;
    diff_set_other(diff, entry, transposed_view(&diff->arena, second));
}

static void add_note(Diff *diff, int count, const char *noun, const char *rest) {
    if (count)
        diff_add_note(diff, "%s%s", number_counted(count, noun).text, rest);
}

/* Each has one running variance. */
static int count_lost_norms(const Diff *diff) {
    int count = 0;
    for (int i = 0; i < diff->entries.count; i++) {
        const DiffEntry *entry = &diff->entries.items[i];
        int side = entry->status == DIFF_REMOVED ? SIDE_FIRST : SIDE_SECOND;
        const Model *other = diff_model(diff, diff_other_side(side));
        if (entry->status <= DIFF_ADDED && diff_is_export(other) &&
            purpose_of(diff_model(diff, side), diff_tensor(diff, entry, side)).variance)
            count++;
    }
    return count;
}

bool diff_is_export(const Model *model) {
    if (diff_is_tflite(model))
        return true;
    return model->graph && model->graph->blocks.count &&
           model->graph->blocks.items[MAIN_BLOCK].opset;
}

void diff_undo_export(Diff *diff) {
    if (!diff->first->graph && !diff->second->graph)
        return;
    diff_undo_channels_last(diff);
    WeightRole *roles[SIDES] = {diff_weight_roles(diff->first), diff_weight_roles(diff->second)};
    int transposed = 0;
    for (int i = 0; i < diff->entries.count; i++) {
        DiffEntry *entry = &diff->entries.items[i];
        if (!diff_is_open(entry))
            continue;
        Turn turn = turn_of(diff, entry, roles);
        entry->may_be_transposed = turn == TURN_OPEN;
        if (turn == TURN_YES) {
            transpose(diff, entry);
            transposed++;
        }
    }
    free(roles[SIDE_FIRST]);
    free(roles[SIDE_SECOND]);
    add_note(diff, transposed, "tensor", " transposed, to match how the graph multiplies");
    add_note(diff, count_lost_norms(diff), "batch norm",
             " not in the export: exporters fold them into the weights before, which then differ");
}

/* The top left corner of a square matrix. False if it cannot be read. */
static bool read_corner(const Array *array, int side, double *out) {
    _Alignas(double) char values[SAMPLE_SIDE * SAMPLE_SIDE * REPR_LARGEST];
    Window window = {{{0, side, 1}, {0, side, 1}}};
    Error ignored;
    if (!side || !array_check_readable(array, &ignored) ||
        !array_fetch_window(array, &window, values, &ignored))
        return false;
    for (int i = 0; i < side * side; i++)
        out[i] = repr_real(array->dtype->repr, values, i);
    return true;
}

static bool is_nearer_transposed(const Array *first, const Array *second) {
    int side = (int)MIN(first->shape[0], SAMPLE_SIDE);
    double a[SAMPLE_SIDE * SAMPLE_SIDE];
    double b[SAMPLE_SIDE * SAMPLE_SIDE];
    if (!read_corner(first, side, a) || !read_corner(second, side, b))
        return false;
    double lead = 0;
    for (int i = 0; i < side * side; i++) {
        double step = fabs(a[i] - b[i]) - fabs(a[i] - b[i % side * side + i / side]);
        if (isfinite(step))
            lead += step;
    }
    return lead > 0;
}

void diff_settle_transposes(Diff *diff) {
    int transposed = 0;
    for (int i = 0; i < diff->entries.count; i++) {
        DiffEntry *entry = &diff->entries.items[i];
        if (entry->may_be_transposed &&
            is_nearer_transposed(tensor_array(diff_tensor(diff, entry, SIDE_FIRST)),
                                 entry->other)) {
            transpose(diff, entry);
            transposed++;
        }
    }
    add_note(diff, transposed, "square tensor",
             " transposed, since the graph leaves it open and they match better that way");
}

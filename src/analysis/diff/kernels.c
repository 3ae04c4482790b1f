/* Makes a model of Flax, Haiku or Keras comparable with the same model in PyTorch. */
#include "analysis/diff/steps.h"
#include "architecture/names/leaves.h"
#include "architecture/names/roles.h"
#include "base/number.h"
#include "tensor/strided.h"
#include "tensor/transposed.h"

static bool has_mostly_kernels(const Model *model) {
    int lead = 0;
    for (int i = 0; i < model_tensor_count(model); i++) {
        const Tensor *tensor = model_tensor(model, i);
        if (leaf_is_kernel(tensor))
            lead++;
        else if (tensor_form(tensor)->rank >= 2 && label_is_weight(tensor->label))
            lead--;
    }
    return lead > 0;
}

/* Its matrices lie as its ops say; TFLite's lie as PyTorch's do. */
static bool is_onnx(const Model *model) {
    return diff_is_export(model) && !diff_is_tflite(model);
}

int diff_kernel_side(const Diff *diff) {
    if (is_onnx(diff->first) || is_onnx(diff->second))
        return NONE;
    return diff_only_side(has_mostly_kernels(diff->first), has_mostly_kernels(diff->second));
}

const char *diff_common_key(Arena *arena, const char *key) {
    Text common = {0};
    const char *part = key;
    for (size_t length; part[length = strcspn(part, "./")]; part += length + 1) {
        size_t stem = length;
        while (stem && text_is_digit(part[stem - 1]))
            stem--;
        if (length == 1 && *part == '~') /* Haiku's, for what a constructor made */
            continue;
        text_append(&common, part, length);
        if (stem > 1 && stem < length && part[stem - 1] == '_')
            common.data[common.length - length + stem - 1] = '.';
        text_add(&common, ".");
    }
    const char *leaf = leaf_in_pytorch(part); /* of either side, since both may have a gamma */
    text_add(&common, leaf ? leaf : part);
    const char *copy = arena_string(arena, text_string(&common));
    text_free(&common);
    return copy;
}

/* As diff_tensor, but never NULL. */
static const Tensor *tensor_of(const Diff *diff, const DiffEntry *pair, int side) {
    return model_tensor(diff_model(diff, side), side == SIDE_FIRST ? pair->first : pair->second);
}

/* Whether the axes of a kernel part into the inputs and outputs of a matrix. Attention's
 * kernels have their heads as an axis, among the outputs or the inputs. */
static bool is_matrix(const Array *kernel, const Array *matrix) {
    int64_t inputs = 1;
    for (int axis = 1; axis < kernel->rank; axis++) {
        inputs *= kernel->shape[axis - 1];
        if (inputs == matrix->shape[1])
            return true;
    }
    return false;
}

/* For each axis of a convolution's weight [out, in, ...], that of its kernel [..., in, out]. */
static int axis_in_kernel(int axis, int rank) {
    return axis < 2 ? rank - 1 - axis : axis - 2;
}

static bool is_convolution(const Array *kernel, const Array *weight) {
    if (kernel->rank != weight->rank || kernel->rank > STRIDED_RANK)
        return false;
    for (int axis = 0; axis < weight->rank; axis++)
        if (weight->shape[axis] != kernel->shape[axis_in_kernel(axis, weight->rank)])
            return false;
    return true;
}

static const Array *turn_convolution(Arena *arena, const Array *second, bool is_kernel) {
    int rank = second->rank;
    int64_t steps[STRIDED_RANK];
    for (int64_t axis = rank - 1, step = 1; axis >= 0; step *= second->shape[axis--])
        steps[axis] = step;
    Strides strides = {.rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        int own = is_kernel ? axis_in_kernel(axis, rank) : axis;
        int viewed = is_kernel ? axis : axis_in_kernel(axis, rank);
        strides.shape[viewed] = second->shape[own];
        strides.strides[viewed] = steps[own];
    }
    return strided_view(arena, second, &strides);
}

/* Keras has a depthwise kernel as [..., in, multiplier], where others have [..., 1, out]. */
static const Array *with_one_input(Arena *arena, const Array *kernel) {
    int rank = kernel->rank;
    int64_t *shape = arena_copy(arena, kernel->shape, rank, sizeof *shape);
    shape[rank - 1] *= shape[rank - 2];
    shape[rank - 2] = 1;
    Array *form = arena_new(arena, Array);
    *form = (Array){.shape = shape, .rank = rank, .count = kernel->count};
    return form;
}

/* The second's values as the first lays them out, or NULL if their shapes do not allow that. */
static const Array *turn(Diff *diff, const DiffEntry *entry, int side) {
    Arena *arena = &diff->arena;
    const Array *first = tensor_form(tensor_of(diff, entry, SIDE_FIRST));
    const Array *kernel = tensor_form(tensor_of(diff, entry, side));
    const Array *weight = tensor_form(tensor_of(diff, entry, diff_other_side(side)));
    const Array *second = tensor_array(tensor_of(diff, entry, SIDE_SECOND));
    if (weight->rank > 2) {
        if (weight->shape[1] == 1)
            kernel = with_one_input(arena, kernel);
        if (!is_convolution(kernel, weight))
            return NULL;
        if (side == SIDE_SECOND)
            return turn_convolution(arena, strided_reshape(arena, second, kernel), true);
        return strided_reshape(arena, turn_convolution(arena, second, false), first);
    }
    if (weight->rank < 2 || !is_matrix(kernel, weight))
        return NULL;
    if (kernel->rank == 2)
        return transposed_view(arena, second);
    if (side == SIDE_FIRST)
        return strided_reshape(arena, transposed_view(arena, second), first);
    Strides strides = {0, 2, {first->shape[0], first->shape[1]}, {1, first->shape[0]}};
    return strided_view(arena, second, &strides);
}

static bool is_open_pair(const Diff *diff, const DiffEntry *entry) {
    if (!diff_is_open(entry) || entry->transposed)
        return false;
    int64_t count = tensor_form(tensor_of(diff, entry, SIDE_FIRST))->count;
    return count && count == tensor_form(tensor_of(diff, entry, SIDE_SECOND))->count;
}

static bool is_kernel_pair(const Diff *diff, const DiffEntry *entry, int side) {
    return is_open_pair(diff, entry) && leaf_is_kernel(tensor_of(diff, entry, side)) &&
           !leaf_is_kernel(tensor_of(diff, entry, diff_other_side(side)));
}

static bool is_square(const Array *form) {
    return form->rank == 2 && form->shape[0] == form->shape[1];
}

/* GPT-2's weights are [in, out] in PyTorch too, which only those that are not square show. */
static bool lie_alike(const Diff *diff, int side) {
    int lead = 0;
    for (int i = 0; i < diff->entries.count; i++) {
        const DiffEntry *entry = &diff->entries.items[i];
        if (!is_kernel_pair(diff, entry, side))
            continue;
        const Array *kernel = tensor_form(tensor_of(diff, entry, side));
        if (kernel->rank == 2 && !is_square(kernel))
            lead += entry->status == DIFF_RESHAPED ? -1 : 1;
    }
    return lead > 0;
}

/* The bias of attention has its heads as an axis too. */
static bool is_split_vector(const Diff *diff, const DiffEntry *entry, int side) {
    return entry->status == DIFF_RESHAPED && is_open_pair(diff, entry) &&
           tensor_form(tensor_of(diff, entry, diff_other_side(side)))->rank == 1;
}

void diff_undo_kernels(Diff *diff) {
    int side = diff_kernel_side(diff);
    if (side == NONE)
        return;
    bool turns_squares = !lie_alike(diff, side);
    int turned = 0;
    for (int i = 0; i < diff->entries.count; i++) {
        DiffEntry *entry = &diff->entries.items[i];
        const Array *other = NULL;
        if (is_split_vector(diff, entry, side)) {
            other = strided_reshape(&diff->arena, tensor_array(tensor_of(diff, entry, SIDE_SECOND)),
                                    tensor_form(tensor_of(diff, entry, SIDE_FIRST)));
        } else if (is_kernel_pair(diff, entry, side) &&
                   (turns_squares || !is_square(tensor_form(tensor_of(diff, entry, side))))) {
            other = turn(diff, entry, side);
            entry->transposed = other;
        }
        if (!other)
            continue;
        diff_set_other(diff, entry, other);
        if (entry->transposed)
            turned++;
    }
    bool is_tflite = diff_is_tflite(diff_model(diff, diff_other_side(side)));
    const char *other_name = is_tflite ? "TFLite" : "PyTorch";
    if (turned)
        diff_add_note(diff, "%s transposed, since %s has the outputs first",
                      number_counted(turned, "kernel").text, other_name);
}

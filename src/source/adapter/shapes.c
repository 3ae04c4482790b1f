#include "source/adapter/shapes.h"

#include "tensor/stored.h"

/* GPT-2's Conv1D holds [inputs, outputs]. PEFT goes by the module's class, whatever its
 * fan_in_fan_out says, and a checkpoint tells that class only by these names and their shapes. */
static const char *const conv1d_labels[] = {"c_attn", "c_fc", "c_proj", "q_attn", NULL};

static bool has_conv1d_name(const Patch *patch) {
    return text_index(text_after_last(patch->module, '.'), conv1d_labels) != NONE;
}

static bool is_square_transposed(const Patch *patch, const Model *base, int weight) {
    if (has_conv1d_name(patch)) {
        size_t cut = strlen(text_after_last(patch->module, '.')) + strlen(".weight");
        bool is_named_so = strlen(tensor_path(model_tensor(base, weight))) >= cut;
        int fused = is_named_so ? model_find_beside(base, weight, cut, "c_attn.weight") : NONE;
        const Array *form = fused == NONE ? NULL : tensor_form(model_tensor(base, fused));
        if (form && form->rank == 2 && form->shape[0] != form->shape[1])
            return form->shape[0] < form->shape[1];
    } else if (meta_text(model_whole(base)->config, "model_type")) {
        return false;
    }
    return patch->may_be_transposed;
}

/* Further axes are a convolution's, which count with the columns. */
static bool is_matrix(const Array *array, int64_t rows, int64_t columns) {
    return array->shape[0] == rows && array->count / rows == columns;
}

static bool fits_upright(const Array *weight, const Array *down, const Array *up, int64_t rank) {
    int64_t rows = weight->shape[0];
    return is_matrix(up, rows, rank) && is_matrix(down, rank, weight->count / rows) &&
           down->shape[1] == weight->shape[1];
}

static bool fits_transposed(const Array *weight, const Array *down, const Array *up, int64_t rank) {
    return weight->rank == 2 && is_matrix(down, rank, weight->shape[0]) &&
           is_matrix(up, weight->shape[1], rank);
}

static bool has_shape(const Array *array, int64_t matrices, int64_t rows, int64_t columns) {
    return array->rank == 3 && array->shape[0] == matrices && array->shape[1] == rows &&
           array->shape[2] == columns;
}

/* llama.cpp stacks the factors of experts, and transposes the A of an embedding. */
static bool fit_gguf(const Patch *patch, LowRank *change) {
    const int64_t *shape = change->weight->shape;
    const Array *up = change->left;
    const Array *down = change->right;
    if (patch->is_embedding) {
        change->left = down;
        change->right = up;
        change->right_is_transposed = true;
        return change->weight->rank == 2 && is_matrix(down, shape[0], patch->rank) &&
               is_matrix(up, shape[1], patch->rank);
    }
    change->is_stack = change->weight->rank == 3;
    if (!change->is_stack)
        return fits_upright(change->weight, down, up, patch->rank);
    return !change->lengths && has_shape(up, shape[0], shape[1], patch->rank) &&
           has_shape(down, shape[0], patch->rank, shape[2]);
}

static bool fit_torch(const Patch *patch, const Model *base, int weight, LowRank *change) {
    const Array *up = change->left;
    const Array *down = change->right;
    bool upright = !patch->is_embedding && fits_upright(change->weight, down, up, patch->rank);
    bool transposed = fits_transposed(change->weight, down, up, patch->rank);
    if (upright && transposed)
        transposed = is_square_transposed(patch, base, weight);
    else if (!patch->is_embedding && !patch->may_be_transposed && !has_conv1d_name(patch))
        transposed = false;
    if (!transposed)
        return upright;
    change->left = down;
    change->right = up;
    change->left_is_transposed = true;
    change->right_is_transposed = true;
    change->lengths_of_columns = true;
    return true;
}

static bool check_weight(const Tensor *tensor, Error *error) {
    const Array *array = tensor_array(tensor);
    if (!array_check_readable(array, error))
        return fail_in(error, "'%s'", tensor_path(tensor));
    Repr repr = array->dtype->repr;
    if (tensor->undecoded || (repr != REPR_F32 && repr != REPR_F64))
        return fail(error, "'%s' is %s, which is not decoded to weights", tensor_path(tensor),
                    dtype_name(array->dtype));
    return true;
}

static bool fail_shapes(const Patch *patch, const Tensor *tensor, Error *error) {
    static const char *const names[SHARES] = {"A", "B", "the bias", NULL, "the magnitudes"};
    Text text = {0};
    array_add_shape(&text, tensor_form(tensor));
    const char *separator = ", and the adapter has";
    for (Share share = 0; share < SHARES; share++)
        if (names[share] && patch->shares[share]) {
            text_addf(&text, "%s %s ", separator, names[share]);
            array_add_shape(&text, tensor_form(patch->shares[share]));
            separator = ",";
        }
    error_set(error, "'%s' is %s", tensor_path(tensor), text.data);
    text_free(&text);
    return false;
}

static const Array *share_array(const Patch *patch, Share share) {
    return patch->shares[share] ? tensor_array(patch->shares[share]) : NULL;
}

bool patch_fit(const Adapter *adapter, const Patch *patch, const Model *base, int weight,
               LowRank *change, Error *error) {
    const Tensor *tensor = model_tensor(base, weight);
    if (!check_weight(tensor, error))
        return false;
    const Array *array = tensor_array(tensor);
    *change = (LowRank){.weight = array,
                        .left = share_array(patch, SHARE_UP),
                        .right = share_array(patch, SHARE_DOWN),
                        .rank = patch->rank,
                        .scale = patch->scale,
                        .alpha = share_array(patch, SHARE_ALPHA),
                        .lengths = share_array(patch, SHARE_LENGTHS)};
    bool fits = array->rank >= 2 && array->count &&
                (adapter->gguf ? fit_gguf(patch, change) : fit_torch(patch, base, weight, change));
    if (fits && change->lengths)
        fits = change->lengths->count == array->shape[change->lengths_of_columns ? 1 : 0];
    if (!fits)
        return fail_shapes(patch, tensor, error);
    int64_t matrices = change->is_stack ? array->shape[0] : 1;
    if ((change->left->count + change->right->count) / matrices > LIMIT_ADAPTER_FACTORS)
        return fail(error, "the factors of '%s' are over the limit of %d values", patch->module,
                    LIMIT_ADAPTER_FACTORS);
    return true;
}

/* A bias is one column, which gains B's bias times a 1. */
bool patch_fit_bias(const Patch *patch, const Tensor *bias, Arena *arena, LowRank *change,
                    Error *error) {
    static const float one = 1;
    if (!check_weight(bias, error))
        return false;
    const Array *added = share_array(patch, SHARE_UP_BIAS);
    if (added->rank != 1 || !array_same_shape(added, tensor_form(bias)))
        return fail_shapes(patch, bias, error);
    Array *unit = arena_new(arena, Array);
    *unit = (Array){.dtype = DTYPE(F32), .count = 1};
    stored_attach(unit, arena, (Storage){.bytes = bytes_in_memory(arena, "1", &one, sizeof one)},
                  "it lies outside its file");
    *change = (LowRank){.weight = tensor_array(bias),
                        .left = added,
                        .right = unit,
                        .rank = 1,
                        .scale = patch->scale,
                        .alpha = share_array(patch, SHARE_ALPHA)};
    return true;
}

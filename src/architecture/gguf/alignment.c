#include "architecture/gguf/alignment.h"

#include "base/text.h"

/* A piece as [outputs, inputs], within its tensor. A vector has one column. */
typedef struct {
    int64_t first;
    int64_t rows, row_step;
    int64_t columns, column_step;
    bool is_vector;
} Matrix;

static const Tensor *tensor_of(const Pieces *pieces, const Piece *piece) {
    return model_tensor(pieces->model, piece->tensor);
}

static bool is_first_half(Slot slot) {
    return slot == SLOT_GATE || slot == SLOT_EXPERT_GATE || slot == SLOT_SHARED_GATE;
}

static bool take_half(Matrix *matrix, bool first, bool alternating) {
    if (matrix->rows % 2)
        return false;
    matrix->rows /= 2;
    if (!first)
        matrix->first += alternating ? matrix->row_step : matrix->rows * matrix->row_step;
    if (alternating)
        matrix->row_step *= 2;
    return true;
}

static bool matrix_of(const Array *form, const Piece *piece, bool turned, bool alternating,
                      Matrix *matrix) {
    int skipped = piece->is_stacked ? 1 : 0;
    int rank = form->rank - skipped;
    if (rank < 1 || rank > 2)
        return false;
    int64_t outer = form->shape[skipped];
    int64_t inner = rank == 2 ? form->shape[skipped + 1] : 1;
    int64_t first = piece->is_stacked ? piece->key.expert * outer * inner : 0;
    if (turned && rank == 2)
        *matrix = (Matrix){first, inner, 1, outer, inner, false};
    else
        *matrix = (Matrix){first, outer, inner, inner, 1, rank == 1};
    bool is_half = piece->stored_as != piece->key.slot && piece->stored_as != SLOT_KV_B;
    return !is_half || take_half(matrix, is_first_half(piece->key.slot), alternating);
}

/* The rows are taken as `rank` axes, whose steps count rows. */
static Strides strides_of(Matrix matrix, int rank, const int64_t *shape, const int64_t *steps) {
    Strides strides = {.first = matrix.first, .rank = matrix.is_vector ? rank : rank + 1};
    for (int axis = 0; axis < rank; axis++) {
        strides.shape[axis] = shape[axis];
        strides.strides[axis] = steps[axis] * matrix.row_step;
    }
    strides.shape[rank] = matrix.columns;
    strides.strides[rank] = matrix.column_step;
    return strides;
}

static Strides plain_strides(Matrix matrix) {
    return strides_of(matrix, 1, &matrix.rows, (int64_t[]){1});
}

static void reorder(Alignment *alignment, Change change, int64_t head, Matrix a, Matrix b) {
    if (!head) {
        alignment->lacks_heads = true;
        return;
    }
    alignment->changes |= change;
    int64_t heads = a.rows / head;
    if (change == CHANGE_INTERLEAVED) {
        int64_t shape[] = {heads, 2, head / 2};
        alignment->original = strides_of(a, 3, shape, (int64_t[]){head, head / 2, 1});
        alignment->converted = strides_of(b, 3, shape, (int64_t[]){head, 1, 2});
    } else {
        int64_t shape[] = {heads, 3, head / 3};
        alignment->original = strides_of(a, 3, shape, (int64_t[]){head, head / 3, 1});
        alignment->converted = strides_of(b, 3, shape, (int64_t[]){head / 3, a.rows / 3, 1});
    }
}

static bool has_own_order(const Pieces *pieces, const Piece *piece) {
    const Module *module = model_module(pieces->model, tensor_of(pieces, piece)->module);
    return label_has_interleaved_rows(module->label);
}

static const Array *latent_form(const Pieces *converted, PieceKey key, Slot slot) {
    key.slot = slot;
    const Piece *piece = pieces_find(converted, key);
    const Array *form = piece ? tensor_form(tensor_of(converted, piece)) : NULL;
    return form && form->rank == 3 ? form : NULL;
}

/* Each head has rows for its keys and then for its values. In GGUF the first are
 * [heads, rank, keys] and the second [heads, values, rank]. */
static bool align_latent(const Pieces *converted, PieceKey key, Matrix a, Alignment *alignment) {
    const Array *keys = latent_form(converted, key, SLOT_KEY_B);
    const Array *values = latent_form(converted, key, SLOT_VALUE_B);
    if (!keys || !values || a.is_vector)
        return false;
    int64_t heads = keys->shape[0];
    int64_t head = keys->shape[2] + values->shape[1];
    if (values->shape[0] != heads || capped_mul(heads, head) != a.rows ||
        keys->shape[1] != a.columns || values->shape[2] != a.columns)
        return false;
    int64_t size = key.slot == SLOT_KEY_B ? keys->shape[2] : values->shape[1];
    Strides *own = &alignment->converted;
    *own = (Strides){0, 3, {heads, size, a.columns}, {size * a.columns, 1, size}};
    if (key.slot == SLOT_VALUE_B) {
        a.first += keys->shape[2] * a.row_step;
        own->strides[1] = a.columns;
        own->strides[2] = 1;
    }
    alignment->original = strides_of(a, 2, own->shape, (int64_t[]){head, 1});
    alignment->changes |= CHANGE_LATENT_SPLIT;
    return true;
}

static void drop_rows(const Counterparts *models, Slot slot, int64_t kept, Matrix *matrix,
                      Alignment *alignment) {
    unsigned changes = models->conversion->changes;
    int64_t dropped = matrix->rows - kept;
    int64_t padding = meta_int(model_whole(models->original->model)->config, "pad_token_id", 1);
    if (dropped <= 0)
        return;
    if (slot == SLOT_TOKEN_EMBEDDING && changes & CHANGE_FEWER_TOKENS) {
        alignment->changes |= CHANGE_FEWER_TOKENS;
    } else if (slot == SLOT_POSITION_EMBEDDING && changes & CHANGE_FEWER_POSITIONS &&
               dropped - 1 == padding) {
        alignment->changes |= CHANGE_FEWER_POSITIONS;
        matrix->first += dropped * matrix->row_step;
    } else {
        return;
    }
    matrix->rows = kept;
    alignment->dropped_rows = dropped;
}

/* Those that do not depend on how the shapes compare. */
static unsigned changes_of(const Counterparts *models, const Piece *piece, Turned turned) {
    const Array *form = tensor_form(tensor_of(models->original, piece));
    unsigned all = models->conversion->changes;
    unsigned changes = 0;
    bool is_norm = text_equal(slot_role_name(piece->key.slot), "norm");
    if (is_norm && !piece->key.is_bias)
        changes |= all & CHANGE_SHIFTED;
    if (piece->is_stacked)
        changes |= all & CHANGE_EXPERTS_TURNED;
    bool is_usually_turned = all & CHANGE_TRANSPOSED && slot_is_in_layer(piece->key.slot);
    bool is_turned = turned == TURNED_AS_USUAL ? is_usually_turned : turned == TURNED_YES;
    return is_turned && form->rank == 2 ? changes | CHANGE_TRANSPOSED : changes;
}

static bool original_matrix(const Pieces *pieces, const Piece *piece, unsigned changes,
                            Matrix *matrix) {
    const Tensor *tensor = tensor_of(pieces, piece);
    const Array *form = tensor_form(tensor);
    bool of_gpt_oss = changes & CHANGE_EXPERTS_TURNED && !label_is_weight(tensor->label);
    bool is_packed = form->dtype && text_equal(form->dtype->name, "mxfp4");
    bool turned = changes & CHANGE_TRANSPOSED || (of_gpt_oss && !is_packed);
    return matrix_of(form, piece, turned, of_gpt_oss, matrix);
}

bool align_pieces(const Counterparts *models, const Piece *original, const Piece *converted,
                  Turned turned, Alignment *alignment) {
    *alignment = (Alignment){.changes = changes_of(models, original, turned)};
    Slot slot = converted->key.slot;
    Matrix a;
    Matrix b;
    if (!original_matrix(models->original, original, alignment->changes, &a))
        return false;
    if (original->stored_as == SLOT_KV_B && slot != SLOT_KV_B)
        return align_latent(models->converted, converted->key, a, alignment);
    if (!matrix_of(tensor_form(tensor_of(models->converted, converted)), converted, false, false,
                   &b))
        return false;
    drop_rows(models, slot, b.rows, &a, alignment);
    if (a.rows != b.rows || a.columns != b.columns)
        return false;
    a.is_vector = b.is_vector = a.is_vector && b.is_vector;
    alignment->original = plain_strides(a);
    alignment->converted = plain_strides(b);
    const Conversion *conversion = models->conversion;
    if (conversion->changes & CHANGE_INTERLEAVED && (slot == SLOT_QUERY || slot == SLOT_KEY) &&
        !has_own_order(models->original, original))
        reorder(alignment, CHANGE_INTERLEAVED, conversion_head_rows(conversion, slot, a.rows, 2), a,
                b);
    if (conversion->changes & CHANGE_GATHERED && slot == SLOT_QKV)
        reorder(alignment, CHANGE_GATHERED, conversion_head_rows(conversion, slot, a.rows, 3), a,
                b);
    return true;
}

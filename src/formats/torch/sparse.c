/* PyTorch's sparse layouts. A stored entry is a value, or a block of them: trailing axes may be
 * dense, and BSR and BSC keep small matrices. Compressed layouts may have leading batch axes. */
#include "tensor/sparse.h"

#include "base/number.h"
#include "formats/torch/walk.h"

typedef struct {
    SparseLayout layout; /* its starts are the first entry of each row, or column */
    bool by_column;
    int64_t entries;  /* in each matrix of a batch */
    int64_t block[2]; /* the rows and columns of an entry */
    int64_t dense;    /* the elements of the trailing axes */
} TorchSparse;

static bool locate_coordinates(const SparseLayout *layout, const Array *array, int64_t *positions,
                               Error *error) {
    const TorchSparse *own = (const TorchSparse *)layout;
    int64_t *indices = sparse_read_indices(&own->layout.indices, error);
    if (!indices)
        return false;
    for (int64_t entry = 0; entry < own->entries; entry++) {
        int64_t at = sparse_position(array, (int)own->layout.indices.shape[0], indices + entry,
                                     own->entries);
        for (int64_t i = 0; i < own->dense; i++)
            *positions++ = at == NONE ? NONE : at * own->dense + i;
    }
    free(indices);
    return true;
}

/* `line` is the entry's row of blocks, or by column its column; `index` is the other. */
static int64_t *locate_block(const TorchSparse *own, const Array *array, int64_t matrix,
                             int64_t line, int64_t index, int64_t *positions) {
    const int64_t *size = array->shape + own->layout.starts.rank - 1;
    const int64_t *block = own->block;
    int indexed_axis = own->by_column ? 0 : 1;
    bool inside = index >= 0 && index < size[indexed_axis] / block[indexed_axis];
    int64_t top = 0;
    int64_t left = 0;
    if (inside) {
        top = (own->by_column ? index : line) * block[0];
        left = (own->by_column ? line : index) * block[1];
    }
    for (int64_t row = top; row < top + block[0]; row++)
        for (int64_t i = 0; i < block[1] * own->dense; i++)
            *positions++ =
                inside ? ((matrix * size[0] + row) * size[1] + left) * own->dense + i : NONE;
    return positions;
}

static bool rises_to(const int64_t *starts, int64_t lines, int64_t entries) {
    for (int64_t line = 0; line < lines; line++)
        if (starts[line] > starts[line + 1])
            return false;
    return !*starts && starts[lines] == entries;
}

static bool locate_compressed(const SparseLayout *layout, const Array *array, int64_t *positions,
                              Error *error) {
    const TorchSparse *own = (const TorchSparse *)layout;
    int64_t lines = own->layout.starts.shape[own->layout.starts.rank - 1] - 1;
    int64_t *all_starts = sparse_read_indices(&own->layout.starts, error);
    int64_t *indices = all_starts ? sparse_read_indices(&own->layout.indices, error) : NULL;
    bool ok = indices;
    for (int64_t matrix = 0; ok && matrix < own->layout.starts.count / (lines + 1); matrix++) {
        const int64_t *starts = all_starts + matrix * (lines + 1);
        ok = rises_to(starts, lines, own->entries) ||
             fail_damaged(error,
                          "%s: the compressed indices of a sparse tensor do not count its values",
                          layout->file);
        for (int64_t line = 0; ok && line < lines; line++)
            for (int64_t entry = starts[line]; entry < starts[line + 1]; entry++)
                positions = locate_block(own, array, matrix, line,
                                         indices[matrix * own->entries + entry], positions);
    }
    free(all_starts);
    free(indices);
    return ok;
}

static bool same_sizes(const int64_t *a, const int64_t *b, int count) {
    return memcmp(a, b, count * sizeof *a) == 0;
}

/* Whether the values, from their axis `from`, end as the array does from its axis `after`. */
static bool fit_dense(TorchSparse *own, const Array *array, int from, int after) {
    const Array *values = &own->layout.values;
    if (after > array->rank || values->rank - from != array->rank - after)
        return false;
    own->dense = 1;
    for (int axis = after; axis < array->rank; axis++)
        own->dense *= array->shape[axis];
    return same_sizes(values->shape + from, array->shape + after, array->rank - after);
}

/* Indices are [sparse axes, entries], and values [entries, dense...]. */
static bool fit_coordinates(TorchSparse *own, const Array *array) {
    const Array *indices = &own->layout.indices;
    if (indices->rank != 2 || indices->shape[0] > array->rank)
        return false;
    own->entries = indices->shape[1];
    own->layout.locate = locate_coordinates;
    own->layout.sums = true;
    return fit_dense(own, array, 1, (int)indices->shape[0]) &&
           own->layout.values.shape[0] == own->entries;
}

/* Starts are [batch..., lines + 1], indices [batch..., entries], and values [batch..., entries,
 * perhaps the block, dense...]. */
static bool fit_compressed(TorchSparse *own, const Array *array, bool blocked) {
    const Array *values = &own->layout.values;
    const Array *indices = &own->layout.indices;
    const Array *starts = &own->layout.starts;
    int compressed_axis = own->by_column ? 1 : 0;
    int batch = starts->rank - 1;
    if (batch < 0 || indices->rank != starts->rank || starts->dtype->repr != REPR_I64 ||
        !fit_dense(own, array, batch + (blocked ? 3 : 1), batch + 2))
        return false;
    own->entries = indices->shape[batch];
    own->layout.locate = locate_compressed;
    for (int i = 0; i < 2; i++) {
        own->block[i] = blocked ? values->shape[batch + 1 + i] : 1;
        if (!own->block[i] || array->shape[batch + i] % own->block[i])
            return false;
    }
    return same_sizes(starts->shape, array->shape, batch) &&
           same_sizes(indices->shape, array->shape, batch) &&
           same_sizes(values->shape, indices->shape, batch + 1) &&
           starts->shape[batch] ==
               array->shape[batch + compressed_axis] / own->block[compressed_axis] + 1;
}

void walk_sparse(Walker *walker, int index, const char *layout) {
    Model *model = walker->load->model;
    Tensor *tensor = model_edit_tensor(model, index);
    Array *array = &tensor_edit(tensor)->array;
    int pieces = model_tensor_count(model) - 1 - index;
    int64_t size = walker->archive->bytes->size;
    bool readable = array->rank != NONE && (pieces == 2 || pieces == 3);
    /* Pieces are read whole, and a stride of zero or sharing could make them any size. */
    for (int i = 1; readable && i <= pieces; i++)
        readable = tensor_array(&tensor[i])->reader && tensor_form(&tensor[i])->count <= size;
    if (!readable)
        return;
    walker->sparse_values += tensor_form(&tensor[1])->count;
    if (walker->sparse_values > size)
        return;
    TorchSparse *own = arena_new(&model->arena, TorchSparse);
    own->layout = (SparseLayout){*tensor_array(&tensor[1]), .file = walker->load->bytes->name};
    own->layout.starts = *tensor_array(&tensor[2]);
    own->layout.indices = *tensor_array(&tensor[pieces]);
    own->by_column = text_ends(layout, "sc");
    bool is_blocked = strstr(layout, "_bs");
    bool fits = own->layout.indices.dtype->repr == REPR_I64;
    if (fits)
        fits = pieces == 2 ? fit_coordinates(own, array) : fit_compressed(own, array, is_blocked);
    if (!fits) {
        model_add_problem(model, "%s: tensor '%s': its indices do not fit its values and shape",
                          walker->load->bytes->name, tensor_path(tensor));
        return;
    }
    array->absence = NULL;
    sparse_attach(array, &model->arena, &own->layout);
    tensor_edit(tensor)->note = arena_printf(
        &model->arena, "sparse: %s stored", number_counted(own->layout.values.count, "value").text);
}

/* A sparse tensor is a tree with a level for each axis, and then for each axis of its blocks. A
 * level has every index, or lists those that each node above it has, as CSR does. */
#include "tensor/sparse.h"
#include "base/number.h"
#include "formats/tflite/reading.h"
#include "tensor/stored.h"

enum { SPARSITY_ORDER, SPARSITY_BLOCK_AXES, SPARSITY_LEVELS };

/* Each of the two lists follows the slot that has its type. */
enum { LEVEL_IS_LISTED, LEVEL_SIZE, LEVEL_STARTS_TYPE, LEVEL_INDICES_TYPE = 4 };

typedef struct {
    bool is_listed;
    int64_t size, stride; /* of its indices, in the dense tensor */
    int64_t nodes;
    Array starts, indices;
} Level;

typedef struct {
    SparseLayout layout;
    int count;
    Level *levels;
} Tree;

static bool descend_listed(const Level *level, int64_t parents, const int64_t *above,
                           int64_t *below, const char *file, Error *error) {
    int64_t *starts = sparse_read_indices(&level->starts, error);
    int64_t *indices = starts ? sparse_read_indices(&level->indices, error) : NULL;
    bool fits = indices && starts[0] == 0 && starts[parents] == level->nodes;
    for (int64_t parent = 0; fits && parent < parents; parent++) {
        fits = starts[parent] <= starts[parent + 1] && starts[parent + 1] <= level->nodes;
        for (int64_t node = starts[parent]; fits && node < starts[parent + 1]; node++) {
            fits = indices[node] >= 0 && indices[node] < level->size;
            below[node] = fits ? above[parent] + indices[node] * level->stride : NONE;
        }
    }
    if (indices && !fits)
        error_set_as(error, ERROR_DAMAGED, "%s: a sparse tensor's indices do not fit its shape",
                     file);
    free(starts);
    free(indices);
    return fits;
}

static bool locate(const SparseLayout *layout, const Array *dense, int64_t *positions,
                   Error *error) {
    (void)dense;
    const Tree *tree = (const Tree *)layout;
    int64_t *above = mem_array(int64_t, 1);
    int64_t parents = 1;
    bool ok = true;
    for (const Level *level = tree->levels; ok && level < tree->levels + tree->count; level++) {
        int64_t *below = mem_array(int64_t, level->nodes);
        if (level->is_listed)
            ok = descend_listed(level, parents, above, below, layout->file, error);
        for (int64_t node = 0; !level->is_listed && node < level->nodes; node++)
            below[node] = above[node / level->size] + node % level->size * level->stride;
        free(above);
        above = below;
        parents = level->nodes;
    }
    if (ok)
        memcpy(positions, above, parents * sizeof *above);
    free(above);
    return ok;
}

static Array read_indices(Reading *reading, FlatTable level, int type_slot) {
    static const DType *const types[] = {DTYPE(I32), DTYPE(U16), DTYPE(U8)};
    Flat *flat = reading->flat;
    uint64_t type = flat_unsigned(flat, level, type_slot, 1) - 1;
    if (type >= COUNT_OF(types))
        return (Array){.rank = NONE};
    FlatList list =
        flat_list(flat, flat_table(flat, level, type_slot + 1), 0, types[type]->block_bytes);
    return tflite_list_array(reading, list, types[type]);
}

/* The order lists the tensor's axes, and then those of its blocks, numbered on from them. */
static bool lay_levels(Reading *reading, FlatTable sparsity, const Array *dense, Tree *tree) {
    Flat *flat = reading->flat;
    FlatList order = flat_list(flat, sparsity, SPARSITY_ORDER, 4);
    FlatList block_axes = flat_list(flat, sparsity, SPARSITY_BLOCK_AXES, 4);
    if (order.count != tree->count || dense->rank + block_axes.count != tree->count)
        return false;
    int64_t sizes[LIMIT_RANK];
    int64_t strides[LIMIT_RANK];
    bool is_taken[2 * LIMIT_RANK] = {0};
    int64_t stride = 1;
    for (int axis = dense->rank - 1; axis >= 0; stride *= dense->shape[axis--]) {
        sizes[axis] = dense->shape[axis];
        strides[axis] = stride;
    }
    for (int i = tree->count - 1; i >= 0; i--) {
        Level *level = &tree->levels[i];
        int64_t named = flat_int_at(flat, order, i, 4);
        bool in_block = i >= dense->rank;
        if (named < 0 || named >= tree->count || (named >= dense->rank) != in_block ||
            is_taken[named])
            return false;
        is_taken[named] = true;
        int64_t axis = in_block ? flat_int_at(flat, block_axes, named - dense->rank, 4) : named;
        if (axis < 0 || axis >= dense->rank)
            return false;
        if (!in_block && level->is_listed)
            level->size = sizes[axis];
        bool fits = in_block ? level->size > 0 && sizes[axis] % level->size == 0
                             : level->size == sizes[axis];
        if (!fits)
            return false;
        level->stride = strides[axis];
        sizes[axis] /= level->size;
        strides[axis] *= level->size;
    }
    return true;
}

/* The number of values, or NONE. No level has more nodes than some list of the file has items. */
static int64_t count_nodes(Tree *tree, int64_t *bytes) {
    int64_t nodes = 1;
    for (Level *level = tree->levels; level < tree->levels + tree->count; level++) {
        if (!level->is_listed) {
            nodes = level->nodes = capped_mul(nodes, level->size);
            continue;
        }
        if (level->starts.count - 1 != nodes || level->indices.rank == NONE)
            return NONE;
        nodes = level->nodes = level->indices.count;
        tree->layout.starts = level->starts;
        tree->layout.indices = level->indices;
        *bytes += dtype_bytes(level->starts.dtype, level->starts.count) +
                  dtype_bytes(level->indices.dtype, nodes);
    }
    return nodes;
}

bool tflite_attach_sparse(Reading *reading, FlatTable sparsity, Extent values, Traits *traits,
                          Error *error) {
    Flat *flat = reading->flat;
    Array *dense = &traits->array;
    FlatList levels = flat_list(flat, sparsity, SPARSITY_LEVELS, FLAT_OFFSET);
    if (!dense->count || levels.count > 2 * (int64_t)dense->rank)
        return fail(error, "it is sparse, and its levels do not fit its shape");
    Tree *tree = arena_new(reading->arena, Tree);
    tree->layout = (SparseLayout){.file = reading->load->bytes->name, .locate = locate};
    tree->count = (int)levels.count;
    tree->levels = arena_array(reading->arena, Level, tree->count);
    for (int i = 0; i < tree->count; i++) {
        FlatTable level = flat_table_at(flat, levels, i);
        tree->levels[i] = (Level){.is_listed = flat_int(flat, level, LEVEL_IS_LISTED, 1, 0),
                                  .size = flat_int(flat, level, LEVEL_SIZE, 4, 0),
                                  .starts = read_indices(reading, level, LEVEL_STARTS_TYPE),
                                  .indices = read_indices(reading, level, LEVEL_INDICES_TYPE)};
    }
    int64_t count =
        lay_levels(reading, sparsity, dense, tree) ? count_nodes(tree, &traits->bytes) : NONE;
    if (count == NONE || count > dense->count || dtype_bytes(dense->dtype, count) > values.size)
        return fail(error, "it is sparse, and its indices do not fit its shape and values");
    Array *stored = &tree->layout.values;
    stored->dtype = dense->dtype;
    if (!array_set_shape(stored, reading->arena, &count, 1, error))
        return false;
    stored_attach(stored, reading->arena, (Storage){values.bytes, .offset = values.at}, ABSENT_CUT);
    sparse_attach(dense, reading->arena, &tree->layout);
    traits->note =
        arena_printf(reading->arena, "sparse: %s stored", number_counted(count, "value").text);
    return true;
}

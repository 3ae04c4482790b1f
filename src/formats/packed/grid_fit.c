/* Works out how a tensor of scales lies over a weight, and that all pieces have the sizes for it.
 */
#include "formats/packed/grid.h"

const DType *grid_dtype(const Grid *grid) {
    static const DType fp8 = PACKED_DTYPE("fp8");
    static const DType mxfp4 = PACKED_DTYPE("mxfp4");
    static const DType nvfp4 = PACKED_DTYPE("nvfp4");
    static const DType integers[] = {[1] = PACKED_DTYPE("int1"), PACKED_DTYPE("int2"),
                                     PACKED_DTYPE("int3"),       PACKED_DTYPE("int4"),
                                     PACKED_DTYPE("int5"),       PACKED_DTYPE("int6"),
                                     PACKED_DTYPE("int7"),       PACKED_DTYPE("int8")};
    if (grid->codes == CODES_FLOAT8)
        return &fp8;
    if (grid->codes == CODES_FLOAT4)
        return grid->byte_scales == DTYPE_F8E4M3 ? &nvfp4 : &mxfp4;
    return &integers[grid->named_bits ? grid->named_bits : grid->bits];
}

/* True when the scales have this many on each axis. Axes of one do not count. */
static bool has_counts(const Array *scales, const int64_t *counts, int rank) {
    int at = 0;
    for (int axis = 0; axis <= rank; axis++) {
        while (at < scales->rank && scales->shape[at] == 1)
            at++;
        if (axis < rank && counts[axis] != 1 &&
            (at == scales->rank || scales->shape[at++] != counts[axis]))
            return false;
    }
    return at == scales->rank;
}

static bool scales_fit(const Grid *grid, const Array *scales, const Array *whole,
                       const int64_t *blocks) {
    int64_t counts[LIMIT_RANK];
    int64_t rows = 1;
    for (int axis = 0; axis < whole->rank; axis++) {
        if (blocks[axis] < 1)
            return false;
        counts[axis] = ceil_div(whole->shape[axis], blocks[axis]);
        rows *= axis < whole->rank - 1 ? counts[axis] : 1;
    }
    if (!holds_floats(scales) && scales->dtype != DTYPE(U8))
        return false;
    if (!grid->tiled)
        return has_counts(scales, counts, whole->rank);
    int64_t tiles = ceil_div(rows, TILE_ROWS) * ceil_div(counts[whole->rank - 1], TILE_COLUMNS);
    return scales->dtype->block_bytes == 1 && scales->dtype->block_elements == 1 &&
           scales->count == capped_mul(tiles, TILE_ROWS * TILE_COLUMNS);
}

static bool zeros_fit(const Grid *grid, const Pairing *pairing) {
    const Array *zeros = pairing_array(pairing, grid->zeros);
    if (zeros->dtype == DTYPE(I32) && grid->codes == CODES_CENTRED)
        return grid->block_rows == 1 &&
               zeros->count == ceil_div(grid->rows * grid->bits, 32) * grid_columns(grid);
    bool are_numbers = holds_integers(zeros) || zeros->dtype == DTYPE(U8) || holds_floats(zeros);
    return are_numbers && !grid->tiled &&
           zeros->count == pairing_array(pairing, grid->scales)->count;
}

static bool others_fit(const Grid *grid, const Pairing *pairing, int64_t matrices) {
    const Array *g_idx = pairing_array(pairing, grid->g_idx);
    const Array *global = pairing_array(pairing, grid->global);
    return (grid->zeros == NONE || zeros_fit(grid, pairing)) &&
           (grid->global == NONE ||
            (holds_floats(global) && (global->count == 1 || global->count == matrices))) &&
           (grid->g_idx == NONE || (g_idx->dtype == DTYPE(I32) && g_idx->count == grid->columns &&
                                    grid_columns(grid) <= LONGEST_RUN));
}

static bool codes_fit(const Grid *grid, const Array *codes, int64_t count) {
    int64_t bits = capped_mul(count, grid->bits);
    if (grid->order == ORDER_ROW_BANDS)
        bits = ceil_div(grid->rows, 8 / grid->bits) * grid->columns * 8;
    else if (grid->codes == CODES_CENTRED)
        bits = capped_mul(count / grid->columns, ceil_div(grid->columns * grid->bits, 32) * 32);
    return dtype_bytes(codes->dtype, codes->count) == ceil_div(bits, 8);
}

/* The first `rank` axes, if some of their matrices share scales. */
static const StackAxis *describe_stack(Arena *arena, const int64_t *shape, const int64_t *blocks,
                                       int rank) {
    bool shared = false;
    for (int axis = 0; axis < rank; axis++)
        shared |= blocks[axis] > 1;
    StackAxis *stack = shared ? arena_array(arena, StackAxis, rank + 1) : NULL;
    for (int axis = 0; stack && axis < rank; axis++)
        stack[rank - 1 - axis] = (StackAxis){shape[axis], blocks[axis]};
    return stack;
}

bool grid_lay(Grid *grid, Pairing *pairing, const Array *whole, const int64_t *blocks) {
    if (whole->count < 1 || whole->count > LIMIT_ELEMENTS ||
        !scales_fit(grid, pairing_array(pairing, grid->scales), whole, blocks))
        return false;
    int last = whole->rank - 1;
    grid->columns = whole->shape[last];
    grid->block_columns = MIN(blocks[last], grid->columns);
    /* Last axes under one scale are read as one long row. */
    bool merges = grid->order == ORDER_LOW_FIRST && grid->codes != CODES_CENTRED && !grid->tiled &&
                  grid->g_idx == NONE && grid->global == NONE;
    while (merges && last && grid->block_columns == grid->columns &&
           blocks[last - 1] >= whole->shape[last - 1]) {
        grid->columns *= whole->shape[--last];
        grid->block_columns = grid->columns;
    }
    grid->packed.width = grid->columns;
    grid->rows = last ? whole->shape[last - 1] : 1;
    grid->block_rows = last ? MIN(blocks[last - 1], grid->rows) : 1;
    grid->stack = describe_stack(&pairing->model->arena, whole->shape, blocks, last - 1);
    return codes_fit(grid, pairing_array(pairing, pairing->codes), whole->count) &&
           others_fit(grid, pairing, whole->count / grid->columns / grid->rows);
}

/* For scales with fewer axes than the weight: they are of its first axes, or of its last. */
static bool count_fewer(Pairing *pairing, const Array *scales, const Array *whole,
                        int64_t *counts) {
    int rank = scales->rank;
    int last = whole->rank - 1;
    if (memcmp(scales->shape, whole->shape, (rank - 1) * sizeof *counts) != 0)
        return false;
    bool of_rows = scales->shape[rank - 1] == whole->shape[rank - 1];
    bool of_columns = scales->shape[rank - 1] == whole->shape[last];
    /* Some models stack their experts as [input, output], and others the other way. */
    if (of_rows && of_columns && rank > 1)
        return pairing_refuse(pairing, "its scales may be of its rows or of its columns");
    memcpy(counts, scales->shape, (rank - 1) * sizeof *counts);
    int64_t count = scales->shape[rank - 1];
    /* ModelOpt drops the axis of a matrix that is one square block high or wide. */
    int64_t block =
        text_equal(pairing->settings->method, "modelopt") ? pairing->settings->group_size : 0;
    if (!of_rows && !of_columns && last == 1 && block > 0) {
        of_rows = whole->shape[1] <= block && ceil_div(whole->shape[0], block) == count;
        of_columns = whole->shape[0] <= block && ceil_div(whole->shape[1], block) == count;
    }
    counts[of_rows ? rank - 1 : last] = count;
    return of_rows || of_columns || count == 1;
}

/* True when its first `spare` axes are of one, and each other is of one or is the weight's. */
static bool broadcasts(const Array *scales, const Array *whole, int spare) {
    for (int at = 0; at < scales->rank; at++)
        if (scales->shape[at] != 1 && (at < spare || scales->shape[at] != whole->shape[at - spare]))
            return false;
    return true;
}

/* How many scales there are along each axis of the weight. */
static bool count_scales(Pairing *pairing, const Array *scales, const Array *whole,
                         int64_t *counts) {
    for (int axis = 0; axis < whole->rank; axis++)
        counts[axis] = 1;
    if (scales->count <= 1)
        return scales->count == 1;
    if (scales->rank < whole->rank)
        return count_fewer(pairing, scales, whole, counts);
    int spare = scales->rank - whole->rank;
    if (!spare || broadcasts(scales, whole, spare)) {
        memcpy(counts, scales->shape + spare, whole->rank * sizeof *counts);
        return true;
    }
    /* Else its spare axes are what is left of blocks, as in [rows, 1, columns, 1]. */
    int axis = whole->rank;
    for (int at = scales->rank - 1; at >= 0; at--) {
        if (spare && scales->shape[at] == 1 && (scales->rank - at) % 2) {
            spare--;
            continue;
        }
        if (axis)
            counts[--axis] = scales->shape[at];
        else if (scales->shape[at] != 1)
            return false;
    }
    return true;
}

/* Rows of one scale, and exponents for short runs, go with any block size in a config. */
static void check_blocks(const Grid *grid, Pairing *pairing, const Array *whole,
                         const int64_t *counts) {
    int last = whole->rank - 1;
    bool by_rows = last < 1 || counts[last - 1] == whole->shape[last - 1];
    bool divided = counts[last] > 1 && counts[last] < whole->shape[last];
    if (grid->codes == CODES_CENTRED || (divided && !by_rows))
        pairing_check_groups(pairing, whole->shape[last], counts[last]);
    else if (!by_rows && counts[last - 1] > 1)
        pairing_check_groups(pairing, whole->shape[last - 1], counts[last - 1]);
}

static bool infer_blocks(const Grid *grid, Pairing *pairing, const Array *whole, int64_t *blocks,
                         const char **note) {
    const Settings *settings = pairing->settings;
    int64_t counts[LIMIT_RANK] = {0};
    int last = whole->rank - 1;
    if (!count_scales(pairing, pairing_array(pairing, grid->scales), whole, counts))
        return false;
    for (int axis = 0; axis <= last; axis++) {
        int64_t recorded = settings->block[axis == last];
        if (!recorded && (axis == last || text_equal(settings->method, "modelopt")))
            recorded = settings->group_size;
        blocks[axis] = pairing_block_size(whole->shape[axis], counts[axis], recorded, note);
        if (axis < last - 1 && counts[axis] != 1 && counts[axis] != whole->shape[axis])
            return false;
    }
    check_blocks(grid, pairing, whole, counts);
    return true;
}

static Array shape_of(const Pairing *pairing, const Weight *weight) {
    if (!weight->shape)
        return *pairing_array(pairing, pairing->codes);
    Array whole = {.shape = weight->shape, .rank = weight->rank, .count = 1};
    for (int axis = 0; axis < weight->rank; axis++)
        whole.count = capped_mul(whole.count, weight->shape[axis]);
    return whole;
}

bool grid_join(Pairing *pairing, Grid *grid, Weight weight, const int64_t *blocks) {
    Array whole = shape_of(pairing, &weight);
    int64_t inferred[LIMIT_RANK];
    if (whole.rank < 1 || (!blocks && !infer_blocks(grid, pairing, &whole, inferred, &weight.note)))
        return false;
    weight.dtype = grid_dtype(grid);
    weight.reader = &grid->packed;
    weight.reader_size = sizeof *grid;
    return grid_lay(grid, pairing, &whole, blocks ? blocks : inferred) &&
           pairing_join(pairing, weight);
}

bool grid_join_groups(Pairing *pairing, Grid *grid, Weight weight, int axis, int64_t group) {
    Array whole = shape_of(pairing, &weight);
    int64_t blocks[LIMIT_RANK];
    for (int i = 0; i < whole.rank; i++)
        blocks[i] = i == axis ? group : 1;
    return group > 0 && whole.shape[axis] % group == 0 && grid_join(pairing, grid, weight, blocks);
}

bool grid_join_fp4(Pairing *pairing, Grid *grid, int64_t group, Weight weight) {
    const Array *codes = pairing_array(pairing, pairing->codes);
    int axis = codes->rank - (grid->order == ORDER_ROW_PAIRS ? 2 : 1);
    if (axis < 0 || !codes->count)
        return false;
    int64_t shape[LIMIT_RANK];
    memcpy(shape, codes->shape, codes->rank * sizeof *shape);
    shape[axis] *= 2 / codes->dtype->block_elements;
    weight.shape = shape;
    weight.rank = codes->rank;
    return grid_join_groups(pairing, grid, weight, axis, group);
}

#include "formats/packed/grid.h"

#include "tensor/floats.h"

/* Part of one row. Its scales are those of the row's blocks [first_block, + blocks). */
typedef struct {
    const Grid *grid;
    int64_t row, column, first_block;
    int count, blocks;
} Stretch;

static const Array *piece_array(const Grid *grid, int piece) {
    return tensor_array(model_tensor(grid->packed.model, piece));
}

static int64_t grid_columns(const Grid *grid) {
    return ceil_div(grid->columns, grid->block_columns);
}

static bool read_codes(const Stretch *stretch, float *out, Error *error) {
    const Grid *grid = stretch->grid;
    int bits = grid->bits;
    int count = stretch->count;
    int64_t row_bits = grid->columns * bits;
    if (grid->codes == CODES_CENTRED)
        row_bits = ceil_div(row_bits, 32) * 32;
    int64_t at = stretch->row * row_bits + stretch->column * bits;
    int skipped = (int)(at % 8);
    uint8_t buffer[LONGEST_RUN + BYTES_SLACK];
    const uint8_t *in = packed_bytes(&grid->packed, grid->packed.codes, at / 8,
                                     (skipped + count * bits + 7) / 8, buffer, error);
    if (!in)
        return false;
    if (grid->codes == CODES_FLOAT8) {
        piece_array(grid, grid->packed.codes)->dtype->decode(in, count, out);
    } else if (grid->codes == CODES_SIGNED) {
        for (int i = 0; i < count; i++)
            out[i] = (float)(int8_t)in[i];
    } else if (grid->codes == CODES_FLOAT4) {
        int odd = skipped != 0;
        out[0] = float_from_e2m1(in[0] >> skipped & 15);
        DTYPE(F4E2M1)->decode(in + odd, (count - odd) / 2, out + odd);
        out[count - 1] = float_from_e2m1(packed_field(in, skipped + 4 * (count - 1), 4));
    } else {
        for (int i = 0; i < count; i++)
            out[i] = (float)(packed_field(in, skipped + i * bits, bits) - (1 << (bits - 1)));
    }
    return true;
}

static int64_t first_scale(const Stretch *stretch) {
    const Grid *grid = stretch->grid;
    int64_t matrix = stretch->row / grid->rows;
    int64_t row = stretch->row % grid->rows;
    int64_t grid_row = matrix * ceil_div(grid->rows, grid->block_rows) + row / grid->block_rows;
    return grid_row * grid_columns(grid) + stretch->first_block;
}

static bool read_scales(const Stretch *stretch, float *out, Error *error) {
    const Grid *grid = stretch->grid;
    float global = 1;
    if (!packed_floats(&grid->packed, grid->scales, first_scale(stretch), stretch->blocks, out,
                       error) ||
        (grid->global != NONE && !packed_floats(&grid->packed, grid->global, 0, 1, &global, error)))
        return false;
    bool exponents = piece_array(grid, grid->scales)->dtype == DTYPE(U8);
    for (int i = 0; i < stretch->blocks; i++) {
        float scale = exponents ? float_from_e8m0((uint32_t)out[i]) : out[i];
        out[i] = grid->finish == FINISH_OVER_GLOBAL ? scale / global : scale * global;
    }
    return true;
}

/* Packed zeros are centred fields too, but run down the rows: a word holds those of several. */
static bool read_packed_zeros(const Stretch *stretch, float *out, Error *error) {
    const Grid *grid = stretch->grid;
    const Array *zeros = piece_array(grid, grid->zeros);
    int64_t bit = stretch->row * grid->bits;
    int64_t shift = bit % 32;
    int64_t at = bit / 32 * grid_columns(grid) + stretch->first_block;
    int64_t *low = mem_array(int64_t, 2 * stretch->blocks);
    int64_t *high = low + stretch->blocks;
    bool ok = array_read_run(zeros, at, stretch->blocks, low, error) &&
              (shift + grid->bits <= 32 ||
               array_read_run(zeros, at + grid_columns(grid), stretch->blocks, high, error));
    for (int i = 0; ok && i < stretch->blocks; i++) {
        uint64_t words = (uint32_t)low[i] | (uint64_t)high[i] << 32;
        out[i] =
            (float)((int)(words >> shift & ((1U << grid->bits) - 1)) - (1 << (grid->bits - 1)));
    }
    free(low);
    return ok;
}

static bool read_zeros(const Stretch *stretch, float *out, Error *error) {
    const Grid *grid = stretch->grid;
    if (grid->zeros == NONE) {
        memset(out, 0, stretch->blocks * sizeof *out);
        return true;
    }
    if (piece_array(grid, grid->zeros)->dtype == DTYPE(I32))
        return read_packed_zeros(stretch, out, error);
    return packed_floats(&grid->packed, grid->zeros, first_scale(stretch), stretch->blocks, out,
                         error);
}

static void scale_in_order(const Stretch *stretch, const float *zeros, const float *scales,
                           float *out) {
    int64_t size = stretch->grid->block_columns;
    int64_t end = size - stretch->column % size;
    for (int i = 0, block = 0; i < stretch->count; block++, end += size) {
        float zero = zeros[block];
        float scale = scales[block];
        for (int last = (int)MIN(end, stretch->count); i < last; i++)
            out[i] = (out[i] - zero) * scale;
    }
}

static bool decode_stretch(Stretch *stretch, float *out, Error *error) {
    const Grid *grid = stretch->grid;
    bool in_order = grid->g_idx == NONE;
    int64_t last = in_order ? stretch->column + stretch->count - 1 : grid->columns - 1;
    stretch->first_block = in_order ? stretch->column / grid->block_columns : 0;
    stretch->blocks = (int)(last / grid->block_columns - stretch->first_block + 1);
    float zeros[LONGEST_RUN], scales[LONGEST_RUN];
    int group[LONGEST_RUN];
    if (!read_codes(stretch, out, error) || !read_scales(stretch, scales, error) ||
        !read_zeros(stretch, zeros, error))
        return false;
    if (in_order)
        scale_in_order(stretch, zeros, scales, out);
    else if (!packed_groups(&grid->packed, grid->g_idx, 0, stretch->blocks, stretch->column,
                            stretch->count, group, error))
        return false;
    for (int i = 0; !in_order && i < stretch->count; i++)
        out[i] = (out[i] - zeros[group[i]]) * scales[group[i]];
    for (int i = 0; grid->finish == FINISH_BY_127 && i < stretch->count; i++)
        out[i] *= 1.0F / 127;
    return true;
}

static bool decode_run(const Packed *packed, int64_t first, int count, float *out, Error *error) {
    const Grid *grid = (const Grid *)packed;
    for (int done = 0; done < count;) {
        Stretch stretch = {grid, (first + done) / grid->columns,
                           .column = (first + done) % grid->columns};
        stretch.count = (int)MIN(count - done, grid->columns - stretch.column);
        if (!decode_stretch(&stretch, out + done, error))
            return false;
        done += stretch.count;
    }
    return true;
}

Grid grid_new(Codes codes, int scales) {
    static const PackedOps ops = {{.window = packed_read_window}, decode_run};
    return (Grid){.packed.reader.ops = &ops.ops,
                  .scales = scales,
                  .zeros = NONE,
                  .g_idx = NONE,
                  .global = NONE,
                  .codes = codes,
                  .bits = codes == CODES_FLOAT4 ? 4 : 8};
}

static bool fit_scales(Grid *grid, const Pairing *pairing, const Array *whole, const char **note) {
    const Array *scales = pairing_array(pairing, grid->scales);
    const Settings *settings = pairing->settings;
    int rank = whole->rank;
    if (!scales->count || (!holds_floats(scales) && scales->dtype != DTYPE(U8)))
        return false;
    /* One scale for all, or one for each index of the first axis: those are the rows. */
    if (scales->count == 1 ||
        (scales->count == whole->shape[0] && scales->count == scales->shape[0])) {
        grid->rows = grid->codes == CODES_CENTRED ? whole->shape[0] : scales->count;
        grid->block_rows = grid->rows / scales->count;
        grid->columns = grid->block_columns = whole->count / grid->rows;
        return true;
    }
    if (rank < 2 || scales->rank != rank ||
        memcmp(scales->shape, whole->shape, (rank - 2) * sizeof *whole->shape) != 0)
        return false;
    grid->rows = whole->shape[rank - 2];
    grid->columns = whole->shape[rank - 1];
    grid->block_rows =
        pairing_block_size(grid->rows, scales->shape[rank - 2], settings->block[0], note);
    grid->block_columns =
        pairing_block_size(grid->columns, scales->shape[rank - 1],
                           settings->block[1] ? settings->block[1] : settings->group_size, note);
    return grid->block_rows && grid->block_columns;
}

static bool fit_others(const Grid *grid, const Pairing *pairing) {
    const Array *zeros = pairing_array(pairing, grid->zeros);
    const Array *g_idx = pairing_array(pairing, grid->g_idx);
    const Array *global = pairing_array(pairing, grid->global);
    bool zeros_fit =
        zeros->dtype == DTYPE(I32)
            ? grid->codes == CODES_CENTRED && grid->block_rows == 1 &&
                  zeros->count == ceil_div(grid->rows * grid->bits, 32) * grid_columns(grid)
            : (zeros->dtype == DTYPE(I8) || holds_floats(zeros)) &&
                  zeros->count == pairing_array(pairing, grid->scales)->count;
    return (grid->zeros == NONE || zeros_fit) &&
           (grid->global == NONE || (holds_floats(global) && global->count == 1)) &&
           (grid->g_idx == NONE || (g_idx->dtype == DTYPE(I32) && g_idx->count == grid->columns &&
                                    grid_columns(grid) <= LONGEST_RUN));
}

bool grid_join(Pairing *pairing, Grid *grid, Weight weight) {
    Array whole = *pairing_array(pairing, pairing->codes);
    if (weight.shape) {
        whole = (Array){.shape = weight.shape, .rank = weight.rank, .count = 1};
        for (int axis = 0; axis < weight.rank; axis++)
            whole.count = capped_mul(whole.count, weight.shape[axis]);
    }
    weight.reader = &grid->packed;
    weight.reader_size = sizeof *grid;
    return whole.count > 0 && whole.count <= LIMIT_ELEMENTS &&
           fit_scales(grid, pairing, &whole, &weight.note) && fit_others(grid, pairing) &&
           pairing_join(pairing, weight);
}

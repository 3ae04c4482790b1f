#include "formats/packed/grid.h"

#include "tensor/floats.h"

enum { LARGEST_NVFP4 = 6 * 448 }; /* its largest code, by its largest scale */

/* Part of one row. Its scales are those of the row's blocks [first_block, + blocks). */
typedef struct {
    const Grid *grid;
    int64_t row, column, first_block;
    int count, blocks;
} Stretch;

static const Array *piece_array(const Grid *grid, int piece) {
    return tensor_array(model_tensor(grid->packed.model, piece));
}

/* The bit at which the stretch's first code starts. */
static int64_t first_bit(const Stretch *stretch) {
    const Grid *grid = stretch->grid;
    int64_t row = stretch->row;
    if (grid->order == ORDER_ROW_PAIRS)
        return (row / 2 * grid->columns + stretch->column) * 8 + row % 2 * 4;
    if (grid->order == ORDER_ROW_BANDS) {
        int64_t band = ceil_div(grid->rows, 8 / grid->bits);
        return (row % band * grid->columns + stretch->column) * 8 + row / band * grid->bits;
    }
    int64_t row_bits = grid->columns * grid->bits;
    if (grid->codes == CODES_CENTRED)
        row_bits = ceil_div(row_bits, 32) * 32;
    return row * row_bits + stretch->column * grid->bits;
}

/* Codes that start `step` bits apart, the first at bit `skipped`. */
static void decode_fields(const Grid *grid, const uint8_t *in, int skipped, int step, int count,
                          float *out) {
    int bits = grid->bits;
    if (grid->codes == CODES_FLOAT4 && step == 4) {
        int odd = skipped != 0;
        out[0] = float_from_e2m1(in[0] >> skipped & 15);
        DTYPE(F4E2M1)->decode(in + odd, (count - odd) / 2, out + odd);
        out[count - 1] = float_from_e2m1(packed_field(in, skipped + 4 * (count - 1), 4));
    } else if (grid->codes == CODES_FLOAT4) {
        for (int i = 0; i < count; i++)
            out[i] = float_from_e2m1(in[i] >> skipped & 15);
    } else if (grid->codes == CODES_SIGNED && bits == 8) {
        for (int i = 0; i < count; i++)
            out[i] = (float)(int8_t)in[i];
    } else {
        int half = grid->codes == CODES_UNSIGNED ? 0 : 1 << (bits - 1);
        int sign = grid->codes == CODES_SIGNED ? half : 0;
        for (int i = 0; i < count; i++)
            out[i] = (float)((packed_field(in, skipped + i * step, bits) ^ sign) - half);
    }
}

static bool read_codes(const Stretch *stretch, float *out, Error *error) {
    const Grid *grid = stretch->grid;
    const Array *stored = piece_array(grid, grid->packed.codes);
    int count = stretch->count;
    int64_t at = first_bit(stretch);
    /* A pickle may hold a transposed view, which has values but no bytes in order. */
    if (stored->reader && !stored->reader->ops->stored && grid->bits == 8 &&
        (stored->dtype == DTYPE(I8) || holds_float8(stored)))
        return packed_floats(&grid->packed, grid->packed.codes, at / 8, count, out, error);
    int skipped = (int)(at % 8);
    int step = grid->order == ORDER_ROW_PAIRS || grid->order == ORDER_ROW_BANDS ? 8 : grid->bits;
    int size = (skipped + (count - 1) * step + grid->bits + 7) / 8;
    uint8_t buffer[LONGEST_RUN + BYTES_SLACK];
    const uint8_t *in =
        packed_bytes(&grid->packed, grid->packed.codes, at / 8, size, buffer, error);
    if (!in)
        return false;
    for (int i = 0; grid->order == ORDER_HIGH_FIRST && i < size; i++)
        buffer[in - buffer + i] = (uint8_t)(in[i] << 4 | in[i] >> 4);
    if (grid->codes == CODES_FLOAT8)
        (holds_float8(stored) ? stored->dtype : &plain_dtypes[grid->byte_codes])
            ->decode(in, count, out);
    else
        decode_fields(grid, in, skipped, step, count, out);
    return true;
}

/* The row of scales that the stretch lies under. */
static int64_t scale_row(const Stretch *stretch) {
    const Grid *grid = stretch->grid;
    int64_t matrix = stretch->row / grid->rows;
    if (grid->stack) {
        int64_t rest = matrix;
        int64_t stride = 1;
        matrix = 0;
        for (const StackAxis *axis = grid->stack; axis->size; axis++) {
            matrix += rest % axis->size / axis->block * stride;
            stride *= ceil_div(axis->size, axis->block);
            rest /= axis->size;
        }
    }
    return matrix * ceil_div(grid->rows, grid->block_rows) +
           stretch->row % grid->rows / grid->block_rows;
}

static int64_t first_scale(const Stretch *stretch) {
    return scale_row(stretch) * grid_columns(stretch->grid) + stretch->first_block;
}

/* In a tile, rows that are 32 apart lie side by side. */
static int64_t tiled_place(const Grid *grid, int64_t row, int64_t column) {
    int64_t tile =
        row / TILE_ROWS * ceil_div(grid_columns(grid), TILE_COLUMNS) + column / TILE_COLUMNS;
    int64_t line = row % 32 * (TILE_ROWS / 32) + row % TILE_ROWS / 32;
    return (tile * TILE_ROWS + line) * TILE_COLUMNS + column % TILE_COLUMNS;
}

/* One read over the other rows of its tiles costs less than a read for each tile. */
static bool read_tiled_scales(const Stretch *stretch, const DType *dtype, float *out,
                              Error *error) {
    const Grid *grid = stretch->grid;
    int64_t row = scale_row(stretch);
    int64_t first = tiled_place(grid, row, stretch->first_block);
    int64_t last = tiled_place(grid, row, stretch->first_block + stretch->blocks - 1);
    uint8_t *buffer = mem_resize(NULL, last - first + 1 + BYTES_SLACK, 1);
    const uint8_t *in =
        packed_bytes(&grid->packed, grid->scales, first, (int)(last - first + 1), buffer, error);
    uint8_t picked[LONGEST_RUN];
    for (int i = 0; in && i < stretch->blocks; i++)
        picked[i] = in[tiled_place(grid, row, stretch->first_block + i) - first];
    bool ok = in;
    if (ok)
        dtype->decode(picked, stretch->blocks, out);
    free(buffer);
    return ok;
}

static bool read_scales(const Stretch *stretch, float *out, Error *error) {
    const Grid *grid = stretch->grid;
    const DType *stored = piece_array(grid, grid->scales)->dtype;
    const DType *meant = stored == DTYPE(U8) ? &plain_dtypes[grid->byte_scales] : stored;
    if (grid->tiled)
        return read_tiled_scales(stretch, meant, out, error);
    if (!packed_floats(&grid->packed, grid->scales, first_scale(stretch), stretch->blocks, out,
                       error))
        return false;
    for (int i = 0; meant != stored && i < stretch->blocks; i++)
        out[i] = meant == DTYPE(F8E8M0) ? float_from_e8m0((uint32_t)out[i])
                                        : float_from_e4m3((uint32_t)out[i]);
    return true;
}

/* Each library rounds in an order of its own. */
static bool apply_global(const Stretch *stretch, float *codes, float *scales, Error *error) {
    const Grid *grid = stretch->grid;
    if (grid->global == NONE)
        return true;
    int64_t at = piece_array(grid, grid->global)->count > 1 ? stretch->row / grid->rows : 0;
    float global = 1;
    if (!packed_floats(&grid->packed, grid->global, at, 1, &global, error))
        return false;
    if (grid->finish == FINISH_CODES_OVER_GLOBAL) {
        for (int i = 0; i < stretch->count; i++)
            codes[i] *= 1 / global;
        return true;
    }
    if (grid->finish == FINISH_GLOBAL_IS_LARGEST)
        global /= LARGEST_NVFP4;
    for (int i = 0; i < stretch->blocks; i++)
        scales[i] = grid->finish == FINISH_OVER_GLOBAL ? scales[i] / global : scales[i] * global;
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
    if (grid->codes == CODES_CENTRED && piece_array(grid, grid->zeros)->dtype == DTYPE(I32))
        return read_packed_zeros(stretch, out, error);
    return packed_floats(&grid->packed, grid->zeros, first_scale(stretch), stretch->blocks, out,
                         error);
}

static void scale_in_order(const Stretch *stretch, const float *zeros, const float *scales,
                           float *out) {
    int64_t size = stretch->grid->block_columns;
    Finish finish = stretch->grid->finish;
    bool shifts = finish == FINISH_PLUS_ZERO || finish == FINISH_LESS_ZERO;
    int64_t end = size - stretch->column % size;
    for (int i = 0, block = 0; i < stretch->count; block++, end += size) {
        float zero = zeros[block];
        float scale = scales[block];
        float shift = finish == FINISH_LESS_ZERO ? -zero : zero;
        int last = (int)MIN(end, stretch->count);
        for (; shifts && i < last; i++)
            out[i] = out[i] * scale + shift;
        for (; i < last; i++)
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
        !apply_global(stretch, out, scales, error) || !read_zeros(stretch, zeros, error))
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
                  .byte_codes = DTYPE_F8E4M3,
                  .byte_scales = DTYPE_F8E8M0,
                  .bits = codes == CODES_FLOAT4 ? 4 : 8};
}

#include "formats/packed/grid.h"

enum {
    LARGEST_NVFP4 = 6 * 448, /* its largest code, by its largest scale */
    MOST_MATRICES = 1 << 20, /* no read has more in a patch; needs that do take all the scales */
};

static void list_pieces(const Packed *packed, Piece *pieces) {
    const Grid *grid = (const Grid *)packed;
    pieces[PIECE_SCALES] = packed_piece(packed, grid->scales);
    pieces[PIECE_ZEROS] = packed_piece(packed, grid->zeros);
    pieces[PIECE_GLOBAL] = packed_piece(packed, grid->global);
    pieces[PIECE_GROUPS] = packed_piece(packed, grid->g_idx);
    pieces[PIECE_GROUPS].groups = grid_columns(grid);
    if (pieces[PIECE_SCALES].array->dtype == DTYPE(U8))
        pieces[PIECE_SCALES].meant = &plain_dtypes[grid->byte_scales];
    if (grid->codes == CODES_FLOAT8 && !holds_float8(pieces[PIECE_CODES].array))
        pieces[PIECE_CODES].meant = &plain_dtypes[grid->byte_codes];
}

/* True when each code is an element of its piece, which a pickle may then hold in any order. */
static bool codes_are_elements(const Grid *grid, const Fetch *fetch) {
    return grid->codes == CODES_FLOAT8 && holds_float8(fetch_array(fetch, PIECE_CODES));
}

/* Packed zeros are centred fields too, but run down the rows: a word holds those of several. */
static bool zeros_are_packed(const Grid *grid, const Fetch *fetch) {
    const Array *zeros = fetch_array(fetch, PIECE_ZEROS);
    return zeros && grid->codes == CODES_CENTRED && zeros->dtype == DTYPE(I32);
}

static Downward packed_zeros(const Grid *grid) {
    return (Downward){PIECE_ZEROS, grid_columns(grid), grid->bits};
}

static bool has_global_for_each(const Fetch *fetch) {
    const Array *global = fetch_array(fetch, PIECE_GLOBAL);
    return global && global->count > 1;
}

static int64_t band_rows(const Grid *grid) {
    return ceil_div(grid->rows, 8 / grid->bits);
}

/* Of the patch's first rows, how many have their codes in order. */
static int64_t rows_in_order(const Grid *grid, Patch patch) {
    if (grid->order != ORDER_ROW_BANDS)
        return patch.rows;
    return MIN(patch.rows, band_rows(grid) - patch.row % band_rows(grid));
}

static int64_t row_bits(const Grid *grid) {
    int64_t bits = grid->columns * grid->bits;
    return grid->codes == CODES_CENTRED ? ceil_div(bits, 32) * 32 : bits;
}

/* The bit at which a code starts. */
static int64_t code_bit(const Grid *grid, int64_t row, int64_t column) {
    if (grid->order == ORDER_ROW_PAIRS)
        return (row / 2 * grid->columns + column) * 8 + row % 2 * 4;
    if (grid->order == ORDER_ROW_BANDS) {
        int64_t band = band_rows(grid);
        return (row % band * grid->columns + column) * 8 + row / band * grid->bits;
    }
    return row * row_bits(grid) + column * grid->bits;
}

/* The row of scales that a row of codes lies under. */
static int64_t scale_row(const Grid *grid, int64_t row) {
    int64_t matrix = row / grid->rows;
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
    return matrix * ceil_div(grid->rows, grid->block_rows) + row % grid->rows / grid->block_rows;
}

/* The scales that a patch lies under. It may cross matrices only if they share none. */
static Patch scales_over(const Grid *grid, Patch patch) {
    int64_t row = scale_row(grid, patch.row);
    int64_t rows = patch.rows > 1 ? scale_row(grid, patch.row + patch.rows - 1) - row + 1 : 1;
    if (grid->g_idx != NONE)
        return (Patch){row, rows, 0, grid_columns(grid)};
    return (Patch){row, rows, patch.column / grid->block_columns,
                   blocks_spanned(patch.column, patch.columns, grid->block_columns)};
}

/* In a tile, rows that are 32 apart lie side by side. */
static int64_t tiled_place(const Grid *grid, int64_t row, int64_t column) {
    int64_t tile =
        row / TILE_ROWS * ceil_div(grid_columns(grid), TILE_COLUMNS) + column / TILE_COLUMNS;
    int64_t line = row % 32 * (TILE_ROWS / 32) + row % TILE_ROWS / 32;
    return (tile * TILE_ROWS + line) * TILE_COLUMNS + column % TILE_COLUMNS;
}

static void want_codes(const Grid *grid, Patch patch, Fetch *fetch) {
    for (int64_t rows; patch.rows; patch.row += rows, patch.rows -= rows) {
        rows = rows_in_order(grid, patch);
        int64_t at = code_bit(grid, patch.row, patch.column) / 8;
        int64_t last = code_bit(grid, patch.row + rows - 1, patch.column + patch.columns - 1);
        int64_t size = ceil_div(last + grid->bits, 8) - at;
        if (codes_are_elements(grid, fetch))
            fetch_want(fetch, PIECE_CODES, at, size);
        else
            fetch_want_bytes(fetch, PIECE_CODES, at, size);
    }
}

static void want_scales(const Grid *grid, Patch scales, Fetch *fetch) {
    if (grid->tiled) {
        int64_t last_row = (scales.row + scales.rows - 1) / TILE_ROWS * TILE_ROWS + TILE_ROWS - 1;
        int64_t first = tiled_place(grid, scales.row / TILE_ROWS * TILE_ROWS, scales.column);
        int64_t last = tiled_place(grid, last_row, scales.column + scales.columns - 1);
        fetch_want_bytes(fetch, PIECE_SCALES, first, last - first + 1);
    } else {
        fetch_want_patch(fetch, PIECE_SCALES, grid_columns(grid), scales);
    }
    if (zeros_are_packed(grid, fetch))
        fetch_want_downward(fetch, packed_zeros(grid), scales);
    else
        fetch_want_patch(fetch, PIECE_ZEROS, grid_columns(grid), scales);
}

static void want(const Packed *packed, Patch patch, Fetch *fetch) {
    const Grid *grid = (const Grid *)packed;
    int64_t matrices = blocks_spanned(patch.row, patch.rows, grid->rows);
    want_codes(grid, patch, fetch);
    fetch_want(fetch, PIECE_GROUPS, patch.column, patch.columns);
    if (has_global_for_each(fetch))
        fetch_want(fetch, PIECE_GLOBAL, patch.row / grid->rows, matrices);
    else
        fetch_want_all(fetch, PIECE_GLOBAL);
    if (grid->stack && matrices > MOST_MATRICES) {
        fetch_want_all(fetch, PIECE_SCALES);
        fetch_want_all(fetch, PIECE_ZEROS);
        return;
    }
    for (int64_t end = patch.row + patch.rows; patch.row < end; patch.row += patch.rows) {
        if (grid->stack)
            patch.rows = MIN(end - patch.row, grid->rows - patch.row % grid->rows);
        want_scales(grid, scales_over(grid, patch), fetch);
    }
}

static Fields describe_codes(const Grid *grid, int skipped) {
    bool byte_apart = grid->order == ORDER_ROW_PAIRS || grid->order == ORDER_ROW_BANDS;
    Fields fields = fields_in_order(skipped, byte_apart ? 8 : grid->bits, grid->bits);
    if (grid->order == ORDER_HIGH_FIRST)
        fields = fields_high_first(skipped / 4);
    if (grid->codes == CODES_FLOAT4)
        fields.table = e2m1_levels;
    if (grid->codes == CODES_SIGNED || grid->codes == CODES_CENTRED)
        fields.less = 1 << (grid->bits - 1);
    if (grid->codes == CODES_SIGNED)
        fields.add = fields.less;
    return fields;
}

static void decode_codes(const Grid *grid, const Fetch *fetch, Patch stretch, float *out) {
    int count = (int)stretch.columns;
    int64_t bit = code_bit(grid, stretch.row, stretch.column);
    if (codes_are_elements(grid, fetch)) {
        fetched_floats(fetch, PIECE_CODES, bit / 8, count, out);
    } else if (grid->codes == CODES_FLOAT8) {
        const uint8_t *bytes = fetched_bytes(fetch, PIECE_CODES, bit / 8, count);
        fetch->holdings[PIECE_CODES].widen(bytes, count, out);
    } else {
        Fields fields = describe_codes(grid, (int)(bit % 8));
        fetched_fields(fetch, PIECE_CODES, bit / 8, &fields, count, out);
    }
}

static void decode_tiled_scales(const Grid *grid, const Fetch *fetch, Patch scales, float *out) {
    int64_t first = tiled_place(grid, scales.row, scales.column);
    int64_t last = tiled_place(grid, scales.row, scales.column + scales.columns - 1);
    int64_t skipped = scales.column % TILE_COLUMNS;
    const uint8_t *in = fetched_bytes(fetch, PIECE_SCALES, first, last - first + 1);
    uint8_t picked[LONGEST_RUN + 2 * TILE_COLUMNS];
    memcpy(picked + skipped, in, TILE_COLUMNS - skipped);
    for (int64_t at = TILE_COLUMNS; at < skipped + scales.columns; at += TILE_COLUMNS)
        memcpy(picked + at, in + (at * TILE_ROWS - skipped), TILE_COLUMNS);
    fetch->holdings[PIECE_SCALES].widen(picked + skipped, scales.columns, out);
}

/* Each library rounds in an order of its own. */
static void apply_global(const Grid *grid, const Fetch *fetch, Patch stretch, float *codes,
                         int blocks, float *scales) {
    float global;
    fetched_floats(fetch, PIECE_GLOBAL, has_global_for_each(fetch) ? stretch.row / grid->rows : 0,
                   1, &global);
    if (grid->finish == FINISH_CODES_OVER_GLOBAL)
        packed_multiply(fetch, 1 / global, (int)stretch.columns, codes);
    else if (grid->finish == FINISH_GLOBAL_IS_LARGEST)
        packed_multiply(fetch, global / LARGEST_NVFP4, blocks, scales);
    else if (grid->finish != FINISH_OVER_GLOBAL)
        packed_multiply(fetch, global, blocks, scales);
    else
        for (int i = 0; i < blocks; i++)
            scales[i] /= global;
}

static void decode_zeros(const Grid *grid, const Fetch *fetch, Patch scales, float *out) {
    int count = (int)scales.columns;
    if (zeros_are_packed(grid, fetch)) {
        uint8_t room[LONGEST_RUN + FIELDS_SLACK];
        Fields fields;
        const uint8_t *bytes = fetched_downward(fetch, packed_zeros(grid), scales, &fields, room);
        fields.less = 1 << (grid->bits - 1);
        fetch->kernels.unpack(&fields, bytes, count, out);
    } else {
        fetched_floats(fetch, PIECE_ZEROS, scales.row * grid_columns(grid) + scales.column, count,
                       out);
    }
    if (grid->finish == FINISH_LESS_ZERO)
        packed_multiply(fetch, -1, count, out);
}

/* A stretch is part of a row, or goes on into rows whose codes and scales follow its own. */
static void decode_stretch(const Grid *grid, const Fetch *fetch, Patch stretch, float *out) {
    float zeros[LONGEST_RUN];
    float scales[LONGEST_RUN];
    Patch over = scales_over(grid, stretch);
    int count = (int)stretch.columns;
    int blocks = (int)over.columns;
    Scaling scaling = {.scales = scales,
                       .adds_zeros =
                           grid->finish == FINISH_PLUS_ZERO || grid->finish == FINISH_LESS_ZERO,
                       .block = grid->block_columns,
                       .used = stretch.column % grid->block_columns,
                       .group_count = blocks};
    decode_codes(grid, fetch, stretch, out);
    if (grid->tiled)
        decode_tiled_scales(grid, fetch, over, scales);
    else
        fetched_floats(fetch, PIECE_SCALES, over.row * grid_columns(grid) + over.column, blocks,
                       scales);
    for (int i = 0; grid->finish == FINISH_OVER_SCALE && i < blocks; i++)
        scales[i] = 1 / scales[i];
    if (grid->global != NONE)
        apply_global(grid, fetch, stretch, out, blocks, scales);
    if (grid->zeros != NONE) {
        decode_zeros(grid, fetch, over, zeros);
        scaling.zeros = zeros;
    }
    if (grid->g_idx != NONE)
        scaling.groups = fetched_groups(fetch, stretch.column, count);
    fetch->kernels.scale(&scaling, count, out);
    if (grid->finish == FINISH_BY_127)
        packed_multiply(fetch, 1.0F / 127, count, out);
}

/* True when rows lie end to end in the codes and in the scales, so that short ones cost no more. */
static bool rows_run_on(const Grid *grid, const Fetch *fetch) {
    return grid->block_rows == 1 && grid->columns % grid->block_columns == 0 && !grid->stack &&
           !grid->tiled && grid->g_idx == NONE && grid->order != ORDER_ROW_PAIRS &&
           row_bits(grid) == grid->columns * grid->bits && !zeros_are_packed(grid, fetch) &&
           !has_global_for_each(fetch);
}

static void decode(const Packed *packed, const Fetch *fetch, int64_t first, int count, float *out) {
    const Grid *grid = (const Grid *)packed;
    int64_t most_rows = rows_run_on(grid, fetch) ? blocks_spanned(first, count, grid->columns) : 1;
    for (int64_t done = 0; done < count;) {
        Patch stretch = {(first + done) / grid->columns, 1, (first + done) % grid->columns, 0};
        int64_t rows = rows_in_order(grid, (Patch){.row = stretch.row, .rows = most_rows});
        stretch.columns = MIN(count - done, rows * grid->columns - stretch.column);
        decode_stretch(grid, fetch, stretch, out + done);
        done += stretch.columns;
    }
}

Grid grid_new(Codes codes, int scales) {
    static const PackedOps ops = {PACKED_READER_OPS, list_pieces, want, decode, false};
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

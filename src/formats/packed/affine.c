#include "formats/packed/affine.h"

#include "formats/packed/pairing.h"

static const struct {
    const DType *stored;
    DType packed;
} packed_types[] = {
    {DTYPE(I2), PACKED_DTYPE("int2")},        {DTYPE(U2), PACKED_DTYPE("uint2")},
    {DTYPE(I4), PACKED_DTYPE("int4")},        {DTYPE(U4), PACKED_DTYPE("uint4")},
    {DTYPE(I8), PACKED_DTYPE("int8")},        {DTYPE(U8), PACKED_DTYPE("uint8")},
    {DTYPE(I16), PACKED_DTYPE("int16")},      {DTYPE(U16), PACKED_DTYPE("uint16")},
    {DTYPE(I32), PACKED_DTYPE("int32")},      {DTYPE(F4E2M1), PACKED_DTYPE("fp4")},
    {DTYPE(F6E2M3), PACKED_DTYPE("fp6")},     {DTYPE(F6E3M2), PACKED_DTYPE("fp6")},
    {DTYPE(F8E4M3), PACKED_DTYPE("fp8")},     {DTYPE(F8E5M2), PACKED_DTYPE("fp8")},
    {DTYPE(F8E4M3FNUZ), PACKED_DTYPE("fp8")}, {DTYPE(F8E5M2FNUZ), PACKED_DTYPE("fp8")},
};

void layout_flatten(Layout *layout, int64_t count, int64_t block) {
    layout->along = count;
    layout->block = MIN(block, count);
    layout->inner = 1;
}

void layout_split(Layout *layout, const Array *form, int axis, int64_t block) {
    layout_flatten(layout, form->shape[axis], block);
    for (int later = axis + 1; later < form->rank; later++)
        layout->inner *= form->shape[later];
}

const DType *affine_dtype(const DType *codes) {
    for (int i = 0; i < COUNT_OF(packed_types); i++)
        if (packed_types[i].stored == codes)
            return &packed_types[i].packed;
    return NULL;
}

typedef struct {
    Packed packed;
    Layout layout;
} Decoding;

/* Elements whose scales lie side by side: the first has scale `scale`, and each `share` of them
 * have the next. `used` of the first scale's elements come before the stretch. */
typedef struct {
    int64_t first, count;
    int64_t scale, share, used;
} Stretch;

static Piece piece_of(const Packed *packed, Operand operand) {
    Piece piece = packed_piece(packed, operand.tensor);
    piece.array = operand.array;
    return piece;
}

static void list_pieces(const Packed *packed, Piece *pieces) {
    const Layout *layout = &((const Decoding *)packed)->layout;
    pieces[PIECE_SCALES] = piece_of(packed, layout->scales);
    pieces[PIECE_ZEROS] = piece_of(packed, layout->zeros);
    pieces[PIECE_GLOBAL] = piece_of(packed, layout->factor);
    pieces[PIECE_GROUPS] = piece_of(packed, layout->groups);
    pieces[PIECE_GROUPS].groups = layout_blocks(layout);
}

/* A row's scales lie side by side, and a later row has the same or later ones. */
static int64_t row_width(const Layout *layout) {
    return layout->blocked && layout->inner > 1 ? layout->inner : layout->along * layout->inner;
}

static Stretch stretch_at(const Layout *layout, int64_t first, int64_t most) {
    int64_t slab = layout->along * layout->inner;
    int64_t outer = first / slab;
    int64_t inside = first % slab;
    int64_t blocks_before = layout->blocked ? outer * layout_blocks(layout) : 0;
    int64_t block = blocks_before + inside / layout->inner / layout->block;
    if (layout->blocked && layout->inner > 1) {
        int64_t at = inside % layout->inner;
        return (Stretch){first, MIN(most, layout->inner - at), block * layout->inner + at, 1, 0};
    }
    int64_t share = MIN(layout->block, layout->along) * layout->inner;
    return (Stretch){first, MIN(most, slab - inside), block, share, inside % share};
}

/* The scales of a stretch. With groups, those are all of its row's. */
static Range scales_of(const Layout *layout, Stretch stretch) {
    int64_t blocks = layout_blocks(layout);
    if (layout->groups.array)
        return (Range){stretch.first / layout->along * blocks, blocks, 1};
    return (Range){stretch.scale, ceil_div(stretch.used + stretch.count, stretch.share), 1};
}

/* These two are for fields. Rows of them may end with padding. */
static int64_t code_bit(const Layout *layout, int64_t at) {
    return at / layout->along * layout->row_bytes * 8 + at % layout->along * layout->bits;
}

static int64_t zero_bit(const Layout *layout, int64_t at) {
    int64_t blocks = layout_blocks(layout);
    return at / blocks * ceil_div(blocks * layout->bits, 8) * 8 + at % blocks * layout->bits;
}

static void want_fields(Fetch *fetch, PieceRole role, int64_t first_bit, int64_t last_bit) {
    fetch_want_bytes(fetch, role, first_bit / 8, last_bit / 8 - first_bit / 8 + 1);
}

static bool has_one_zero(const Layout *layout) {
    return layout->zeros.array && layout->zeros.array->count == 1 && !layout->packed_zeros;
}

static void want(const Packed *packed, Patch patch, Fetch *fetch) {
    const Layout *layout = &((const Decoding *)packed)->layout;
    int64_t first = patch.row * packed->width + patch.column;
    int64_t count = patch.rows * patch.columns;
    if (layout->bits)
        want_fields(fetch, PIECE_CODES, code_bit(layout, first),
                    code_bit(layout, first + count - 1));
    else
        fetch_want(fetch, PIECE_CODES, first, count);
    int64_t last_row = first + count - patch.columns;
    Range top = scales_of(layout, stretch_at(layout, first, patch.columns));
    Range bottom = scales_of(layout, stretch_at(layout, last_row, patch.columns));
    int64_t end = bottom.start + bottom.count;
    fetch_want(fetch, PIECE_SCALES, top.start, end - top.start);
    if (layout->packed_zeros)
        want_fields(fetch, PIECE_ZEROS, zero_bit(layout, top.start), zero_bit(layout, end - 1));
    else if (has_one_zero(layout))
        fetch_want_all(fetch, PIECE_ZEROS);
    else
        fetch_want(fetch, PIECE_ZEROS, top.start, end - top.start);
    fetch_want(fetch, PIECE_GLOBAL, 0, 1);
    fetch_want(fetch, PIECE_GROUPS, patch.column, patch.columns);
}

static void decode_fields(const Layout *layout, const Fetch *fetch, PieceRole role, int64_t bit,
                          int count, float *out) {
    int skipped = (int)(bit % 8);
    Fields fields = fields_in_order(skipped, layout->bits, layout->bits);
    if (layout->table)
        fields = fields_high_first(skipped / 4);
    fields.table = layout->table;
    fetched_fields(fetch, role, bit / 8, &fields, count, out);
}

/* Those of the last stretch, which the next has too if they are those of columns. */
typedef struct {
    Range held;
    float zeros[LONGEST_RUN], scales[LONGEST_RUN];
} Factors;

static void decode_zeros(const Layout *layout, const Fetch *fetch, int64_t first, int count,
                         float *out) {
    if (layout->packed_zeros) {
        decode_fields(layout, fetch, PIECE_ZEROS, zero_bit(layout, first), count, out);
    } else if (layout->zeros.array && !has_one_zero(layout)) {
        fetched_floats(fetch, PIECE_ZEROS, first, count, out);
    } else {
        out[0] = layout->zero;
        if (layout->zeros.array)
            fetched_floats(fetch, PIECE_ZEROS, 0, 1, out);
        for (int filled = 1; filled < count; filled *= 2)
            memcpy(out + filled, out, MIN(filled, count - filled) * sizeof *out);
    }
}

static void decode_factors(const Layout *layout, const Fetch *fetch, Range wanted,
                           Factors *factors) {
    if (factors->held.start == wanted.start && factors->held.count >= wanted.count)
        return;
    int count = (int)wanted.count;
    factors->held = wanted;
    fetched_floats(fetch, PIECE_SCALES, wanted.start, count, factors->scales);
    if (layout->factor.array) {
        float factor;
        fetched_floats(fetch, PIECE_GLOBAL, 0, 1, &factor);
        packed_multiply(fetch, factor, count, factors->scales);
    }
    decode_zeros(layout, fetch, wanted.start, count, factors->zeros);
}

static void decode(const Packed *packed, const Fetch *fetch, int64_t first, int count, float *out) {
    const Layout *layout = &((const Decoding *)packed)->layout;
    Factors factors;
    factors.held = (Range){0};
    if (!layout->bits)
        fetched_floats(fetch, PIECE_CODES, first, count, out);
    for (int done = 0, taken; done < count; done += taken) {
        Stretch stretch = stretch_at(layout, first + done, count - done);
        Scaling scaling = {factors.scales, factors.zeros, .block = stretch.share,
                           .used = stretch.used};
        taken = (int)stretch.count;
        if (layout->bits)
            decode_fields(layout, fetch, PIECE_CODES, code_bit(layout, stretch.first), taken,
                          out + done);
        decode_factors(layout, fetch, scales_of(layout, stretch), &factors);
        if (layout->groups.array) {
            scaling.groups = fetched_groups(fetch, stretch.first % layout->along, taken);
            scaling.group_count = (int)layout_blocks(layout);
        }
        fetch->kernels.scale(&scaling, taken, out + done);
    }
}

/* Optimisers store equal scales and zeros once. The first weight that reads them gets them. */
static void take_piece(Pairing *pairing, int index) {
    Model *model = pairing->model;
    if (index == NONE || model_tensor(model, index)->piece_of != NONE)
        return;
    for (int i = 0; i < pairing->piece_count; i++)
        if (pairing->pieces[i] == index)
            return;
    const Tensor *codes = model_tensor(model, pairing->codes);
    const char *codes_path = tensor_path(codes);
    const char *path = tensor_path(model_tensor(model, index));
    size_t start = strlen(codes_path) - strlen(codes->label);
    bool starts_alike = strncmp(path, codes_path, start) == 0 && path[start];
    model_move_tensor(model, index, codes->module, starts_alike ? start : 0);
    pairing->pieces[pairing->piece_count++] = index;
}

int affine_join(Model *model, int codes, const Layout *layout, const Array *form,
                FetchPool **pool) {
    static const PackedOps ops = {PACKED_READER_OPS, list_pieces, want, decode, false};
    Decoding decoding = {{.reader.ops = &ops.ops, .width = row_width(layout)}, *layout};
    Pairing pairing = {.model = model, .pool = *pool};
    pairing_turn_to(&pairing, codes);
    take_piece(&pairing, layout->scales.tensor);
    take_piece(&pairing, layout->zeros.tensor);
    take_piece(&pairing, layout->groups.tensor);
    bool is_buffer = model_tensor(model, codes)->kind == KIND_BUFFER;
    bool joined = pairing_join(&pairing, (Weight){.dtype = form->dtype,
                                                  .shape = form->shape,
                                                  .rank = form->rank,
                                                  .reader = &decoding.packed,
                                                  .reader_size = sizeof decoding});
    if (is_buffer)
        model_edit_tensor(model, codes)->kind = KIND_BUFFER;
    *pool = pairing.pool;
    text_free(&pairing.codes_path);
    text_free(&pairing.path);
    return joined ? model_tensor_count(model) - 1 : NONE;
}

void affine_name_piece(Model *model, int weight, int piece, const char *suffix) {
    if (piece == NONE || model_tensor(model, piece)->piece_of != weight)
        return;
    Text label = {0};
    text_addf(&label, "%s%s", model_tensor(model, weight)->label, suffix);
    model_alias_tensor(model, piece, label.data);
    text_free(&label);
}

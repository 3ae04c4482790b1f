#include "formats/packed/gptq.h"

enum {
    LONG_PATCH = 64 << 10, /* elements; more like it are likely to follow */
    MOST_KEPT_SCALES = 16 << 20,
};

static void list_pieces(const Packed *packed, Piece *pieces) {
    const Grouped *weight = (const Grouped *)packed;
    pieces[PIECE_SCALES] = packed_piece(packed, weight->scales);
    pieces[PIECE_ZEROS] = packed_piece(packed, weight->zeros);
    pieces[PIECE_GROUPS] = packed_piece(packed, weight->g_idx);
    pieces[PIECE_GROUPS].groups = weight->groups;
}

static Downward gptq_codes(const Grouped *weight) {
    return (Downward){PIECE_CODES, weight->outputs, weight->bits};
}

/* For a piece whose words hold outputs: the word that has the first bit of one. */
static int64_t word_of(const Grouped *weight, int64_t row, int64_t output) {
    return row * words_for(weight->outputs, weight->bits) + output * weight->bits / WORD_BITS;
}

static void want_across(const Grouped *weight, PieceRole role, Patch patch, Fetch *fetch) {
    int64_t first = word_of(weight, patch.row, patch.column);
    int64_t end = word_of(weight, patch.row + patch.rows - 1, 0) +
                  words_for(patch.column + patch.columns, weight->bits);
    fetch_want_bytes(fetch, role, 4 * first, 4 * (end - first));
}

/* The patch is of groups. */
static void want_factors(const Grouped *weight, Patch patch, Fetch *fetch) {
    fetch_want_patch(fetch, PIECE_SCALES, weight->outputs, patch);
    want_across(weight, PIECE_ZEROS, patch, fetch);
}

static void want_even_groups(const Grouped *weight, Patch patch, Fetch *fetch) {
    patch.rows = blocks_spanned(patch.row, patch.rows, weight->group_size);
    patch.row /= weight->group_size;
    want_factors(weight, patch, fetch);
}

/* Under act-order, neighbours have any groups. So a scan keeps them all, and a small window takes
 * whole rows of them, which the windows beside it can use. */
static void want_listed_groups(const Grouped *weight, Patch patch, Fetch *fetch) {
    Patch own = {0, 1, patch.column, patch.columns};
    if (!fetch->groups_rise) {
        own = (Patch){0, 1, 0, weight->outputs};
        if (patch.rows * patch.columns >= LONG_PATCH &&
            weight->groups * weight->outputs <= MOST_KEPT_SCALES) {
            own.rows = weight->groups;
            want_factors(weight, own, fetch);
            return;
        }
    }
    const int32_t *groups = fetched_groups(fetch, patch.row, patch.rows);
    for (int64_t i = 0; i < patch.rows; i++) {
        own.row = groups[i];
        if (!i || groups[i] != groups[i - 1])
            want_factors(weight, own, fetch);
    }
}

static void want(const Packed *packed, Patch patch, Fetch *fetch) {
    const Grouped *weight = (const Grouped *)packed;
    if (weight->awq)
        want_across(weight, PIECE_CODES, patch, fetch);
    else
        fetch_want_downward(fetch, gptq_codes(weight), patch);
    if (fetch->holdings[PIECE_GROUPS].loaded.count) {
        want_listed_groups(weight, patch, fetch);
        return;
    }
    want_even_groups(weight, patch, fetch);
    if (weight->g_idx != NONE) {
        fetch_may_want_all(fetch, PIECE_SCALES);
        fetch_may_want_all(fetch, PIECE_ZEROS);
    }
}

/* Those from `output` on, counted from the start of its word. */
static Fields fields_across(const Grouped *weight, int64_t output) {
    int skipped = (int)(output * weight->bits % WORD_BITS);
    Fields fields = fields_in_order(skipped, weight->bits, weight->bits);
    for (int i = 0; weight->awq && i < FIELDS_AT_ONCE; i++) {
        /* Outputs 0, 2, 4 and 6 are the low half of a word, and the odd ones the high half. */
        int place = skipped / 4 + i;
        fields.starts[i] = place / 8 * WORD_BITS + place % 2 * 16 + place % 8 / 2 * 4;
    }
    return fields;
}

/* For pieces that the kernel cannot take as they are stored. */
typedef struct {
    uint8_t codes[LONGEST_RUN + FIELDS_SLACK];
    uint32_t zeros[(LONGEST_RUN + FIELDS_SLACK) / 4 + 1];
    float scales[LONGEST_RUN];
} Room;

static void find_codes(const Grouped *weight, const Fetch *fetch, Patch patch, Room *room,
                       Columns *columns) {
    if (!weight->awq) {
        columns->code_bytes =
            fetched_downward(fetch, gptq_codes(weight), patch, &columns->codes, room->codes);
        return;
    }
    int64_t at = 4 * word_of(weight, patch.row, patch.column);
    columns->codes = fields_across(weight, patch.column);
    columns->code_bytes =
        fetched_field_bytes(fetch, PIECE_CODES, at, &columns->codes, (int)patch.columns);
}

/* For these two, the patch is of a group. */
static void find_zeros(const Grouped *weight, const Fetch *fetch, Patch patch, Room *room,
                       Columns *columns) {
    int bits = weight->bits;
    int64_t at = 4 * word_of(weight, patch.row, patch.column);
    int64_t words = ceil_div(patch.column * bits % WORD_BITS + patch.columns * bits, WORD_BITS);
    columns->zeros = fields_across(weight, patch.column);
    columns->zeros.add = weight->zeros_stored == ZEROS_LESS_ONE;
    columns->zero_bytes = fetched_bytes(fetch, PIECE_ZEROS, at, 4 * words);
    if (weight->zeros_stored != ZEROS_LESS_ONE_BY_WORD)
        return;
    uint32_t ones = UINT32_MAX / ((1U << bits) - 1);
    for (int64_t i = 0; i < words; i++)
        room->zeros[i] = (uint32_t)load_le(columns->zero_bytes + 4 * i, 4) + ones;
    memset(room->zeros + words, 0, FIELDS_SLACK);
    columns->zero_bytes = (const uint8_t *)room->zeros;
}

static void find_scales(const Grouped *weight, const Fetch *fetch, Patch patch, Room *room,
                        Columns *columns) {
    const DType *type = fetch->holdings[PIECE_SCALES].type;
    int64_t first = patch.row * weight->outputs + patch.column;
    if (type == DTYPE(F16) || type == DTYPE(BF16)) {
        columns->scale_type = type;
        columns->scale_bytes = fetched_bytes(fetch, PIECE_SCALES, 2 * first, 2 * patch.columns);
        return;
    }
    fetched_floats(fetch, PIECE_SCALES, first, (int)patch.columns, room->scales);
    columns->scale_type = DTYPE(F32);
    columns->scale_bytes = (const uint8_t *)room->scales;
}

static void decode_stretch(const Grouped *weight, const Fetch *fetch, Patch patch, float *out) {
    Room room;
    Columns columns;
    find_codes(weight, fetch, patch, &room, &columns);
    if (weight->g_idx == NONE)
        patch.row /= weight->group_size;
    else
        patch.row = *fetched_groups(fetch, patch.row, 1);
    find_zeros(weight, fetch, patch, &room, &columns);
    find_scales(weight, fetch, patch, &room, &columns);
    fetch->kernels.decode_columns(&columns, (int)patch.columns, out);
}

static void decode(const Packed *packed, const Fetch *fetch, int64_t first, int count, float *out) {
    const Grouped *weight = (const Grouped *)packed;
    for (int64_t done = 0; done < count;) {
        Patch patch = {(first + done) / weight->outputs, 1, (first + done) % weight->outputs, 0};
        patch.columns = MIN(count - done, weight->outputs - patch.column);
        decode_stretch(weight, fetch, patch, out + done);
        done += patch.columns;
    }
}

const PackedOps grouped_ops = {PACKED_READER_OPS, list_pieces, want, decode, true};

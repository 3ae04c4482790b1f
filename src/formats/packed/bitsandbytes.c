/* bitsandbytes' 4-bit types: value = quant_map[code] * absmax, with an absmax for each block of
 * the flattened weight. Nested, the absmax are 8-bit codes of the same kind, plus an offset. */
#include "formats/packed/pairing.h"

typedef struct {
    int absmax, map;
    int64_t block;
} Level;

typedef struct {
    Packed packed;
    Level weights, nested; /* the nested block is 0 if there is none */
    float offset;
} FourBit;

static void list_pieces(const Packed *packed, Piece *pieces) {
    const FourBit *weight = (const FourBit *)packed;
    pieces[PIECE_SCALES] = packed_piece(packed, weight->weights.absmax);
    pieces[PIECE_TABLE] = packed_piece(packed, weight->weights.map);
    if (!weight->nested.block)
        return;
    pieces[PIECE_GLOBAL] = packed_piece(packed, weight->nested.absmax);
    pieces[PIECE_SCALES_TABLE] = packed_piece(packed, weight->nested.map);
}

/* The weight is one row. */
static void want(const Packed *packed, Patch patch, Fetch *fetch) {
    const FourBit *weight = (const FourBit *)packed;
    int64_t first = patch.column / weight->weights.block;
    int64_t blocks = blocks_spanned(patch.column, patch.columns, weight->weights.block);
    int64_t nested = weight->nested.block;
    fetch_want_bytes(fetch, PIECE_CODES, patch.column / 2,
                     blocks_spanned(patch.column, patch.columns, 2));
    fetch_want(fetch, PIECE_SCALES, first, blocks);
    fetch_want_all(fetch, PIECE_TABLE);
    fetch_want_all(fetch, PIECE_SCALES_TABLE);
    if (nested)
        fetch_want(fetch, PIECE_GLOBAL, first / nested, blocks_spanned(first, blocks, nested));
}

static void decode_absmax(const FourBit *weight, const Fetch *fetch, int64_t first, int count,
                          float *out) {
    fetched_floats(fetch, PIECE_SCALES, first, count, out);
    int64_t block = weight->nested.block;
    if (!block)
        return;
    float map[256];
    float scales[LONGEST_RUN];
    fetched_floats(fetch, PIECE_SCALES_TABLE, 0, COUNT_OF(map), map);
    fetched_floats(fetch, PIECE_GLOBAL, first / block, (int)blocks_spanned(first, count, block),
                   scales);
    for (int i = 0; i < count; i++)
        out[i] = map[(uint8_t)out[i]];
    fetch->kernels.scale(&(Scaling){scales, .block = block, .used = first % block}, count, out);
    for (int i = 0; i < count; i++)
        out[i] += weight->offset;
}

static void decode(const Packed *packed, const Fetch *fetch, int64_t first, int count, float *out) {
    const FourBit *weight = (const FourBit *)packed;
    int64_t block = weight->weights.block;
    float map[TABLE_LEVELS];
    float scales[LONGEST_RUN];
    fetched_floats(fetch, PIECE_TABLE, 0, COUNT_OF(map), map);
    Fields fields = fields_high_first((int)(first % 2));
    fields.table = map;
    fetched_fields(fetch, PIECE_CODES, first / 2, &fields, count, out);
    decode_absmax(weight, fetch, first / block, (int)blocks_spanned(first, count, block), scales);
    fetch->kernels.scale(&(Scaling){scales, .block = block, .used = first % block}, count, out);
}

/* The elements of the shape, or NONE if it is none. */
static int64_t read_shape(const cJSON *state, int64_t *shape, int *rank) {
    const cJSON *sizes = json_get(state, "shape");
    int64_t count = 1;
    for (const cJSON *size = cJSON_IsArray(sizes) ? sizes->child : NULL; size; size = size->next) {
        if (*rank == LIMIT_RANK || !json_to_int(size, &shape[*rank]) || shape[*rank] < 1)
            return NONE;
        count = capped_mul(count, shape[(*rank)++]);
    }
    return *rank ? count : NONE;
}

static bool level_fits(const Pairing *pairing, const Level *level, int64_t count, int levels,
                       bool absmax_are_codes) {
    const Array *absmax = pairing_array(pairing, level->absmax);
    const Array *map = pairing_array(pairing, level->map);
    return level->block > 0 && absmax->count == ceil_div(count, level->block) &&
           (absmax_are_codes ? absmax->dtype == DTYPE(U8) : holds_floats(absmax)) &&
           holds_floats(map) && map->count == levels;
}

static bool join(Pairing *pairing, const DType *dtype, const cJSON *state) {
    static const PackedOps ops = {PACKED_READER_OPS, list_pieces, want, decode, false};
    const Array *codes = pairing_array(pairing, pairing->codes);
    FourBit weight = {.packed.reader.ops = &ops.ops};
    weight.weights.absmax = pairing_take(pairing, "", ".absmax");
    weight.weights.map = pairing_take(pairing, "", ".quant_map");
    weight.weights.block = json_int(state, "blocksize", 0);
    weight.nested.absmax = pairing_take(pairing, "", ".nested_absmax");
    weight.nested.map = pairing_take(pairing, "", ".nested_quant_map");
    int64_t shape[LIMIT_RANK];
    int rank = 0;
    int64_t count = read_shape(state, shape, &rank);
    weight.packed.width = count;
    bool nested = weight.nested.absmax != NONE;
    if (count == NONE || dtype_bytes(codes->dtype, codes->count) != ceil_div(count, 2) ||
        !level_fits(pairing, &weight.weights, count, TABLE_LEVELS, nested))
        return false;
    if (nested) {
        const cJSON *offset = json_get(state, "nested_offset");
        weight.nested.block = json_int(state, "nested_blocksize", 0);
        if (!cJSON_IsNumber(offset) ||
            !level_fits(pairing, &weight.nested, ceil_div(count, weight.weights.block), 256, false))
            return false;
        weight.offset = (float)offset->valuedouble;
    }
    return pairing_join(pairing, (Weight){dtype, shape, rank, .reader = &weight.packed,
                                          .reader_size = sizeof weight});
}

bool pair_bitsandbytes_4bit(Pairing *pairing) {
    static const struct {
        const char *state;
        DType dtype;
    } types[] = {{".quant_state.bitsandbytes__nf4", PACKED_DTYPE("nf4")},
                 {".quant_state.bitsandbytes__fp4", PACKED_DTYPE("fp4")}};
    /* The codes are a column or a row of any type: sharded training disguises them as floats. */
    const Array *codes = pairing_array(pairing, pairing->codes);
    if (codes->rank != 2 || (codes->shape[0] != 1 && codes->shape[1] != 1))
        return false;
    for (int i = 0; i < COUNT_OF(types); i++) {
        int state = pairing_take(pairing, "", types[i].state);
        if (state == NONE)
            continue;
        Arena scratch = {0};
        bool joined = join(pairing, &types[i].dtype,
                           pairing_read_json(pairing, state, "bytes of quant_state", &scratch));
        arena_free(&scratch);
        return joined;
    }
    return false;
}

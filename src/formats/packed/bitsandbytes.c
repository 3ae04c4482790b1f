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

/* Multiplies the values at [first, first + count) by the scales of their blocks, which start with
 * that of the first. */
static void scale_blocks(float *values, int64_t first, int count, int64_t block,
                         const float *scales) {
    for (int i = 0; i < count; scales++)
        for (int end = (int)MIN(count, i + block - (first + i) % block); i < end; i++)
            values[i] *= *scales;
}

static int blocks_spanned(int64_t first, int count, int64_t block) {
    return (int)((first + count - 1) / block - first / block + 1);
}

static bool read_absmax(const FourBit *weight, int64_t first, int count, float *out, Error *error) {
    const Packed *packed = &weight->packed;
    const Level *nested = &weight->nested;
    if (!packed_floats(packed, weight->weights.absmax, first, count, out, error))
        return false;
    if (!nested->block)
        return true;
    float map[256], scales[LONGEST_RUN];
    if (!packed_floats(packed, nested->map, 0, COUNT_OF(map), map, error) ||
        !packed_floats(packed, nested->absmax, first / nested->block,
                       blocks_spanned(first, count, nested->block), scales, error))
        return false;
    for (int i = 0; i < count; i++)
        out[i] = map[(uint8_t)out[i]];
    scale_blocks(out, first, count, nested->block, scales);
    for (int i = 0; i < count; i++)
        out[i] += weight->offset;
    return true;
}

static bool decode_run(const Packed *packed, int64_t first, int count, float *out, Error *error) {
    const FourBit *weight = (const FourBit *)packed;
    int64_t block = weight->weights.block;
    float map[16], scales[LONGEST_RUN];
    uint8_t buffer[LONGEST_RUN + BYTES_SLACK];
    const uint8_t *codes = packed_bytes(packed, packed->codes, first / 2,
                                        blocks_spanned(first, count, 2), buffer, error);
    if (!codes || !packed_floats(packed, weight->weights.map, 0, COUNT_OF(map), map, error) ||
        !read_absmax(weight, first / block, blocks_spanned(first, count, block), scales, error))
        return false;
    int odd = (int)(first % 2);
    int i = odd; /* the high nibble comes first */
    if (odd)
        out[0] = map[*codes++ & 15];
    for (; i + 1 < count; i += 2, codes++) {
        out[i] = map[*codes >> 4];
        out[i + 1] = map[*codes & 15];
    }
    if (i < count)
        out[i] = map[*codes >> 4];
    scale_blocks(out, first, count, block, scales);
    return true;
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
    static const PackedOps ops = {{.window = packed_read_window}, decode_run};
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
    bool nested = weight.nested.absmax != NONE;
    if (count == NONE || dtype_bytes(codes->dtype, codes->count) != ceil_div(count, 2) ||
        !level_fits(pairing, &weight.weights, count, 16, nested))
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

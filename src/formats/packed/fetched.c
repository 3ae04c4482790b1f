/* Taking numbers out of what is loaded. */
#include "formats/packed/fetch.h"

#include <assert.h>

enum { WORD_BITS = 32, WORD_BYTES = 4 };

const float e2m1_levels[TABLE_LEVELS] = {0,     0.5F,  1,  1.5F,  2,  3,  4,  6,
                                         -0.0F, -0.5F, -1, -1.5F, -2, -3, -4, -6};

static const PieceSpan *find_span(const Holding *holding, int64_t first, int64_t last) {
    const PieceSpans *spans = &holding->loaded;
    int low = 0;
    for (int high = spans->count - 1; low < high;) {
        int middle = low + (high - low) / 2;
        if (spans->items[middle].end <= first)
            low = middle + 1;
        else
            high = middle;
    }
    assert(spans->count && spans->items[low].first <= first && last < spans->items[low].end);
    return &spans->items[low];
}

const uint8_t *fetched_bytes(const Fetch *fetch, PieceRole role, int64_t at, int64_t size) {
    const Holding *holding = &fetch->holdings[role];
    const DType *type = holding->type;
    const PieceSpan *span =
        find_span(holding, elements_in(type, at), elements_in(type, at + size - 1));
    return holding->memory + span->at + (at - dtype_bytes(type, span->first));
}

const int32_t *fetched_groups(const Fetch *fetch, int64_t first, int64_t count) {
    const Holding *holding = &fetch->holdings[PIECE_GROUPS];
    const PieceSpan *span = find_span(holding, first, first + count - 1);
    return fetch->groups + elements_in(holding->type, span->at) + (first - span->first);
}

const uint8_t *fetched_field_bytes(const Fetch *fetch, PieceRole role, int64_t at,
                                   const Fields *fields, int count) {
    int last = count - 1;
    int64_t size = (int64_t)(last / FIELDS_AT_ONCE) * fields->stride +
                   ceil_div(fields->starts[last % FIELDS_AT_ONCE] + fields->bits, 8);
    return fetched_bytes(fetch, role, at, size);
}

void fetched_fields(const Fetch *fetch, PieceRole role, int64_t at, const Fields *fields, int count,
                    float *out) {
    fetch->kernels.unpack(fields, fetched_field_bytes(fetch, role, at, fields, count), count, out);
}

/* False unless the type has several codes in a byte. */
static bool find_fields(const DType *type, int skipped, Fields *fields) {
    bool is_signed = type == DTYPE(I4) || type == DTYPE(I2);
    if (!is_signed && type != DTYPE(U4) && type != DTYPE(U2) && type != DTYPE(F4E2M1))
        return false;
    int bits = 8 / type->block_elements;
    *fields = fields_in_order(skipped * bits, bits, bits);
    fields->add = fields->less = is_signed ? 1 << (bits - 1) : 0;
    fields->table = type == DTYPE(F4E2M1) ? e2m1_levels : NULL;
    return true;
}

/* For the types that no kernel widens. Pairing lets only floats and integers through. */
static void decode_floats(const DType *type, const uint8_t *in, int skipped, int count,
                          float *out) {
    enum { STEP = 1024 }; /* a whole number of any type's blocks */
    union {
        float floats[STEP];
        int64_t integers[STEP];
    } values;
    for (int first = 0; first < skipped + count; first += STEP) {
        int taken = MIN(STEP, skipped + count - first);
        type->decode(in + dtype_bytes(type, first), ceil_div(taken, type->block_elements), &values);
        for (int i = MAX(skipped - first, 0); i < taken; i++)
            out[first + i - skipped] =
                type->repr == REPR_F32 ? values.floats[i] : (float)values.integers[i];
    }
}

void fetched_floats(const Fetch *fetch, PieceRole role, int64_t first, int count, float *out) {
    const Holding *holding = &fetch->holdings[role];
    const DType *type = holding->type;
    const PieceSpan *span = find_span(holding, first, first + count - 1);
    int skipped = (int)(first % type->block_elements);
    const uint8_t *in =
        holding->memory + span->at + dtype_bytes(type, first - skipped - span->first);
    Fields fields;
    if (holding->widen && type->block_elements == 1)
        holding->widen(in, count, out);
    else if (find_fields(type, skipped, &fields))
        fetch->kernels.unpack(&fields, in, count, out);
    else
        decode_floats(type, in, skipped, count, out);
}

void fetch_want_downward(Fetch *fetch, Downward words, Patch patch) {
    int64_t first = patch.row * words.bits / WORD_BITS;
    int64_t end = ceil_div((patch.row + patch.rows) * words.bits, WORD_BITS);
    int64_t together = patch.columns == words.pitch ? end - first : 1;
    for (int64_t row = first; row < end; row += together)
        fetch_want_bytes(fetch, words.role, WORD_BYTES * (row * words.pitch + patch.column),
                         WORD_BYTES * together * patch.columns);
}

const uint8_t *fetched_downward(const Fetch *fetch, Downward words, Patch patch, Fields *fields,
                                uint8_t *room) {
    int count = (int)patch.columns;
    int shift = (int)(patch.row * words.bits % WORD_BITS);
    int64_t at = WORD_BYTES * (patch.row * words.bits / WORD_BITS * words.pitch + patch.column);
    const uint8_t *low = fetched_bytes(fetch, words.role, at, WORD_BYTES * patch.columns);
    if (shift + words.bits <= WORD_BITS) {
        *fields = fields_in_order(shift, WORD_BITS, words.bits);
        return low;
    }
    /* The codes start in the top bytes of one row of words, and end in the next row. */
    const uint8_t *high =
        fetched_bytes(fetch, words.role, at + WORD_BYTES * words.pitch, WORD_BYTES * patch.columns);
    for (int i = 0; i < count; i++)
        room[i] = (uint8_t)((low[WORD_BYTES * i + 3] | high[WORD_BYTES * i] << 8) >> shift % 8);
    memset(room + count, 0, FIELDS_SLACK);
    *fields = fields_in_order(0, 8, words.bits);
    return room;
}

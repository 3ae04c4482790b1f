/* GPTQ and AWQ: weight[output, input] = (code - zero) * scale, with a zero and a scale for each
 * output and group of inputs. All pieces have the inputs, or their groups, as their first axis.
 * GPTQ fills a word of `qweight` with inputs and AWQ with outputs; `qzeros` has outputs in both. */
#include "formats/packed/bands.h"
#include "formats/packed/pairing.h"

enum {
    WORD_BITS = 32, /* so this many fields are a whole number of words, whatever their width */
    BAND_ELEMENTS = 1 << 20,
    TALLEST_BAND = 2048,
    LONGEST_READ = 256 << 10, /* bytes */
    ZEROS_ALWAYS_SEEN = 32,   /* weights whose zeros are checked, and then one of this many: */
    ZEROS_SAMPLED = 64,
};

typedef enum {
    ZEROS_AS_STORED,
    ZEROS_LESS_ONE,
    ZEROS_LESS_ONE_BY_WORD, /* GPTQModel subtracts from whole words, so a 0 borrows from the next */
} Zeros;

typedef struct {
    Packed packed;
    Bands *bands;
    int zeros, scales, g_idx;
    int64_t outputs, inputs, groups, group_size;
    int bits;
    bool awq;
    Zeros zeros_stored;
} Grouped;

/* The outputs [first, first + count) on their way to being decoded. */
typedef struct {
    const Grouped *weight;
    int64_t first;
    int count;
    int *group;            /* of each input */
    float *zeros, *scales; /* [group][output] */
    uint8_t *codes;        /* [input][output], for WORD_BITS inputs */
    uint8_t *buffer;       /* for LONGEST_READ bytes */
} Decoding;

static int64_t words_for(int64_t fields, int bits) {
    return ceil_div(fields * bits, WORD_BITS);
}

static void unpack_awq(const uint8_t *restrict words, int count, uint8_t *restrict out) {
    for (int i = 0; i < count; i += 8) {
        /* Outputs 0, 2, 4 and 6 are the low half of a word, and the odd ones the high half. */
        uint64_t word = load_le(words + i / 2, 4);
        for (int place = 0; place < 4; place++) {
            out[i + 2 * place] = word >> 4 * place & 15;
            out[i + 2 * place + 1] = word >> (16 + 4 * place) & 15;
        }
    }
}

/* The band's part of `rows` rows whose words hold outputs, with all that lies between them. */
static uint8_t *read_rows(const Decoding *decoding, int piece, int64_t row, int rows,
                          Error *error) {
    const Grouped *weight = decoding->weight;
    int64_t pitch = words_for(weight->outputs, weight->bits);
    int64_t at = row * pitch + words_for(decoding->first, weight->bits);
    int64_t words = (rows - 1) * pitch + words_for(decoding->count, weight->bits);
    return packed_bytes(&weight->packed, piece, 4 * at, (int)(4 * words), decoding->buffer, error)
               ? decoding->buffer
               : NULL;
}

static bool read_zeros(const Decoding *decoding, int64_t group, float *out, Error *error) {
    const Grouped *weight = decoding->weight;
    int bits = weight->bits;
    int mask = (1 << bits) - 1;
    int count = decoding->count;
    int one = weight->zeros_stored == ZEROS_LESS_ONE;
    uint8_t *words = read_rows(decoding, weight->zeros, group, 1, error);
    if (!words)
        return false;
    for (int i = 0; weight->zeros_stored == ZEROS_LESS_ONE_BY_WORD && i < words_for(count, bits);
         i++)
        memcpy(words + 4 * i, &(uint32_t){load_le(words + 4 * i, 4) + UINT32_MAX / mask}, 4);
    if (weight->awq)
        unpack_awq(words, count, decoding->codes);
    for (int i = 0; i < count; i++)
        out[i] = (float)(weight->awq ? decoding->codes[i]
                                     : (packed_field(words, i * bits, bits) + one) & mask);
    return true;
}

static bool read_groups(const Decoding *decoding, Error *error) {
    const Grouped *weight = decoding->weight;
    int count = decoding->count;
    for (int64_t group = 0; group < weight->groups; group++)
        if (!read_zeros(decoding, group, decoding->zeros + group * count, error) ||
            !packed_floats(&weight->packed, weight->scales,
                           group * weight->outputs + decoding->first, count,
                           decoding->scales + group * count, error))
            return false;
    return packed_groups(&weight->packed, weight->g_idx, weight->group_size, weight->groups, 0,
                         (int)weight->inputs, decoding->group, error);
}

/* With 3 bits, a code may start in one row of words and end in the next. */
static bool read_gptq_codes(const Decoding *decoding, int64_t input, int inputs, Error *error) {
    const Grouped *weight = decoding->weight;
    int bits = weight->bits;
    int count = decoding->count;
    int mask = (1 << bits) - 1;
    for (int row = 0; row < words_for(inputs, bits); row++) {
        int64_t at = (words_for(input, bits) + row) * weight->outputs + decoding->first;
        const uint8_t *words = packed_bytes(&weight->packed, weight->packed.codes, 4 * at,
                                            4 * count, decoding->buffer, error);
        if (!words)
            return false;
        for (int code = row * WORD_BITS / bits; code * bits < (row + 1) * WORD_BITS; code++) {
            int shift = code * bits - row * WORD_BITS;
            uint8_t *out = decoding->codes + code * count;
            for (int i = 0; shift >= 0 && i < count; i++)
                out[i] = (uint32_t)load_le(words + 4 * i, 4) >> shift & mask;
            for (int i = 0; shift < 0 && i < count; i++)
                out[i] |= words[4 * i] << -shift & mask;
        }
    }
    return true;
}

/* Reading over the rest of a short row costs less than another read. */
static bool read_awq_codes(const Decoding *decoding, int64_t input, int inputs, Error *error) {
    int64_t pitch = decoding->weight->outputs / 2;
    int together = pitch * inputs <= LONGEST_READ ? inputs : 1;
    for (int row = 0; row < inputs; row += together) {
        const uint8_t *words =
            read_rows(decoding, decoding->weight->packed.codes, input + row, together, error);
        if (!words)
            return false;
        for (int i = 0; i < together; i++)
            unpack_awq(words + i * pitch, decoding->count,
                       decoding->codes + (row + i) * decoding->count);
    }
    return true;
}

static void scale_codes(const Decoding *decoding, int64_t input, int inputs, float *restrict out) {
    int count = decoding->count;
    const int *group = decoding->group + input;
    for (int output = 0; output < count; output++, out += decoding->weight->inputs) {
        const float *zeros = decoding->zeros + output;
        const float *scales = decoding->scales + output;
        const uint8_t *codes = decoding->codes + output;
        for (int i = 0; i < inputs; i++)
            out[input + i] =
                ((float)codes[i * count] - zeros[group[i] * count]) * scales[group[i] * count];
    }
}

static int64_t band_height(const Grouped *weight) {
    return CLAMP(BAND_ELEMENTS / weight->inputs / WORD_BITS * WORD_BITS, WORD_BITS, TALLEST_BAND);
}

static bool decode_band(const Grouped *weight, int64_t number, Band *band, Error *error) {
    int64_t first = number * band_height(weight);
    int count = (int)MIN(band_height(weight), weight->outputs - first);
    Arena scratch = {0};
    Decoding decoding = {weight, first, .count = count};
    int64_t grid = weight->groups * count;
    decoding.group = arena_array(&scratch, int, weight->inputs);
    decoding.zeros = arena_array(&scratch, float, grid);
    decoding.scales = arena_array(&scratch, float, grid);
    decoding.codes = arena_alloc(&scratch, WORD_BITS, count);
    decoding.buffer = arena_alloc(&scratch, LONGEST_READ + BYTES_SLACK, 1);
    band->values =
        mem_resize(band->values, MAX(count * weight->inputs, BAND_ELEMENTS), sizeof(float));
    bool ok = read_groups(&decoding, error);
    for (int64_t input = 0; ok && input < weight->inputs; input += WORD_BITS) {
        int inputs = (int)MIN(WORD_BITS, weight->inputs - input);
        ok = (weight->awq ? read_awq_codes : read_gptq_codes)(&decoding, input, inputs, error);
        if (ok)
            scale_codes(&decoding, input, inputs, band->values);
    }
    arena_free(&scratch);
    band->weight = ok ? weight : NULL;
    band->number = number;
    return ok;
}

static bool decode_run(const Packed *packed, int64_t first, int count, float *out, Error *error) {
    const Grouped *weight = (const Grouped *)packed;
    int64_t size = band_height(weight) * weight->inputs;
    bool ok = true;
    for (int done = 0, taken; ok && done < count; done += taken) {
        int64_t number = (first + done) / size;
        int64_t inside = (first + done) % size;
        taken = (int)MIN(count - done, size - inside);
        Band *band = bands_take(weight->bands, weight, number);
        ok = (band->weight == weight && band->number == number) ||
             decode_band(weight, number, band, error);
        if (ok)
            memcpy(out + done, band->values + inside, taken * sizeof *out);
        bands_give_back(weight->bands, band);
    }
    return ok;
}

/* The shapes tell the scheme and the width, which may differ from one layer to the next. */
static bool fit_shapes(Grouped *weight, const Pairing *pairing) {
    static const int widths[] = {4, 8, 2, 3, 5, 6, 7};
    int known = text_equal(pairing->settings->method, "auto-round") ? COUNT_OF(widths) : 4;
    const Array *codes = pairing_array(pairing, pairing->codes);
    const Array *zeros = pairing_array(pairing, weight->zeros);
    const Array *scales = pairing_array(pairing, weight->scales);
    const Array *g_idx = pairing_array(pairing, weight->g_idx);
    if (!is_matrix(zeros, DTYPE(I32)) || scales->rank != 2 || !holds_floats(scales) ||
        zeros->shape[0] != scales->shape[0] || !codes->count ||
        (weight->g_idx != NONE && (g_idx->rank != 1 || !holds_integers(g_idx))))
        return false;
    weight->groups = scales->shape[0];
    weight->outputs = scales->shape[1];
    weight->awq = codes->shape[1] * 8 == weight->outputs;
    if (weight->awq) {
        weight->bits = 4;
        weight->inputs = codes->shape[0];
        return zeros->shape[1] == codes->shape[1] && weight->g_idx == NONE;
    }
    for (int i = 0; i < known && codes->shape[1] == weight->outputs; i++) {
        int bits = weight->bits = widths[i];
        weight->inputs = weight->g_idx == NONE ? codes->shape[0] * WORD_BITS / bits : g_idx->count;
        if (words_for(weight->outputs, bits) == zeros->shape[1] &&
            words_for(weight->inputs, bits) == codes->shape[0])
            return true;
    }
    return false;
}

/* Other layouts, such as those for Marlin, may have the same shapes and mean something else. */
static bool fit_layout(Grouped *weight, const Settings *settings) {
    const char *layout = settings->layout;
    if (weight->awq)
        return !layout || !strcasecmp(layout, "gemm") || text_ends(layout, "awq");
    static const char *const as_stored[] = {"gptq_v2", "auto_round", "auto_round:gptqmodel", NULL};
    if (layout && text_index(layout, as_stored) != NONE)
        return true;
    weight->zeros_stored =
        settings->by_gptqmodel && weight->bits != 3 ? ZEROS_LESS_ONE_BY_WORD : ZEROS_LESS_ONE;
    return !layout || text_ends(layout, "gptq");
}

/* The first zero point that is not in the middle of the range, of the first few; or NONE. */
static int find_odd_zero(const Grouped *weight, const Pairing *pairing) {
    uint8_t buffer[WORD_BITS + BYTES_SLACK];
    int bits = weight->bits;
    int count = (int)MIN(WORD_BITS, weight->outputs);
    Error ignored;
    const uint8_t *words = packed_bytes(&(Packed){.model = pairing->model}, weight->zeros, 0,
                                        (int)(4 * words_for(count, bits)), buffer, &ignored);
    for (int i = 0; words && i < count; i++) {
        int zero = packed_field(words, i * bits, bits) + (weight->zeros_stored != ZEROS_AS_STORED);
        if (zero != 1 << (bits - 1))
            return zero;
    }
    return NONE;
}

/* Symmetric weights show whether their zeros are stored as the settings say. Each look is a read
 * far from the last, so a sample stands for the weights that follow it. */
static bool has_wrong_zeros(const Grouped *weight, Pairing *pairing) {
    const Settings *settings = pairing->settings;
    if (weight->awq || settings->has_asymmetry ||
        !text_equal(meta_text(settings->quantization, "sym"), "true"))
        return false;
    if (pairing->zeros.settings != settings)
        pairing->zeros.seen = 0;
    pairing->zeros.settings = settings;
    int seen = pairing->zeros.seen++;
    int zero = NONE;
    if (seen < ZEROS_ALWAYS_SEEN || seen % ZEROS_SAMPLED == 0) {
        zero = find_odd_zero(weight, pairing);
        pairing->zeros.wrong = zero != NONE;
    }
    if (pairing->zeros.wrong)
        pairing_contradict(pairing, "zero points",
                           "is symmetric, so its zero point is %d, but read as '%s' it is %d",
                           1 << (weight->bits - 1), settings->layout ? settings->layout : "gptq",
                           zero);
    return pairing->zeros.wrong;
}

/* Records where the weight contradicts its settings. Returns what is assumed, or NULL. */
static const char *check_settings(const Grouped *weight, Pairing *pairing) {
    const Settings *settings = pairing->settings;
    pairing_check_width(pairing, weight->bits);
    pairing_check_groups(pairing, weight->inputs, weight->groups);
    if (has_wrong_zeros(weight, pairing))
        return "the zero points do not fit the config's version of GPTQ, which is followed all "
               "the same: values may be off by one step";
    bool silent = !settings->quantization ||
                  (!settings->layout && text_equal(settings->method, "auto-round"));
    if (!weight->awq && silent)
        return "no config gives the version of GPTQ; the first, the usual one, is assumed";
    return NULL;
}

bool pair_gptq_or_awq(Pairing *pairing) {
    static const char *const methods[] = {"gptq", "awq", "auto-round", NULL};
    static const PackedOps ops = {{.window = packed_read_window}, decode_run};
    static const DType awq = PACKED_DTYPE("awq4");
    static const DType gptq[] = {
        [2] = PACKED_DTYPE("gptq2"), [3] = PACKED_DTYPE("gptq3"), [4] = PACKED_DTYPE("gptq4"),
        [5] = PACKED_DTYPE("gptq5"), [6] = PACKED_DTYPE("gptq6"), [7] = PACKED_DTYPE("gptq7"),
        [8] = PACKED_DTYPE("gptq8")};
    if (!is_matrix(pairing_array(pairing, pairing->codes), DTYPE(I32)) ||
        !pairing_is_named(pairing, "qweight") || !pairing_allows(pairing, methods))
        return false;
    Grouped weight = {.packed.reader.ops = &ops.ops};
    weight.zeros = pairing_take(pairing, "qweight", "qzeros");
    weight.scales = pairing_take(pairing, "qweight", "scales");
    weight.g_idx = pairing_take(pairing, "qweight", "g_idx");
    if (!fit_shapes(&weight, pairing) || !fit_layout(&weight, pairing->settings) ||
        !pairing_within(pairing, weight.inputs, LIMIT_PACKED_INPUTS, "inputs") ||
        weight.groups > weight.inputs)
        return false;
    const char *note = check_settings(&weight, pairing);
    if (weight.g_idx == NONE &&
        !(weight.group_size = pairing_block_size(weight.inputs, weight.groups,
                                                 pairing->settings->group_size, &note)))
        return false;
    if (!pairing->bands)
        pairing->bands = bands_new(&pairing->model->arena);
    weight.bands = pairing->bands;
    return pairing_join(pairing, (Weight){weight.awq ? &awq : &gptq[weight.bits],
                                          (int64_t[]){weight.outputs, weight.inputs}, 2, "qweight",
                                          "weight", note, &weight.packed, sizeof weight});
}

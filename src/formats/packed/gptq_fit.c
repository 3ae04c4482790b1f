/* Recognises GPTQ and AWQ, and checks a weight against its settings. */
#include "formats/packed/gptq.h"
#include "formats/packed/pairing.h"

enum {
    ZEROS_ALWAYS_SEEN = 32, /* weights whose zeros are checked, and then one of this many: */
    ZEROS_SAMPLED = 64,
};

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

static bool is_sampled(int number) {
    return number < ZEROS_ALWAYS_SEEN || number % ZEROS_SAMPLED == 0;
}

/* The first zero point that is not in the middle of the range, of the first few; or NONE. */
static int find_odd_zero(const Grouped *weight, Pairing *pairing) {
    uint8_t words[WORD_BITS + FIELDS_SLACK] = {0};
    int bits = weight->bits;
    int count = (int)MIN(WORD_BITS, weight->outputs);
    pairing_expect_like(pairing, weight->zeros, WORD_BITS / 4, is_sampled);
    if (!pairing_read_bytes(pairing, weight->zeros, 4 * words_for(count, bits), words))
        return NONE;
    Fields fields = fields_in_order(0, bits, bits);
    for (int i = 0; i < count; i++) {
        const uint8_t *eight = words + i / FIELDS_AT_ONCE * fields.stride;
        int zero = (int)fields_value(&fields, eight, i % FIELDS_AT_ONCE);
        if (weight->zeros_stored != ZEROS_AS_STORED)
            zero++;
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
    int zero = NONE;
    if (is_sampled(pairing->zeros.seen++)) {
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
    static const DType awq = PACKED_DTYPE("awq4");
    static const DType gptq[] = {
        [2] = PACKED_DTYPE("gptq2"), [3] = PACKED_DTYPE("gptq3"), [4] = PACKED_DTYPE("gptq4"),
        [5] = PACKED_DTYPE("gptq5"), [6] = PACKED_DTYPE("gptq6"), [7] = PACKED_DTYPE("gptq7"),
        [8] = PACKED_DTYPE("gptq8")};
    if (!is_matrix(pairing_array(pairing, pairing->codes), DTYPE(I32)) ||
        !pairing_is_named(pairing, "qweight") || !pairing_allows(pairing, methods))
        return false;
    Grouped weight = {.packed.reader.ops = &grouped_ops.ops};
    weight.zeros = pairing_take(pairing, "qweight", "qzeros");
    weight.scales = pairing_take(pairing, "qweight", "scales");
    weight.g_idx = pairing_take(pairing, "qweight", "g_idx");
    if (!fit_shapes(&weight, pairing) || !fit_layout(&weight, pairing->settings) ||
        !pairing_within(pairing, weight.inputs, LIMIT_PACKED_INPUTS, "inputs") ||
        weight.groups > weight.inputs)
        return false;
    const char *note = check_settings(&weight, pairing);
    if (weight.g_idx == NONE)
        weight.group_size =
            pairing_block_size(weight.inputs, weight.groups, pairing->settings->group_size, &note);
    else if (weight.groups)
        weight.group_size = ceil_div(weight.inputs, weight.groups);
    weight.packed.width = weight.outputs;
    return weight.group_size &&
           pairing_join(pairing,
                        (Weight){weight.awq ? &awq : &gptq[weight.bits],
                                 (int64_t[]){weight.inputs, weight.outputs}, 2, "qweight", "weight",
                                 note, &weight.packed, sizeof weight, .is_transposed = true});
}

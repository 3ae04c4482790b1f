#include "report/tensor/element.h"

#include "base/number.h"
#include "report/describe.h"

#include <math.h>

enum { SEARCHED_BITS = 16 };

typedef union {
    uint8_t bytes[REPR_LARGEST];
    uint64_t word;
    double pair[2];
} Decoded;

static const struct Layout {
    const DType *dtype;
    int sign, exponent; /* bits; the rest are the fraction */
} layouts[] = {
    {DTYPE(F64), 1, 11},   {DTYPE(F32), 1, 8},        {DTYPE(F16), 1, 5},
    {DTYPE(BF16), 1, 8},   {DTYPE(F8E4M3), 1, 4},     {DTYPE(F8E4M3FNUZ), 1, 4},
    {DTYPE(F8E5M2), 1, 5}, {DTYPE(F8E5M2FNUZ), 1, 5}, {DTYPE(F8E8M0), 0, 8},
    {DTYPE(F6E2M3), 1, 2}, {DTYPE(F6E3M2), 1, 3},     {DTYPE(F4E2M1), 1, 2},
};

static bool is_plain(const DType *dtype) {
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (dtype == &plain_dtypes[i])
            return true;
    return false;
}

static int bits_of(const DType *dtype) {
    return 8 * dtype->block_bytes / dtype->block_elements;
}

/* For a view, which has no stored bytes of its own: the one code that decodes to this value. */
static bool find_code(const DType *dtype, const Decoded *value, uint64_t *code) {
    int bits = bits_of(dtype);
    int matches = 0;
    if (bits > SEARCHED_BITS) { /* such types decode to their own bits */
        *code = value->word & UINT64_MAX >> (64 - bits);
        return true;
    }
    for (uint64_t tried = 0; tried >> bits == 0; tried++) {
        uint64_t decoded[8];
        dtype->decode((const uint8_t *)&tried, 1, decoded);
        if (memcmp(decoded, value->bytes, repr_size(dtype->repr)) == 0 && !matches++)
            *code = tried;
    }
    return matches == 1;
}

static void add_code(Line *line, const DType *dtype, uint64_t code) {
    struct Layout layout = {0};
    for (int i = 0; i < COUNT_OF(layouts); i++)
        layout = layouts[i].dtype == dtype ? layouts[i] : layout;
    int bits = bits_of(dtype);
    int fraction = layout.sign + layout.exponent;
    line_addf(line, STYLE_DTYPE, "  0x%0*llx ", (bits + 3) / 4, (unsigned long long)code);
    for (int i = 0; i < bits; i++) {
        bool starts_field = layout.dtype ? !i || i == layout.sign || i == fraction : i % 8 == 0;
        if (starts_field)
            line_space(line, 1);
        line_add(line, i >= layout.sign && i < fraction ? STYLE_SHAPE : STYLE_DIM,
                 code >> (bits - 1 - i) & 1 ? "1" : "0");
    }
}

static void add_block(Line *line, const DType *dtype, int64_t position, const uint8_t *block) {
    if (dtype->block_elements > 1)
        line_addf(line, STYLE_DIM,
                  "  value %d of block %s:", (int)(position % dtype->block_elements),
                  number_grouped(position / dtype->block_elements).text);
    else
        line_add(line, STYLE_DIM, "  bytes");
    for (int i = 0; i < dtype->block_bytes; i++)
        line_addf(line, STYLE_DTYPE, " %02x", block[i]);
}

static bool add_bits(Line *line, const Array *array, int64_t position, const Decoded *value,
                     Error *error) {
    const DType *dtype = array->dtype;
    if (!dtype->decode || !dtype->block_bytes)
        return true;
    bool one_number = is_plain(dtype) && dtype->repr != REPR_C128;
    bool ok = true;
    uint64_t code = 0;
    if (!array->reader->ops->stored || (one_number && dtype->block_elements > 1)) {
        if (one_number && find_code(dtype, value, &code))
            add_code(line, dtype, code);
    } else if (one_number) {
        ok = array->reader->ops->stored(array, position, 1, &code, error);
        if (ok)
            add_code(line, dtype, code);
    } else {
        uint8_t *block = mem_array(uint8_t, dtype->block_bytes);
        ok = array->reader->ops->stored(array, position - position % dtype->block_elements,
                                        dtype->block_elements, block, error);
        if (ok)
            add_block(line, dtype, position, block);
        free(block);
    }
    return ok;
}

bool element_describe(Line *line, const Array *array, int64_t position, Error *error) {
    Text text = {0};
    describe_position(&text, array, position);
    line_addf(line, STYLE_SHAPE, "%s  ", text_string(&text));
    text_free(&text);
    Decoded value = {0};
    if (!array_read_run(array, position, 1, &value, error))
        return false;
    Repr repr = array->dtype->repr;
    repr_add_exact(&text, repr, &value, 0);
    bool broken = repr_is_floating(repr) && !isfinite(repr_real(repr, &value, 0));
    line_add(line, broken ? STYLE_ERROR : STYLE_BOLD, text_string(&text));
    text_free(&text);
    return add_bits(line, array, position, &value, error);
}

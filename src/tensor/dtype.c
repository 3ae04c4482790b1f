#include "tensor/dtype.h"

#include "base/number.h"
#include "io/bytes.h"
#include "tensor/blocks/blocks.h"
#include "tensor/floats.h"

/* A decoder for blocks of `elements` fields of `width` bits, lowest bits first. `convert` turns
 * the field, `bits`, into a `Type`. */
#define DECODER(name, Type, elements, width, convert)                                     \
    static void name(const uint8_t *restrict in, size_t blocks, void *restrict out) {     \
        for (size_t block = 0; block < blocks; block++) {                                 \
            uint64_t word =                                                               \
                load_le(in + block * (elements) * (width) / 8, (elements) * (width) / 8); \
            for (int i = 0; i < (elements); i++) {                                        \
                uint64_t bits = word >> i * (width)&UINT64_MAX >> (64 - (width));         \
                ((Type *)out)[block * (elements) + i] = (convert);                        \
            }                                                                             \
        }                                                                                 \
    }

static inline int64_t sign_extend(uint64_t bits, int width) {
    return (int64_t)(bits << (64 - width)) >> (64 - width);
}

DECODER(copy_64, uint64_t, 1, 64, bits)
DECODER(decode_f16, float, 1, 16, float_from_f16(bits))
DECODER(decode_bf16, float, 1, 16, float_from_bf16(bits))
DECODER(decode_e4m3, float, 1, 8, float_from_e4m3(bits))
DECODER(decode_e4m3fnuz, float, 1, 8, float_from_e4m3fnuz(bits))
DECODER(decode_e5m2, float, 1, 8, float_from_e5m2(bits))
DECODER(decode_e5m2fnuz, float, 1, 8, float_from_e5m2fnuz(bits))
DECODER(decode_e8m0, float, 1, 8, float_from_e8m0(bits))
DECODER(decode_e2m3, float, 4, 6, float_from_e2m3(bits))
DECODER(decode_e3m2, float, 4, 6, float_from_e3m2(bits))
DECODER(decode_e2m1, float, 2, 4, float_from_e2m1(bits))
DECODER(decode_i32, int64_t, 1, 32, sign_extend(bits, 32))
DECODER(decode_i16, int64_t, 1, 16, sign_extend(bits, 16))
DECODER(decode_i8, int64_t, 1, 8, sign_extend(bits, 8))
DECODER(decode_i4, int64_t, 2, 4, sign_extend(bits, 4))
DECODER(decode_i2, int64_t, 4, 2, sign_extend(bits, 2))
DECODER(decode_u32, uint64_t, 1, 32, bits)
DECODER(decode_u16, uint64_t, 1, 16, bits)
DECODER(decode_u8, uint64_t, 1, 8, bits)
DECODER(decode_u4, uint64_t, 2, 4, bits)
DECODER(decode_u2, uint64_t, 4, 2, bits)
DECODER(decode_bool, int64_t, 1, 8, bits != 0)
DECODER(decode_c64, double, 2, 32, float_from_bits(bits))
DECODER(decode_c32, double, 2, 16, float_from_f16(bits))

static void copy_32(const uint8_t *in, size_t blocks, void *out) {
    memcpy(out, in, blocks * sizeof(uint32_t));
}

static void decode_c128(const uint8_t *in, size_t blocks, void *out) {
    copy_64(in, 2 * blocks, out);
}

const DType plain_dtypes[DTYPE_COUNT] = {
    [DTYPE_F64] = {"f64", 1, 8, REPR_F64, copy_64, "<f8", NULL},
    [DTYPE_F32] = {"f32", 1, 4, REPR_F32, copy_32, "<f4", NULL},
    [DTYPE_F16] = {"f16", 1, 2, REPR_F32, decode_f16, "<f2", NULL},
    [DTYPE_BF16] = {"bf16", 1, 2, REPR_F32, decode_bf16, "<f4", NULL},
    [DTYPE_F8E4M3] = {"f8e4m3", 1, 1, REPR_F32, decode_e4m3, "<f4", NULL},
    [DTYPE_F8E4M3FNUZ] = {"f8e4m3fnuz", 1, 1, REPR_F32, decode_e4m3fnuz, "<f4", NULL},
    [DTYPE_F8E5M2] = {"f8e5m2", 1, 1, REPR_F32, decode_e5m2, "<f4", NULL},
    [DTYPE_F8E5M2FNUZ] = {"f8e5m2fnuz", 1, 1, REPR_F32, decode_e5m2fnuz, "<f4", NULL},
    [DTYPE_F8E8M0] = {"f8e8m0", 1, 1, REPR_F32, decode_e8m0, "<f4", NULL},
    [DTYPE_F6E2M3] = {"f6e2m3", 4, 3, REPR_F32, decode_e2m3, "<f4", NULL},
    [DTYPE_F6E3M2] = {"f6e3m2", 4, 3, REPR_F32, decode_e3m2, "<f4", NULL},
    [DTYPE_F4E2M1] = {"f4e2m1", 2, 1, REPR_F32, decode_e2m1, "<f4", NULL},
    [DTYPE_I64] = {"i64", 1, 8, REPR_I64, copy_64, "<i8", NULL},
    [DTYPE_I32] = {"i32", 1, 4, REPR_I64, decode_i32, "<i4", NULL},
    [DTYPE_I16] = {"i16", 1, 2, REPR_I64, decode_i16, "<i2", NULL},
    [DTYPE_I8] = {"i8", 1, 1, REPR_I64, decode_i8, "|i1", NULL},
    [DTYPE_I4] = {"i4", 2, 1, REPR_I64, decode_i4, "|i1", NULL},
    [DTYPE_I2] = {"i2", 4, 1, REPR_I64, decode_i2, "|i1", NULL},
    [DTYPE_U64] = {"u64", 1, 8, REPR_U64, copy_64, "<u8", NULL},
    [DTYPE_U32] = {"u32", 1, 4, REPR_U64, decode_u32, "<u4", NULL},
    [DTYPE_U16] = {"u16", 1, 2, REPR_U64, decode_u16, "<u2", NULL},
    [DTYPE_U8] = {"u8", 1, 1, REPR_U64, decode_u8, "|u1", NULL},
    [DTYPE_U4] = {"u4", 2, 1, REPR_U64, decode_u4, "|u1", NULL},
    [DTYPE_U2] = {"u2", 4, 1, REPR_U64, decode_u2, "|u1", NULL},
    [DTYPE_BOOL] = {"bool", 1, 1, REPR_BOOL, decode_bool, "|b1", NULL},
    [DTYPE_C128] = {"c128", 1, 16, REPR_C128, decode_c128, "<c16", NULL},
    [DTYPE_C64] = {"c64", 1, 8, REPR_C128, decode_c64, "<c8", NULL},
    [DTYPE_C32] = {"c32", 1, 4, REPR_C128, decode_c32, "<c8", NULL},
    [DTYPE_STRING] = {"string", 1, 0, REPR_TEXT, NULL, NULL, NULL},
};

const DType *dtype_named(const char *name) {
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (text_equal(name, plain_dtypes[i].name))
            return &plain_dtypes[i];
    static const DType *const *const families[] = {simple_blocks, k_blocks, iq_blocks};
    for (int i = 0; i < COUNT_OF(families); i++)
        for (const DType *const *type = families[i]; *type; type++)
            if (text_equal(name, (*type)->name))
                return *type;
    return NULL;
}

const char *dtype_name(const DType *dtype) {
    return dtype ? dtype->name : "?";
}

int64_t dtype_bytes(const DType *dtype, int64_t count) {
    return capped_mul(ceil_div(count, dtype->block_elements), dtype->block_bytes);
}

void dtype_swap(const DType *dtype, uint8_t *data, size_t blocks) {
    size_t size = dtype->block_bytes;
    if (dtype->swap)
        for (size_t i = 0; i < blocks; i++)
            dtype->swap(data + i * size);
    else if (dtype->block_elements == 1)
        bytes_swap(data, blocks * size, dtype->repr == REPR_C128 ? size / 2 : size);
}

size_t repr_size(Repr repr) {
    if (repr == REPR_F32)
        return sizeof(float);
    return repr == REPR_C128 ? 2 * sizeof(double) : sizeof(int64_t);
}

bool repr_is_floating(Repr repr) {
    return repr == REPR_F32 || repr == REPR_F64 || repr == REPR_C128;
}

double repr_real(Repr repr, const void *values, int64_t index) {
    switch (repr) {
    case REPR_F32:
        return ((const float *)values)[index];
    case REPR_F64:
        return ((const double *)values)[index];
    case REPR_I64:
    case REPR_BOOL:
        return (double)((const int64_t *)values)[index];
    case REPR_U64:
        return (double)((const uint64_t *)values)[index];
    case REPR_C128: {
        const double *pair = (const double *)values + 2 * index;
        return isnan(pair[0]) || isnan(pair[1]) ? NAN : hypot(pair[0], pair[1]);
    }
    default:
        return NAN;
    }
}

void repr_add_exact(Text *text, Repr repr, const void *values, int64_t index) {
    switch (repr) {
    case REPR_I64:
        text_add_int(text, ((const int64_t *)values)[index]);
        break;
    case REPR_U64:
        text_addf(text, "%llu", (unsigned long long)((const uint64_t *)values)[index]);
        break;
    case REPR_BOOL:
        text_add(text, ((const int64_t *)values)[index] ? "True" : "False");
        break;
    case REPR_C128: {
        const double *pair = (const double *)values + 2 * index;
        Digits imaginary = number_shortest(pair[1], false);
        text_addf(text, "%s%s%sj", number_shortest(pair[0], false).text,
                  imaginary.text[0] == '-' ? "" : "+", imaginary.text);
        break;
    }
    case REPR_TEXT:
        text_addf(text, "'%s'", ((const char *const *)values)[index]);
        break;
    default:
        text_add(text, number_shortest(repr_real(repr, values, index), repr == REPR_F32).text);
    }
}

cJSON *repr_to_json(Repr repr, const void *values, int64_t index) {
    if (repr == REPR_TEXT)
        return json_new_text(((const char *const *)values)[index]);
    if (repr == REPR_BOOL)
        return cJSON_CreateBool(((const int64_t *)values)[index] != 0);
    if (repr == REPR_C128) {
        cJSON *pair = cJSON_CreateArray();
        for (int part = 0; part < 2; part++)
            cJSON_AddItemToArray(pair, repr_to_json(REPR_F64, values, 2 * index + part));
        return pair;
    }
    if (repr_is_floating(repr))
        return json_new_real(repr_real(repr, values, index), false);
    Text digits = {0};
    repr_add_exact(&digits, repr, values, index);
    cJSON *number = cJSON_CreateRaw(text_string(&digits));
    text_free(&digits);
    return number;
}

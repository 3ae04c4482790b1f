#include "tensor/ml_dtypes.h"

#include "tensor/floats.h"

/* A decoder for a type that takes one byte, `bits`, for each element. */
#define BYTE_DECODER(name, Type, convert)                                             \
    static void name(const uint8_t *restrict in, size_t blocks, void *restrict out) { \
        for (size_t i = 0; i < blocks; i++) {                                         \
            uint32_t bits = in[i];                                                    \
            ((Type *)out)[i] = (convert);                                             \
        }                                                                             \
    }

static int64_t signed_field(uint32_t bits, int width) {
    int64_t sign = 1 << (width - 1);
    return ((bits & (2 * sign - 1)) ^ sign) - sign;
}

/* A byte whose highest exponent means infinity or NaN, as in IEEE 754. */
static float ieee_byte(uint32_t bits, int exponent_bits) {
    int mantissa_bits = 7 - exponent_bits;
    uint32_t infinity = ((1U << exponent_bits) - 1) << mantissa_bits;
    if ((bits & 0x7f) > infinity)
        return NAN;
    if ((bits & 0x7f) == infinity)
        return bits & 0x80 ? -INFINITY : INFINITY;
    return float_from_fields(bits, exponent_bits, mantissa_bits, (1 << (exponent_bits - 1)) - 1);
}

BYTE_DECODER(decode_int4, int64_t, signed_field(bits, 4))
BYTE_DECODER(decode_int2, int64_t, signed_field(bits, 2))
BYTE_DECODER(decode_uint4, uint64_t, bits & 15)
BYTE_DECODER(decode_uint2, uint64_t, bits & 3)
BYTE_DECODER(decode_e2m1, float, float_from_e2m1(bits))
BYTE_DECODER(decode_e2m3, float, float_from_e2m3(bits))
BYTE_DECODER(decode_e3m2, float, float_from_e3m2(bits))
BYTE_DECODER(decode_e4m3, float, ieee_byte(bits, 4))
BYTE_DECODER(decode_e3m4, float, ieee_byte(bits, 3))
BYTE_DECODER(decode_e4m3b11, float, bits == 0x80 ? NAN : float_from_fields(bits, 4, 3, 11))

/* These keep their own names, since they are not stored as our types of that width are. */
static const DType own_types[] = {
    {"int4", 1, 1, REPR_I64, decode_int4, "|i1", NULL},
    {"int2", 1, 1, REPR_I64, decode_int2, "|i1", NULL},
    {"uint4", 1, 1, REPR_U64, decode_uint4, "|u1", NULL},
    {"uint2", 1, 1, REPR_U64, decode_uint2, "|u1", NULL},
    {"float4_e2m1fn", 1, 1, REPR_F32, decode_e2m1, "<f4", NULL},
    {"float6_e2m3fn", 1, 1, REPR_F32, decode_e2m3, "<f4", NULL},
    {"float6_e3m2fn", 1, 1, REPR_F32, decode_e3m2, "<f4", NULL},
    {"float8_e4m3", 1, 1, REPR_F32, decode_e4m3, "<f4", NULL},
    {"float8_e3m4", 1, 1, REPR_F32, decode_e3m4, "<f4", NULL},
    {"float8_e4m3b11fnuz", 1, 1, REPR_F32, decode_e4m3b11, "<f4", NULL},
};

static const struct {
    const char *name;
    DTypeId id;
} plain_names[] = {
    {"float32", DTYPE_F32},
    {"bfloat16", DTYPE_BF16},
    {"float16", DTYPE_F16},
    {"float64", DTYPE_F64},
    {"int8", DTYPE_I8},
    {"int16", DTYPE_I16},
    {"int32", DTYPE_I32},
    {"int64", DTYPE_I64},
    {"uint8", DTYPE_U8},
    {"uint16", DTYPE_U16},
    {"uint32", DTYPE_U32},
    {"uint64", DTYPE_U64},
    {"bool", DTYPE_BOOL},
    {"complex64", DTYPE_C64},
    {"complex128", DTYPE_C128},
    {"float8_e4m3fn", DTYPE_F8E4M3},
    {"float8_e4m3fnuz", DTYPE_F8E4M3FNUZ},
    {"float8_e5m2", DTYPE_F8E5M2},
    {"float8_e5m2fnuz", DTYPE_F8E5M2FNUZ},
    {"float8_e8m0fnu", DTYPE_F8E8M0},
};

const DType *ml_dtype_named(const char *name) {
    for (int i = 0; i < COUNT_OF(plain_names); i++)
        if (text_equal(name, plain_names[i].name))
            return &plain_dtypes[plain_names[i].id];
    for (int i = 0; i < COUNT_OF(own_types); i++)
        if (text_equal(name, own_types[i].name))
            return &own_types[i];
    return NULL;
}

/* The schema's numbers for ops and types. */
#include "architecture/words.h"
#include "formats/tflite/reading.h"

enum { CODE_SHORT, CODE_CUSTOM, CODE_LONG = 3 };
enum { CUSTOM = 32 };

/* In the order of their codes, from 0. */
static const char op_types[] =
    "ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE "
    "EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D "
    "LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 "
    "RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS "
    "SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER "
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE "
    "UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT "
    "LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG "
    "PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE "
    "EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD "
    "REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV "
    "REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU "
    "SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS WHERE "
    "RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE "
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM "
    "BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D "
    "IMAG REAL COMPLEX_ABS HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL "
    "CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS "
    "RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE "
    "RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 "
    "UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT STABLEHLO_LOGISTIC STABLEHLO_ADD "
    "STABLEHLO_DIVIDE STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_RESHAPE STABLEHLO_CLAMP "
    "STABLEHLO_CONCATENATE STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CONVOLUTION STABLEHLO_SLICE "
    "STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE STABLEHLO_ABS STABLEHLO_AND STABLEHLO_COSINE "
    "STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG STABLEHLO_MINIMUM STABLEHLO_NEGATE "
    "STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_RSQRT STABLEHLO_SELECT "
    "STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER STABLEHLO_COMPARE STABLEHLO_CONVERT "
    "STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA "
    "STABLEHLO_DOT_GENERAL STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE "
    "STABLEHLO_GATHER STABLEHLO_TRANSPOSE DILATE STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW "
    "STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT STABLEHLO_CASE ";

static OpCode read_code(Reading *reading, FlatTable table) {
    Flat *flat = reading->flat;
    /* The first field was too small, and now stops at 127. */
    int64_t short_code = flat_int(flat, table, CODE_SHORT, 1, 0);
    int64_t long_code = flat_int(flat, table, CODE_LONG, 4, 0);
    int64_t code = MAX(short_code, long_code);
    if (code == CUSTOM) {
        const char *name = flat_string(flat, table, CODE_CUSTOM, &reading->scratch);
        const char *type = arena_printf(reading->arena, "%.*s", LIMIT_WORD_BYTES, name);
        return (OpCode){*type ? type : "CUSTOM", "tflite.custom"};
    }
    const char *rest = op_types;
    size_t length;
    int64_t at = 0;
    for (const char *type; (type = words_next(&rest, &length)); at++)
        if (at == code)
            return (OpCode){arena_substring(reading->arena, type, length), "tflite"};
    return (OpCode){arena_printf(reading->arena, "BUILTIN_%lld", (long long)code), "tflite"};
}

void tflite_read_codes(Reading *reading) {
    FlatList codes = flat_list(reading->flat, reading->root, MODEL_CODES, FLAT_OFFSET);
    flat_expect(reading->flat, codes, (int[]){FLAT_END});
    for (int64_t i = 0; i < MIN(codes.count, LIMIT_OPS) && !reading->flat->failed; i++)
        vec_push(&reading->codes, read_code(reading, flat_table_at(reading->flat, codes, i)));
}

const DType *tflite_dtype(Reading *reading, int64_t code) {
    static const DType resource = {.name = "resource", .block_elements = 1};
    static const DType variant = {.name = "variant", .block_elements = 1};
    static const DType *const types[] = {
        DTYPE(F32),  DTYPE(F16), DTYPE(I32), DTYPE(U8),     DTYPE(I64),    DTYPE(STRING),
        DTYPE(BOOL), DTYPE(I16), DTYPE(C64), DTYPE(I8),     DTYPE(F64),    DTYPE(C128),
        DTYPE(U64),  &resource,  &variant,   DTYPE(U32),    DTYPE(U16),    DTYPE(I4),
        DTYPE(BF16), DTYPE(I2),  DTYPE(U4),  DTYPE(F8E4M3), DTYPE(F8E5M2),
    };
    if (code >= 0 && code < COUNT_OF(types))
        return types[code];
    return load_unknown_dtype(reading->load,
                              arena_printf(&reading->scratch, "type%lld", (long long)code));
}

#include "formats/onnx/dtypes.h"

const DType *dtype_of_onnx_code(int64_t code) {
    static const DType *const dtypes[] = {
        [1] = DTYPE(F32),     [2] = DTYPE(U8),          [3] = DTYPE(I8),
        [4] = DTYPE(U16),     [5] = DTYPE(I16),         [6] = DTYPE(I32),
        [7] = DTYPE(I64),     [8] = DTYPE(STRING),      [9] = DTYPE(BOOL),
        [10] = DTYPE(F16),    [11] = DTYPE(F64),        [12] = DTYPE(U32),
        [13] = DTYPE(U64),    [14] = DTYPE(C64),        [15] = DTYPE(C128),
        [16] = DTYPE(BF16),   [17] = DTYPE(F8E4M3),     [18] = DTYPE(F8E4M3FNUZ),
        [19] = DTYPE(F8E5M2), [20] = DTYPE(F8E5M2FNUZ), [21] = DTYPE(U4),
        [22] = DTYPE(I4),     [23] = DTYPE(F4E2M1),     [24] = DTYPE(F8E8M0),
        [25] = DTYPE(U2),     [26] = DTYPE(I2),         [27] = DTYPE(F6E2M3),
        [28] = DTYPE(F6E3M2),
    };
    return code > 0 && code < COUNT_OF(dtypes) ? dtypes[code] : NULL;
}

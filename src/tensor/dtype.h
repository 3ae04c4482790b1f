/* Element types: one row for each, with the decoder that turns stored blocks into plain numbers. */
#pragma once

#include "io/json.h"

/* What a type decodes to. Each is exact: integers stay integers and f64 stays f64. */
typedef enum {
    REPR_NONE, /* cannot be decoded */
    REPR_F32,  /* float */
    REPR_F64,  /* double */
    REPR_I64,  /* int64_t */
    REPR_U64,  /* uint64_t */
    REPR_BOOL, /* int64_t, 0 or 1 */
    REPR_C128, /* two doubles */
    REPR_TEXT, /* const char *, owned by the model */
} Repr;

enum { REPR_LARGEST = 16 };

/* `in` need not be aligned; `out` takes blocks * block_elements values of the type's Repr. */
typedef void Decoder(const uint8_t *in, size_t blocks, void *out);

typedef struct {
    const char *name;
    int block_elements, block_bytes; /* no bytes: the size is not fixed, or not known */
    Repr repr;
    Decoder *decode;   /* NULL when the tensor's reader computes the values */
    const char *numpy; /* the type that `export` writes */
    /* Turns one big-endian block round. NULL: the block is one number, or a complex pair. */
    void (*swap)(uint8_t *block);
} DType;

typedef enum {
    DTYPE_F64,
    DTYPE_F32,
    DTYPE_F16,
    DTYPE_BF16,
    DTYPE_F8E4M3,
    DTYPE_F8E4M3FNUZ,
    DTYPE_F8E5M2,
    DTYPE_F8E5M2FNUZ,
    DTYPE_F8E8M0,
    DTYPE_F6E2M3,
    DTYPE_F6E3M2,
    DTYPE_F4E2M1,
    DTYPE_I64,
    DTYPE_I32,
    DTYPE_I16,
    DTYPE_I8,
    DTYPE_I4,
    DTYPE_I2,
    DTYPE_U64,
    DTYPE_U32,
    DTYPE_U16,
    DTYPE_U8,
    DTYPE_U4,
    DTYPE_U2,
    DTYPE_BOOL,
    DTYPE_C128,
    DTYPE_C64,
    DTYPE_C32,
    DTYPE_STRING,
    DTYPE_COUNT
} DTypeId;

/* The types whose elements stand alone. Compare types by address: `dtype == DTYPE(F32)`. */
extern const DType plain_dtypes[DTYPE_COUNT];
#define DTYPE(id) (&plain_dtypes[DTYPE_##id])

/* A plain type or a block type, such as "q4_k". NULL when none has that name. */
const DType *dtype_named(const char *name);

/* "?" for NULL, the type that is not known. */
const char *dtype_name(const DType *dtype);

/* The stored size of `count` elements, in whole blocks. */
int64_t dtype_bytes(const DType *dtype, int64_t count);

/* Turns big-endian blocks into little-endian ones. */
void dtype_swap(const DType *dtype, uint8_t *data, size_t blocks);

size_t repr_size(Repr repr);
bool repr_is_floating(Repr repr);

/* Decoded value `index` as a double: the magnitude of a complex one, and NaN for text. */
double repr_real(Repr repr, const void *values, int64_t index);

/* Appends decoded value `index` with the fewest digits that identify it. */
void repr_add_exact(Text *text, Repr repr, const void *values, int64_t index);

/* Decoded value `index` as JSON that reads back exactly. A complex one is a pair. */
cJSON *repr_to_json(Repr repr, const void *values, int64_t index);

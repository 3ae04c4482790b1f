/* The type and the shape of a dataset or an attribute. */
#pragma once

#include "formats/hdf5/input.h"
#include "tensor/array.h"

typedef enum { FORM_OTHER, FORM_NUMBER, FORM_OPAQUE, FORM_FIXED_STRING, FORM_STRING } Form;

typedef struct {
    Form form;
    const DType *dtype; /* of a number */
    char name[24];      /* of any other */
    int64_t size;       /* of an element; for an array type, of one of its items */
    bool is_big_endian, is_padded_with_spaces;
} Datatype;

typedef struct {
    Datatype type;
    int rank;       /* with the axes of an array type, which come last */
    int space_rank; /* without them */
    int64_t shape[LIMIT_RANK];
    int64_t most[LIMIT_RANK]; /* how far each axis may grow; HDF5_BEYOND for no limit */
    bool is_null;             /* it has no shape and no values; the shape is then [0] */
} Elements;

/* From the two messages. */
bool h5_elements_parse(Elements *elements, Fields datatype, Fields dataspace,
                       const Hdf5Units *units, Error *error);

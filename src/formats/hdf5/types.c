#include "formats/hdf5/types.h"

typedef enum {
    CLASS_INTEGER,
    CLASS_FLOAT,
    CLASS_TIME,
    CLASS_STRING,
    CLASS_BITFIELD,
    CLASS_OPAQUE,
    CLASS_COMPOUND,
    CLASS_REFERENCE,
    CLASS_ENUM,
    CLASS_SEQUENCE,
    CLASS_ARRAY,
    CLASS_COMPLEX,
} Class;

/* With which every type starts. */
typedef struct {
    Class class;
    int version, bits;
    int64_t size;
} Head;

enum { BIG_ENDIAN_BIT = 1 };

static Head take_head(Fields *fields) {
    int first = take_byte(fields);
    int bits = (int)take_number(fields, 3);
    return (Head){(Class)(first & 15), first >> 4, bits, take_size(fields, 4)};
}

static Datatype named(const Head *head, Form form, const char *name) {
    Datatype type = {form, .size = head->size};
    snprintf(type.name, sizeof type.name, "%s", name);
    return type;
}

/* `dtype` is NULL for a number that has no decoder. */
static Datatype number(const Head *head, const DType *dtype, const char *word, int precision) {
    Datatype type = {dtype ? FORM_NUMBER : FORM_OTHER, dtype, .size = head->size,
                     .is_big_endian = head->bits & BIG_ENDIAN_BIT};
    if (!dtype)
        snprintf(type.name, sizeof type.name, "h5%s%d", word, precision);
    return type;
}

static Datatype take_integer(Fields *fields, const Head *head) {
    enum { SIGNED_BIT = 8 };
    static const DType *const dtypes[2][4] = {{DTYPE(U8), DTYPE(U16), DTYPE(U32), DTYPE(U64)},
                                              {DTYPE(I8), DTYPE(I16), DTYPE(I32), DTYPE(I64)}};
    bool is_signed = head->class == CLASS_INTEGER && (head->bits & SIGNED_BIT);
    int offset = take_short(fields);
    int precision = take_short(fields);
    bool is_plain =
        !offset && precision == 8 * head->size && is_power_of_2(head->size) && head->size <= 8;
    const DType *dtype = is_plain ? dtypes[is_signed][log2_of(head->size)] : NULL;
    return number(head, dtype, is_signed ? "int" : "uint", precision);
}

static Datatype take_float(Fields *fields, const Head *head) {
    enum { STYLE_BITS = 0x70, IEEE_STYLE = 0x20 }; /* not VAX's order, and a leading 1 is implied */
    static const struct {
        const DType *dtype;
        int exponent, mantissa;
    } layouts[] = {{DTYPE(F64), 11, 52}, {DTYPE(F32), 8, 23},   {DTYPE(F16), 5, 10},
                   {DTYPE(BF16), 8, 7},  {DTYPE(F8E5M2), 5, 2}, {DTYPE(F8E4M3), 4, 3}};
    int offset = take_short(fields);
    int precision = take_short(fields);
    int exponent_at = take_byte(fields);
    int exponent = take_byte(fields);
    int mantissa_at = take_byte(fields);
    int mantissa = take_byte(fields);
    int64_t bias = take_size(fields, 4);
    int sign_at = head->bits >> 8 & 255;
    bool is_packed = !offset && !mantissa_at && exponent_at == mantissa &&
                     sign_at == exponent + mantissa && precision == sign_at + 1 &&
                     precision == 8 * head->size && (head->bits & STYLE_BITS) == IEEE_STYLE;
    const DType *dtype = NULL;
    for (int i = 0; is_packed && i < COUNT_OF(layouts); i++)
        if (layouts[i].exponent == exponent && layouts[i].mantissa == mantissa &&
            bias == (1 << (exponent - 1)) - 1)
            dtype = layouts[i].dtype;
    return number(head, dtype, "float", precision);
}

/* The type inside an enumeration or a complex number. */
static Datatype take_number_type(Fields *fields) {
    Head head = take_head(fields);
    if (head.class == CLASS_INTEGER)
        return take_integer(fields, &head);
    return head.class == CLASS_FLOAT ? take_float(fields, &head) : named(&head, FORM_OTHER, "");
}

/* Skips the name of a member, and tells whether it is one of two words. */
static bool take_name(Fields *fields, const Head *head, const char *word, const char *other) {
    const char *name = (const char *)fields->at;
    int64_t size = fields->left ? (int64_t)strnlen(name, (size_t)fields->left) + 1 : 1;
    skip_fields(fields, head->version < 3 ? padded_to_8(size) : size);
    return !fields->is_short && (text_equal(name, word) || text_equal(name, other));
}

/* h5py writes a bool as an enumeration. Any other is read as its numbers. */
static Datatype take_enum(Fields *fields, const Head *head) {
    Datatype type = take_number_type(fields);
    if (!type.dtype || type.size != head->size)
        return named(head, FORM_OTHER, "enum");
    if (head->size == 1 && head->bits == 2 && take_name(fields, head, "FALSE", NULL) &&
        take_name(fields, head, "TRUE", NULL) && take_byte(fields) == 0 && take_byte(fields) == 1)
        type.dtype = DTYPE(BOOL);
    return type;
}

static Datatype complex_of(const Head *head, Datatype part, const char *otherwise) {
    static const DType *const pairs[][2] = {
        {DTYPE(F16), DTYPE(C32)}, {DTYPE(F32), DTYPE(C64)}, {DTYPE(F64), DTYPE(C128)}};
    for (int i = 0; i < COUNT_OF(pairs); i++)
        if (part.dtype == pairs[i][0] && head->size == 2 * part.size)
            return (Datatype){FORM_NUMBER, pairs[i][1], .size = head->size,
                              .is_big_endian = part.is_big_endian};
    return named(head, FORM_OTHER, otherwise);
}

/* What follows a member's name. It has no dtype unless it is a number at that offset. */
static Datatype take_member(Fields *fields, const Head *head, int64_t offset) {
    enum { OLD_ARRAY_SIZE = 28 };
    bool is_in_place = take_size(fields, head->version < 3 ? 4 : width_for(head->size)) == offset;
    Fields array = take_fields(fields, head->version == 1 ? OLD_ARRAY_SIZE : 0);
    return is_in_place && !take_byte(&array) ? take_number_type(fields) : (Datatype){0};
}

/* h5py and MATLAB write a complex number as a compound. */
static Datatype take_compound(Fields *fields, const Head *head) {
    Fields members = *fields;
    if (head->bits == 2 && take_name(&members, head, "r", "real")) {
        Datatype real = take_member(&members, head, 0);
        if (real.dtype && take_name(&members, head, "i", "imag")) {
            Datatype imaginary = take_member(&members, head, real.size);
            if (imaginary.dtype == real.dtype && imaginary.is_big_endian == real.is_big_endian)
                return complex_of(head, real, "compound");
        }
    }
    return named(head, FORM_OTHER, "compound");
}

static Datatype take_complex(Fields *fields, const Head *head) {
    enum { RECTANGULAR = 1 };
    Datatype part = take_number_type(fields);
    return complex_of(head, head->bits == RECTANGULAR ? part : (Datatype){0}, "complex");
}

static Datatype take_string(const Head *head) {
    enum { PADDED_WITH_SPACES = 2 };
    Datatype type = named(head, FORM_FIXED_STRING, "string");
    type.is_padded_with_spaces = (head->bits & 15) == PADDED_WITH_SPACES;
    return type;
}

static Datatype take_type(Fields *fields, const Head *head) {
    enum { OF_CHARACTERS = 1 };
    switch (head->class) {
    case CLASS_INTEGER:
    case CLASS_BITFIELD:
        return take_integer(fields, head);
    case CLASS_FLOAT:
        return take_float(fields, head);
    case CLASS_ENUM:
        return take_enum(fields, head);
    case CLASS_COMPOUND:
        return take_compound(fields, head);
    case CLASS_COMPLEX:
        return take_complex(fields, head);
    case CLASS_STRING:
        return take_string(head);
    case CLASS_SEQUENCE:
        if ((head->bits & 15) == OF_CHARACTERS)
            return named(head, FORM_STRING, "string");
        return named(head, FORM_OTHER, "ragged");
    case CLASS_OPAQUE:
        return named(head, FORM_OPAQUE, "opaque");
    case CLASS_REFERENCE:
        return named(head, FORM_OTHER, "reference");
    default:
        return named(head, FORM_OTHER, head->class == CLASS_TIME ? "time" : "unknown");
    }
}

static bool check_rank(int rank, Error *error) {
    return rank <= LIMIT_RANK || fail(error, "it is over the limit of %d axes", LIMIT_RANK);
}

/* The axes of an array type are added to the shape, as NumPy does it. */
static bool parse_datatype(Elements *elements, Fields fields, Error *error) {
    Head head = take_head(&fields);
    int64_t whole_size = head.size;
    int64_t items = 1;
    while (head.class == CLASS_ARRAY && !fields.is_short) {
        int rank = take_byte(&fields);
        if (!check_rank(elements->rank + rank, error))
            return false;
        skip_fields(&fields, head.version < 3 ? 3 : 0);
        for (int i = 0; i < rank; i++) {
            int64_t size = take_size(&fields, 4);
            elements->shape[elements->rank++] = size;
            items = capped_mul(items, size);
        }
        skip_fields(&fields, head.version < 3 ? 4 * rank : 0); /* a permutation, never used */
        head = take_head(&fields);
    }
    elements->type = take_type(&fields, &head);
    if (fields.is_short || !whole_size || capped_mul(items, head.size) != whole_size)
        return fail_damaged(error, "its datatype is damaged");
    return true;
}

static bool parse_dataspace(Elements *elements, Fields fields, const Hdf5Units *units,
                            Error *error) {
    enum { HAS_MAXIMUM = 1, NULL_SPACE = 2 };
    int version = take_byte(&fields);
    int rank = take_byte(&fields);
    int flags = take_byte(&fields);
    elements->is_null = take_byte(&fields) == NULL_SPACE && version == 2;
    skip_fields(&fields, version == 1 ? 4 : 0);
    if (!check_rank(rank, error))
        return false;
    uint64_t unlimited = all_ones(units->length_size);
    for (int i = 0; i < rank; i++)
        elements->shape[i] = take_length(&fields, units);
    bool is_within = true;
    for (int i = 0; i < rank; i++) {
        int64_t most = flags & HAS_MAXIMUM ? take_length(&fields, units) : elements->shape[i];
        elements->most[i] = (uint64_t)most == unlimited ? HDF5_BEYOND : most;
        is_within &= elements->shape[i] <= elements->most[i];
    }
    if (fields.is_short || version < 1 || version > 2 || !is_within || (elements->is_null && rank))
        return fail_damaged(error, "its dataspace is damaged");
    elements->space_rank = elements->is_null ? 1 : rank;
    elements->rank = elements->space_rank;
    return true;
}

bool h5_elements_parse(Elements *elements, Fields datatype, Fields dataspace,
                       const Hdf5Units *units, Error *error) {
    *elements = (Elements){0};
    return parse_dataspace(elements, dataspace, units, error) &&
           parse_datatype(elements, datatype, error);
}

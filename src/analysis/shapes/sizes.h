/* Arithmetic on sizes that may be symbolic. A symbolic size is a polynomial, kept in one form so
 * that equal ones are the same pointer. What cannot be worked out exactly is unknown.
 * A named size is taken to be at least 1. */
#pragma once

#include "base/arena.h"
#include "base/map.h"

typedef enum { SIZE_UNKNOWN, SIZE_NUMBER, SIZE_SYMBOLIC, SIZE_REAL } SizeKind;

/* A size, or an element of a small tensor that sizes may be computed from. */
typedef struct {
    SizeKind kind;
    union {
        int64_t number;
        const struct Sum *sum;
        double real; /* only moved about here: arithmetic on it gives unknown */
    };
} Size;

#define UNKNOWN ((Size){SIZE_UNKNOWN, {0}})
#define NUMBER(n) ((Size){SIZE_NUMBER, {(n)}})
#define REAL(x) ((Size){SIZE_REAL, {.real = (x)}})
#define NO_BOUND INT64_MIN

/* Owns the symbolic sizes. Start as {.arena = arena}. */
typedef struct {
    Arena *arena;
    VEC(struct Atom) atoms;
    VEC(const struct Sum *) sums;
    VEC(const char *) names; /* in the order that they came */
    Map known;
} Algebra;

void algebra_free(Algebra *algebra);

/* `name` must outlive the algebra. */
Size size_named(Algebra *algebra, const char *name, size_t length);

/* A size that is not known, but is equal to itself wherever it turns up. It has no text. */
Size size_anonymous(Algebra *algebra);

Size size_add(Algebra *algebra, Size a, Size b);
Size size_subtract(Algebra *algebra, Size a, Size b);
Size size_multiply(Algebra *algebra, Size a, Size b);
Size size_divide(Algebra *algebra, Size a, Size b); /* rounds down */
Size size_divide_up(Algebra *algebra, Size a, Size b);
Size size_min(Algebra *algebra, Size a, Size b);
Size size_max(Algebra *algebra, Size a, Size b);

/* A number that the size is never below, or NO_BOUND. */
int64_t size_least(Size size);

/* True when `a` is surely above `b` or, unless `strictly`, equal to it. */
bool size_exceeds(Algebra *algebra, Size a, Size b, bool strictly);

/* True when they are surely equal, which unknown ones never are. */
bool size_equal(Size a, Size b);

/* "batch*seq" for a symbolic size that has a text, and else NULL. */
const char *size_text(Size size);

/* A bit for each of the algebra's first names that go into the size, and one for all else. */
uint64_t size_waits(Size size);

enum { NAMED_BITS = 63 };
#define OTHER_SIZES (UINT64_C(1) << NAMED_BITS)

static inline uint64_t size_name_bit(int name) {
    return UINT64_C(1) << MIN(name, NAMED_BITS);
}

static inline bool size_is(Size size, int64_t number) {
    return size.kind == SIZE_NUMBER && size.number == number;
}

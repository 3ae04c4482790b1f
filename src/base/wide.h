/* Reals with a double's digits and a wider range, for sums of squares: those of an f64 outgrow a
 * double, and `long double` is no wider on Apple's Arm. NaN and infinity act as in a double. */
#pragma once

/* value * 2^exponent. All zeros is 0. */
typedef struct {
    double value;
    int exponent;
} Wide;

static inline Wide wide_of(double value) {
    return (Wide){value, 0};
}

/* 0 or infinite if it does not fit. */
double wide_value(Wide number);

Wide wide_add(Wide a, Wide b);
Wide wide_multiply(Wide a, Wide b);
Wide wide_divide(Wide a, Wide b);
Wide wide_square(double value);
Wide wide_root(Wide number);

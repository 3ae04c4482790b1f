#include "base/wide.h"

#include <math.h>

/* With a value from 0.5 to 1, so that no product or quotient of two leaves a double's range. */
static Wide normal(Wide number) {
    if (!isfinite(number.value))
        return wide_of(number.value);
    int more;
    double fraction = frexp(number.value, &more);
    return (Wide){fraction, number.exponent + more};
}

double wide_value(Wide number) {
    return ldexp(number.value, number.exponent);
}

Wide wide_add(Wide a, Wide b) {
    double sum = a.value + b.value;
    if (a.exponent == b.exponent && isfinite(sum))
        return (Wide){sum, a.exponent};
    if (a.value == 0)
        return b;
    if (b.value == 0)
        return a;
    a = normal(a);
    b = normal(b);
    int exponent = a.exponent > b.exponent ? a.exponent : b.exponent;
    sum = ldexp(a.value, a.exponent - exponent) + ldexp(b.value, b.exponent - exponent);
    return (Wide){sum, exponent};
}

Wide wide_multiply(Wide a, Wide b) {
    a = normal(a);
    b = normal(b);
    return (Wide){a.value * b.value, a.exponent + b.exponent};
}

Wide wide_divide(Wide a, Wide b) {
    a = normal(a);
    b = normal(b);
    return (Wide){a.value / b.value, a.exponent - b.exponent};
}

Wide wide_square(double value) {
    return wide_multiply(wide_of(value), wide_of(value));
}

Wide wide_root(Wide number) {
    number = normal(number);
    int odd = number.exponent % 2;
    return (Wide){sqrt(ldexp(number.value, odd)), (number.exponent - odd) / 2};
}

#include "analysis/diff/merge_sums.h"

#include <float.h>

typedef float Floats __attribute__((vector_size(16)));
typedef int32_t Masks __attribute__((vector_size(16)));

enum { LANES = 4, EXPONENT_BITS = 0x7f800000 };

#define LARGEST_TAME 1e8f /* the sums have fourth powers */

static inline Floats load(const float *values) {
    Floats lanes;
    memcpy(&lanes, values, sizeof lanes);
    return lanes;
}

static inline Floats only(Masks wanted, Floats values) {
    return (Floats)(wanted & (Masks)values);
}

static inline Floats size_of(Floats values) {
    return (Floats)((Masks)values & INT32_MAX);
}

static inline Floats larger(Floats a, Floats b) {
    Masks first = a > b;
    return (Floats)((first & (Masks)a) | (~first & (Masks)b));
}

static inline Floats unit_at(Floats values, Precision precision) {
    Floats power = (Floats)((Masks)values & EXPONENT_BITS);
    return larger(power, (Floats){0} + precision.least_normal) * precision.unit;
}

/* Adding a number whose last place is the unit drops the digits below it. */
static inline Floats rounded(Floats values, Precision precision) {
    if (precision.unit <= FLT_EPSILON)
        return values;
    Floats large = unit_at(values, precision) * (1.5f / FLT_EPSILON);
    return (values + large) - large;
}

static double total(Floats lanes) {
    return (double)lanes[0] + lanes[1] + lanes[2] + lanes[3];
}

/* A merge that was saved in the base's type may have been converted since, as to an f16 GGUF file.
 * Its values show it: they have no digits beyond that type's. */
static Precision precision_used(const Allowance *allowance, const float *merged) {
    if (!allowance->earlier.unit)
        return allowance->stored;
    for (int i = 0; i < TILE; i += LANES) {
        Masks is_finer = rounded(load(merged + i), allowance->earlier) != load(merged + i);
        if (is_finer[0] | is_finer[1] | is_finer[2] | is_finer[3])
            return allowance->stored;
    }
    return allowance->earlier;
}

void merge_sum_tile(MergeSums *sums, const Allowance *allowance, const float *base,
                    const float *adapted, const float *merged) {
    Precision stored = precision_used(allowance, merged);
    Floats changes = {0}, beyond = {0}, found = {0}, expected = {0}, late = {0}, noise = {0};
    Floats gains = {0}, units = {0};
    Masks wild = {0};
    for (int i = 0; i < TILE; i += LANES) {
        Floats before = load(base + i), exact = load(adapted + i), after = load(merged + i);
        Masks tame = size_of(before) + size_of(exact) + size_of(after) < LARGEST_TAME;
        Masks is_far = size_of(after - exact) > unit_at(exact, stored);
        wild -= ~tame & is_far;
        before = only(tame, before);
        exact = only(tame, exact);
        after = only(tame, after);

        Floats change = exact - before;
        Floats largest = larger(larger(size_of(exact), size_of(before)), size_of(change));
        Floats allowed = unit_at(largest, stored) + size_of(change) * allowance->of_change +
                         size_of(exact) * allowance->of_value;
        Floats excess = larger(size_of(after - exact) - allowed, (Floats){0});
        Floats right = rounded(exact, stored);
        Floats miss = (after - right) * change;
        changes += change * change;
        beyond += excess * excess;
        found += (after - before) * change;
        expected += (right - before) * change;
        late += (rounded(rounded(before, stored) + change, stored) - before) * change;
        noise += miss * miss;
        gains += (after - before) * (after - before);
        units += allowed * allowed;
    }
    sums->change_squares += total(changes);
    sums->beyond_squares += total(beyond);
    sums->wild += wild[0] + wild[1] + wild[2] + wild[3];
    sums->found += total(found);
    sums->expected += total(expected);
    sums->expected_late += total(late);
    sums->noise_squares += total(noise);
    sums->gain_squares += total(gains);
    sums->unit_squares += total(units);
}

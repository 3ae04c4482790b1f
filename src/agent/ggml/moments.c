/* The statistics of docs/runs/protocol.md: two passes over each piece, and then a merge. */
#include "agent/ggml/values.h"

#include <math.h>

typedef union {
    int8_t i8[PIECE];
    int16_t i16[PIECE];
    int32_t i32[PIECE];
    int64_t i64[PIECE];
    float f32[PIECE];
    double f64[PIECE];
} Stored;

#define WIDEN(from)                 \
    for (int i = 0; i < count; i++) \
    numbers[i] = (double)(from)[i]

static void widen(int type, const Stored *stored, int count, double *numbers) {
    float decoded[PIECE];
    if (type == GGML_F32) {
        WIDEN(stored->f32);
    } else if (type == GGML_F64) {
        WIDEN(stored->f64);
    } else if (type == GGML_I8) {
        WIDEN(stored->i8);
    } else if (type == GGML_I16) {
        WIDEN(stored->i16);
    } else if (type == GGML_I32) {
        WIDEN(stored->i32);
    } else if (type == GGML_I64) {
        WIDEN(stored->i64);
    } else {
        ggml.get_type_traits(type)->to_float(stored, decoded, count);
        WIDEN(decoded);
    }
}

/* Counts them, and moves the finite ones to the front. Returns how many those are. */
static int sift(Moments *all, double *numbers, int count) {
    int finite = 0;
    int zeros = 0;
    for (int i = 0; i < count; i++) {
        double number = numbers[i];
        if (isfinite(number)) {
            numbers[finite++] = number;
            zeros += number == 0;
            if (number < all->min) {
                all->min = number;
                all->min_at = all->count + i;
            }
            if (number > all->max) {
                all->max = number;
                all->max_at = all->count + i;
            }
        } else if (isnan(number)) {
            if (!all->nan++)
                all->nan_at = all->count + i;
        } else if (!all->inf++) {
            all->inf_at = all->count + i;
        }
    }
    all->count += count;
    all->zeros += zeros;
    return finite;
}

static Moments moments_of(const double *numbers, int count) {
    Moments own = {.finite = count};
    for (int i = 0; i < count; i++) {
        own.mean += numbers[i];
        own.squares += numbers[i] * numbers[i];
    }
    own.mean /= count;
    for (int i = 0; i < count; i++) {
        double distance = numbers[i] - own.mean;
        double square = distance * distance;
        own.m2 += square;
        own.m3 += square * distance;
        own.m4 += square * square;
    }
    return own;
}

static void merge(Moments *all, const Moments *more) {
    double total = (double)(all->finite + more->finite);
    double a = all->finite / total, b = more->finite / total; /* their shares */
    double gap = more->mean - all->mean;
    double spread = gap * gap * a * b * total;
    all->m4 += more->m4 + spread * gap * gap * (a * a - a * b + b * b) +
               6 * gap * gap * (a * a * more->m2 + b * b * all->m2) +
               4 * gap * (a * more->m3 - b * all->m3);
    all->m3 += more->m3 + spread * gap * (a - b) + 3 * gap * (a * more->m2 - b * all->m2);
    all->m2 += more->m2 + spread;
    all->mean += gap * b;
    all->squares += more->squares;
    all->finite += more->finite;
}

bool values_measure(Values *values, Moments *moments, Error *error) {
    *moments = (Moments){.min = INFINITY, .max = -INFINITY};
    Stored stored;
    double numbers[PIECE];
    for (int64_t total = form_count(&values->form); moments->count < total;) {
        int count = (int)MIN(total - moments->count, PIECE);
        if (!values_fetch(values, moments->count, count, &stored, error))
            return false;
        widen(values->form.type, &stored, count, numbers);
        int finite = sift(moments, numbers, count);
        if (finite) {
            Moments own = moments_of(numbers, finite);
            merge(moments, &own);
        }
    }
    return true;
}

static void write_if(Output *out, const char *key, bool is_known, double number) {
    if (is_known)
        out_real(out, key, number);
    else
        out_null(out, key);
}

void moments_write(Output *out, const char *key, const Moments *moments) {
    double finite = (double)moments->finite;
    bool varies = moments->min < moments->max && moments->m2 > 0;
    double variance = moments->m2 / finite;
    out_object(out, key);
    out_int(out, "count", moments->count);
    out_int(out, "nan", moments->nan);
    out_int(out, "inf", moments->inf);
    out_int(out, "zeros", moments->zeros);
    write_if(out, "min", finite > 0, moments->min);
    write_if(out, "max", finite > 0, moments->max);
    write_if(out, "mean", finite > 0, moments->mean);
    write_if(out, "l2", finite > 0, sqrt(moments->squares));
    write_if(out, "std", finite > 1, varies ? sqrt(moments->m2 / (finite - 1)) : 0);
    write_if(out, "skew", varies, moments->m3 / finite / (variance * sqrt(variance)));
    write_if(out, "kurtosis", varies, moments->m4 / finite / (variance * variance));
    if (moments->finite) {
        out_int(out, "min_at", moments->min_at);
        out_int(out, "max_at", moments->max_at);
    }
    if (moments->nan)
        out_int(out, "nan_at", moments->nan_at);
    if (moments->inf)
        out_int(out, "inf_at", moments->inf_at);
    out_end_object(out);
}

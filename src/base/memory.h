/* Allocation, growable arrays and checked arithmetic.
 *
 * Sizes from input are checked against limits.h before they get here, so running out of memory
 * is not an input error: it ends the program with a message and status 2, and these never return
 * NULL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(x, low, high) MAX(low, MIN(x, high))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define NONE (-1) /* an index that names nothing */

#define NEVER_NULL __attribute__((returns_nonnull))
#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))

/* `tidy_up` runs before that message, in any thread. Call it before any starts. */
void mem_before_giving_up(void (*tidy_up)(void));

NEVER_NULL void *mem_zeroed(size_t count, size_t size);
/* The same for memory that is read before it is written, whose pages would otherwise fault twice.
 */
NEVER_NULL void *mem_cleared(size_t count, size_t size);
/* HUGE_PAGE_BYTES of zeros, which take one page fault where the system has such pages. */
enum { HUGE_PAGE_BYTES = 2 << 20 };
NEVER_NULL void *mem_huge_page(void);
NEVER_NULL void *mem_resize(void *block, size_t count, size_t size);
NEVER_NULL char *mem_string(const char *text);
NEVER_NULL void *mem_grow(void *items, int *capacity, int64_t needed, size_t size);

#define mem_new(Type) ((Type *)mem_zeroed(1, sizeof(Type)))
#define mem_array(Type, count) ((Type *)mem_zeroed(count, sizeof(Type)))

/* A growable array; all zeros is an empty one. Pushing moves the items. */
#define VEC(Type)            \
    struct {                 \
        Type *items;         \
        int count, capacity; \
    }
#define vec_reserve(vec, needed) \
    ((vec)->items = mem_grow((vec)->items, &(vec)->capacity, needed, sizeof *(vec)->items))
#define vec_push(vec, ...)                               \
    do {                                                 \
        __typeof__(*(vec)->items) pushed_ = __VA_ARGS__; \
        if ((vec)->count == (vec)->capacity)             \
            vec_reserve(vec, (vec)->count + INT64_C(1)); \
        (vec)->items[(vec)->count++] = pushed_;          \
    } while (0)
#define vec_last(vec) (&(vec)->items[(vec)->count - 1])
/* An empty one may have no items, and C does not let even 0 be added to NULL. */
#define vec_end(vec) ((vec)->count ? (vec)->items + (vec)->count : (vec)->items)
#define vec_free(vec) (free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

typedef VEC(int) IntVec;

/* Sorts indices, keeping those that compare equal in ascending order. */
void sort_indices(int *indices, int count, int (*compare)(int a, int b, void *context),
                  void *context);

/* In ascending order. None may be NaN. */
void sort_reals(double *numbers, int count);

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "loads assume a little-endian host");

/* An unaligned little-endian integer of 1 to 8 bytes. */
static inline uint64_t load_le(const void *at, size_t size) {
    uint64_t number = 0;
    memcpy(&number, at, size);
    return number;
}

/* False when the result does not fit. */
#define checked_add(a, b, result) (!__builtin_add_overflow(a, b, result))
#define checked_mul(a, b, result) (!__builtin_mul_overflow(a, b, result))

/* For totals of values that are not negative: they stop at INT64_MAX. */
static inline int64_t capped_add(int64_t a, int64_t b) {
    int64_t sum;
    return checked_add(a, b, &sum) ? sum : INT64_MAX;
}

static inline int64_t capped_mul(int64_t a, int64_t b) {
    int64_t product;
    return checked_mul(a, b, &product) ? product : INT64_MAX;
}

static inline int64_t ceil_div(int64_t a, int64_t b) {
    return a / b + (a % b != 0);
}

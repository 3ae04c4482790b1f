#include "base/memory.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

static void *or_die(void *block) {
    if (block)
        return block;
    fputs("tenscope: out of memory\n", stderr);
    abort(); /* the explorer restores the terminal on SIGABRT */
}

void *mem_zeroed(size_t count, size_t size) {
    return or_die(calloc(MAX(count, 1), MAX(size, 1)));
}

void *mem_resize(void *block, size_t count, size_t size) {
    size_t bytes;
    return or_die(checked_mul(count, size, &bytes) ? realloc(block, MAX(bytes, 1)) : NULL);
}

char *mem_string(const char *text) {
    return or_die(strdup(text));
}

void *mem_grow(void *items, int *capacity, int64_t needed, size_t size) {
    if (items && needed <= *capacity)
        return items;
    if (needed > INT_MAX)
        return or_die(NULL);
    *capacity = (int)CLAMP(*capacity * INT64_C(2), MAX(needed, 8), INT_MAX);
    return mem_resize(items, *capacity, size);
}

typedef struct {
    int (*compare)(int, int, void *);
    void *context;
} Ordering;

static int compare_indices(const void *left, const void *right, void *data) {
    const Ordering *ordering = data;
    int a = *(const int *)left, b = *(const int *)right;
    int order = ordering->compare(a, b, ordering->context);
    return order ? order : COMPARE(a, b);
}

void sort_indices(int *indices, int count, int (*compare)(int, int, void *), void *context) {
    if (count > 1)
        qsort_r(indices, count, sizeof *indices, compare_indices, &(Ordering){compare, context});
}

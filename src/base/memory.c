#include "base/memory.h"

#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { HUGE_PAGE = 2 << 20, PAGE = 4 << 10 };

static void *or_die(void *block) {
    if (block)
        return block;
    fputs("tenscope: out of memory\n", stderr);
    abort(); /* the explorer restores the terminal on SIGABRT */
}

/* Page faults and TLB misses are a fifth of the time that a large model takes to open. So the heap
 * is grown once, and asks for huge pages past the size that small models use. */
void mem_init(void) {
#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    enum { RESERVED = 76 << 20, USUAL_PAD = 128 << 10 };
    struct rlimit space;
    if (getrlimit(RLIMIT_AS, &space) != 0 || space.rlim_cur != RLIM_INFINITY)
        return; /* under ulimit -v, address space is too dear to reserve */
    mallopt(M_TRIM_THRESHOLD, 2 * RESERVED);
    mallopt(M_TOP_PAD, RESERVED);
    char *start = sbrk(0);
    mallopt(M_MMAP_THRESHOLD, HUGE_PAGE);
    void *volatile first = malloc(HUGE_PAGE / 2);
    free(first);
    mallopt(M_TOP_PAD, USUAL_PAD);
    char *end = sbrk(0), *huge = start + 2 * HUGE_PAGE - (uintptr_t)start % HUGE_PAGE;
    if (end > huge)
        madvise(huge, end - huge, MADV_HUGEPAGE);
#endif
}

void *mem_zeroed(size_t count, size_t size) {
    return or_die(calloc(MAX(count, 1), MAX(size, 1)));
}

void *mem_resize(void *block, size_t count, size_t size) {
    size_t bytes;
    char *resized = or_die(checked_mul(count, size, &bytes) ? realloc(block, MAX(bytes, 1)) : NULL);
#ifdef MADV_HUGEPAGE
    size_t before = (uintptr_t)resized % PAGE;
    if (bytes >= 2 * HUGE_PAGE) /* it may lie outside the heap that mem_init has prepared */
        madvise(resized - before, before + malloc_usable_size(resized), MADV_HUGEPAGE);
#endif
    return resized;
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
    enum { FEW = 8 }; /* a model has a list of this size in nearly every module */
    Ordering ordering = {compare, context};
    if (count > FEW)
        qsort_r(indices, count, sizeof *indices, compare_indices, &ordering);
    for (int i = 1; count <= FEW && i < count; i++) {
        int index = indices[i], at = i;
        for (; at && compare_indices(&indices[at - 1], &index, &ordering) > 0; at--)
            indices[at] = indices[at - 1];
        indices[at] = index;
    }
}

static int compare_reals(const void *a, const void *b) {
    return COMPARE(*(const double *)a, *(const double *)b);
}

void sort_reals(double *numbers, int count) {
    qsort(numbers, count, sizeof *numbers, compare_reals);
}

#include "base/memory.h"

#include "base/platform.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

enum { ERROR_STATUS = 2 };

static void (*last_wish)(void);

void mem_before_giving_up(void (*tidy_up)(void)) {
    last_wish = tidy_up;
}

static void *or_die(void *block) {
    if (block)
        return block;
    if (last_wish)
        last_wish();
    fputs("tenscope: out of memory; the source needs more than this process may use\n", stderr);
    _Exit(ERROR_STATUS); /* exit() would wait for the other threads */
}

void *mem_zeroed(size_t count, size_t size) {
    return or_die(calloc(MAX(count, 1), MAX(size, 1)));
}

void *mem_resize(void *block, size_t count, size_t size) {
    size_t bytes;
    block = or_die(checked_mul(count, size, &bytes) ? realloc(block, MAX(bytes, 1)) : NULL);
    platform_prefer_huge_pages(block, bytes);
    return block;
}

void *mem_cleared(size_t count, size_t size) {
    return memset(mem_resize(NULL, count, size), 0, count * size);
}

static void *allocate_huge_pages(size_t count) {
    void *block = or_die(aligned_alloc(HUGE_PAGE_BYTES, count * HUGE_PAGE_BYTES));
    platform_prefer_huge_pages(block, count * HUGE_PAGE_BYTES);
    return block;
}

void *mem_huge_page(void) {
    return memset(allocate_huge_pages(1), 0, HUGE_PAGE_BYTES);
}

char *mem_string(const char *text) {
    return or_die(strdup(text));
}

/* With room to grow: what stays unused is never touched, and realloc would lose the alignment. */
static void *move_to_huge_pages(void *items, size_t old_bytes, int *capacity, size_t size) {
    enum { FEWEST_PAGES = 6 };
    size_t pages = MAX((size_t)*capacity * size / HUGE_PAGE_BYTES + 1, FEWEST_PAGES);
    void *moved = allocate_huge_pages(pages);
    if (items)
        memcpy(moved, items, old_bytes);
    free(items);
    *capacity = (int)MIN(pages * HUGE_PAGE_BYTES / size, INT_MAX);
    return moved;
}

void *mem_grow(void *items, int *capacity, int64_t needed, size_t size) {
    if (items && needed <= *capacity)
        return items;
    if (needed > INT_MAX)
        return or_die(NULL);
    enum { LARGE_BYTES = HUGE_PAGE_BYTES / 2 };
    size_t old_bytes = (size_t)*capacity * size;
    *capacity = (int)CLAMP(*capacity * INT64_C(2), MAX(needed, 8), INT_MAX);
    if (old_bytes < LARGE_BYTES && (size_t)*capacity * size >= LARGE_BYTES)
        return move_to_huge_pages(items, old_bytes, capacity, size);
    return mem_resize(items, *capacity, size);
}

typedef struct {
    int (*compare)(int, int, void *);
    void *context;
    int *spare; /* room for half of the indices */
} Ordering;

enum { FEW = 8 }; /* a model has a list of this size in nearly every module */

static bool comes_after(const Ordering *ordering, int a, int b) {
    int order = ordering->compare(a, b, ordering->context);
    return order ? order > 0 : a > b;
}

static void insertion_sort(int *indices, int count, const Ordering *ordering) {
    for (int i = 1; i < count; i++) {
        int index = indices[i];
        int at = i;
        for (; at && comes_after(ordering, indices[at - 1], index); at--)
            indices[at] = indices[at - 1];
        indices[at] = index;
    }
}

/* What is in order already takes one comparison an item. */
static void merge_sort(int *indices, int count, const Ordering *ordering) {
    if (count <= FEW) {
        insertion_sort(indices, count, ordering);
        return;
    }
    int half = count / 2;
    merge_sort(indices, half, ordering);
    merge_sort(indices + half, count - half, ordering);
    if (!comes_after(ordering, indices[half - 1], indices[half]))
        return;
    const int *front = memcpy(ordering->spare, indices, half * sizeof *indices);
    for (int left = 0, right = half, to = 0; left < half; to++) {
        if (right < count && comes_after(ordering, front[left], indices[right]))
            indices[to] = indices[right++];
        else
            indices[to] = front[left++];
    }
}

void sort_indices(int *indices, int count, int (*compare)(int, int, void *), void *context) {
    Ordering ordering = {compare, context, NULL};
    if (count > FEW)
        ordering.spare = mem_resize(NULL, count / 2, sizeof *indices);
    merge_sort(indices, count, &ordering);
    free(ordering.spare);
}

static int compare_reals(const void *a, const void *b) {
    return COMPARE(*(const double *)a, *(const double *)b);
}

void sort_reals(double *numbers, int count) {
    qsort(numbers, count, sizeof *numbers, compare_reals);
}

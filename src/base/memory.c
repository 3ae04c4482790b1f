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
    void *block = mem_resize(NULL, count, size);
    explicit_bzero(block, count * size); /* a compiler would turn memset into calloc */
    return block;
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
} Ordering;

static int compare_indices(const void *left, const void *right, void *data) {
    const Ordering *ordering = data;
    int a = *(const int *)left, b = *(const int *)right;
    int order = ordering->compare(a, b, ordering->context);
    return order ? order : COMPARE(a, b);
}

static bool is_sorted(const int *indices, int count, Ordering *ordering) {
    for (int i = 1; i < count; i++)
        if (compare_indices(&indices[i - 1], &indices[i], ordering) > 0)
            return false;
    return true;
}

void sort_indices(int *indices, int count, int (*compare)(int, int, void *), void *context) {
    enum { FEW = 8 }; /* a model has a list of this size in nearly every module */
    Ordering ordering = {compare, context};
    if (count > FEW && !is_sorted(indices, count, &ordering))
        platform_sort(indices, count, sizeof *indices, compare_indices, &ordering);
    for (int i = 1; count <= FEW && i < count; i++) {
        int index = indices[i];
        int at = i;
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

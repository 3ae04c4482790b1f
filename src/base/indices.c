#include "base/indices.h"

int *sorted_indices(int count, int (*compare)(int, int, void *), void *context) {
    int *order = mem_array(int, count);
    for (int i = 0; i < count; i++)
        order[i] = i;
    sort_indices(order, count, compare, context);
    return order;
}

void move_into_order(void *items, int count, size_t size, const int *order) {
    if (!count)
        return;
    char *old = mem_resize(NULL, count, size);
    memcpy(old, items, count * size);
    for (int i = 0; i < count; i++)
        memcpy((char *)items + i * size, old + order[i] * size, size);
    free(old);
}

void sort_items(void *items, int count, size_t size, int (*compare)(int, int, void *),
                void *context) {
    int *order = sorted_indices(count, compare, context);
    move_into_order(items, count, size, order);
    free(order);
}

#include "tensor/entry.h"

#include "tensor/permuted.h"

typedef struct {
    Reader reader;
    ReaderOps ops;
    Array array;
    const Array *base;
    int64_t index;
    Permutation permutation;
} Entry;

static const Array *find_in_base(const Array *array, const Window *window, Window *inner) {
    const Entry *entry = (const Entry *)array->reader;
    inner->axes[0] = (Range){entry->index, 1, 1};
    memcpy(inner->axes + 1, window->axes, array->rank * sizeof(Range));
    return entry->base;
}

static bool read_window(const Array *array, const Window *window, void *out, Error *error) {
    Window inner;
    return array_read_window(find_in_base(array, window, &inner), &inner, out, error);
}

static void add_needs(const Array *array, const Window *window, Needs *needs) {
    Window inner;
    array_add_needs(find_in_base(array, window, &inner), &inner, needs);
}

static bool read_stored(const Array *array, int64_t first, int64_t count, void *out, Error *error) {
    const Entry *entry = (const Entry *)array->reader;
    const Array *base = entry->base;
    return base->reader->ops->stored(base, entry->index * array->count + first, count, out, error);
}

static const Permutation *find_permutation(const Array *array) {
    return &((const Entry *)array->reader)->permutation;
}

/* True when each entry lies in one piece, though its own axes are in another order. */
static bool keeps_first_axis(const Permutation *permutation, const Array *base) {
    return permutation->stored.rank > 1 && permutation->stored.shape[0] == base->shape[0] &&
           permutation->steps[0] == base->count / base->shape[0];
}

const Array *entry_view(Arena *arena, const Array *base, int64_t index) {
    Entry *entry = arena_new(arena, Entry);
    *entry = (Entry){
        {&entry->ops}, {.window = read_window, .needs = add_needs}, *base, base, .index = index};
    entry->array.shape = base->shape + 1;
    entry->array.rank = base->rank - 1;
    entry->array.count = base->count / base->shape[0];
    entry->array.reader = &entry->reader;
    int block = base->dtype->block_elements;
    if (base->reader->ops->stored && block && entry->array.count % block == 0)
        entry->ops.stored = read_stored;
    const Permutation *permutation = permuted_find(base);
    if (permutation && keeps_first_axis(permutation, base)) {
        entry->permutation =
            (Permutation){*entry_view(arena, &permutation->stored, index), permutation->steps + 1};
        entry->ops.permutation = find_permutation;
    }
    return &entry->array;
}

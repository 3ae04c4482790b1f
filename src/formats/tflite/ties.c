/* The converter stores equal bytes once, and each signature lists again the weights that it uses.
 * Tensors of one buffer are tied if all that turns its bytes into values is the same too. */
#include "formats/tflite/reading.h"

/* Of longer lists only the start is compared: they are megabytes in all, and no header. */
enum { COMPARED_BYTES = 256 };

/* Equal codes under so many different scales are no longer looked through. */
enum { MOST_OWNERS = 16 };

static bool start_alike(Flat *flat, FlatList first, FlatList second, int size) {
    if (first.count != second.count)
        return false;
    char starts[2][COMPARED_BYTES];
    int64_t compared = MIN(first.count * size, COMPARED_BYTES);
    flat_read(flat, first.at, starts[0], compared);
    flat_read(flat, second.at, starts[1], compared);
    return memcmp(starts[0], starts[1], compared) == 0;
}

static bool same_list(Flat *flat, FlatTable a, FlatTable b, int slot, int size) {
    return start_alike(flat, flat_list(flat, a, slot, 0), flat_list(flat, b, slot, 0), size);
}

static bool same_int(Flat *flat, FlatTable a, FlatTable b, int slot, int size) {
    return flat_int(flat, a, slot, size, 0) == flat_int(flat, b, slot, size, 0);
}

/* The constant that blocks name in `slot`. It has no size if they name none. */
static Extent find_factors(Reading *reading, int subgraph, FlatTable details, int slot) {
    int64_t index = flat_int(reading->flat, details, slot, 4, 0);
    Extent extent = {0};
    if (index >= 0)
        tflite_find_values(reading, tflite_tensor(reading, subgraph, index), &extent);
    return extent;
}

/* A quantizer may write them once for each signature. */
static bool same_factors(Flat *flat, Extent a, Extent b) {
    if (a.bytes != b.bytes || a.size != b.size)
        return false;
    if (a.at == b.at)
        return true;
    return a.bytes == flat->bytes && bytes_holds(a.bytes, MAX(a.at, b.at), a.size) &&
           start_alike(flat, (FlatList){a.at, a.size}, (FlatList){b.at, b.size}, 1);
}

static bool same_quantization(Reading *reading, const Owner *owner, const Constant *constant) {
    enum { BLOCKS_SIZE = 2, BLOCKS_SHAPE };
    Flat *flat = reading->flat;
    FlatTable a = flat_table(flat, owner->table, TENSOR_QUANTIZATION);
    FlatTable b = flat_table(flat, constant->table, TENSOR_QUANTIZATION);
    if (!same_int(flat, a, b, QUANTIZATION_DETAILS_TYPE, 1))
        return false;
    if (!flat_int(flat, a, QUANTIZATION_DETAILS_TYPE, 1, 0))
        return same_int(flat, a, b, QUANTIZATION_AXIS, 4) &&
               same_list(flat, a, b, QUANTIZATION_SCALES, 4) &&
               same_list(flat, a, b, QUANTIZATION_ZEROS, 8);
    int scales, zeros;
    tflite_block_factors(reading, constant, &scales, &zeros);
    a = flat_table(flat, a, QUANTIZATION_DETAILS);
    b = flat_table(flat, b, QUANTIZATION_DETAILS);
    bool same = scales != NONE && same_int(flat, a, b, BLOCKS_SIZE, 4) &&
                same_list(flat, a, b, BLOCKS_SHAPE, 4);
    for (int slot = 0; same && slot < BLOCKS_SIZE; slot++)
        same = same_factors(flat, find_factors(reading, owner->subgraph, a, slot),
                            find_factors(reading, constant->subgraph, b, slot));
    return same;
}

static bool has_same_values(Reading *reading, const Owner *owner, const Constant *constant) {
    const Tensor *first = model_tensor(reading->model, owner->tensor);
    const Tensor *second = model_tensor(reading->model, constant->tensor);
    bool is_sparse = flat_has(reading->flat, owner->table, TENSOR_SPARSITY) ||
                     flat_has(reading->flat, constant->table, TENSOR_SPARSITY);
    return !is_sparse && first->file == second->file && first->kind == second->kind &&
           first->undecoded == second->undecoded &&
           tensor_form(first)->dtype == tensor_form(second)->dtype &&
           array_same_shape(tensor_form(first), tensor_form(second)) &&
           same_quantization(reading, owner, constant);
}

void tflite_tie(Reading *reading, const Constant *constant) {
    Tensor *tensor = model_edit_tensor(reading->model, constant->tensor);
    if (tensor->piece_of != NONE || !constant->extent.bytes || !tensor_form(tensor)->count)
        return;
    int *latest =
        tflite_entry(reading, &reading->owners_by_place, tensor->file, constant->extent.at);
    int at = *latest;
    for (int tried = 0; at != NONE && tried < MOST_OWNERS; tried++) {
        const Owner *owner = &reading->owners.items[at];
        if (has_same_values(reading, owner, constant)) {
            tensor->tied_to = owner->tensor;
            return;
        }
        at = owner->earlier;
    }
    vec_push(&reading->owners, {constant->table, constant->subgraph, constant->tensor, *latest});
    *latest = reading->owners.count - 1;
}

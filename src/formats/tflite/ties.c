/* The converter stores equal bytes once, and each signature lists again the weights that it uses.
 * Tensors of one buffer are tied if all that turns its bytes into values is the same too. */
#include "formats/tflite/reading.h"

/* Of longer lists only the start is compared: they are megabytes in all, and no header. */
enum { COMPARED_BYTES = 256 };

static bool same_list(Flat *flat, FlatTable a, FlatTable b, int slot, int size) {
    FlatList first = flat_list(flat, a, slot, 0);
    FlatList second = flat_list(flat, b, slot, 0);
    if (first.count != second.count)
        return false;
    char starts[2][COMPARED_BYTES];
    int64_t compared = MIN(first.count * size, COMPARED_BYTES);
    flat_read(flat, first.at, starts[0], compared);
    flat_read(flat, second.at, starts[1], compared);
    return memcmp(starts[0], starts[1], compared) == 0;
}

static bool same_int(Flat *flat, FlatTable a, FlatTable b, int slot, int size) {
    return flat_int(flat, a, slot, size, 0) == flat_int(flat, b, slot, size, 0);
}

/* Where the tensor lies that blocks name in `slot`; NONE if they name none. */
static int64_t factors_at(Reading *reading, int subgraph, FlatTable details, int slot) {
    int64_t index = flat_int(reading->flat, details, slot, 4, 0);
    Extent extent;
    if (index < 0 || !tflite_find_values(reading, tflite_tensor(reading, subgraph, index), &extent))
        return NONE;
    return extent.at;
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
        same = factors_at(reading, owner->subgraph, a, slot) ==
               factors_at(reading, constant->subgraph, b, slot);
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
    if (tensor->piece_of != NONE || tensor_form(tensor)->absence || !tensor_form(tensor)->count)
        return;
    int *entry =
        tflite_entry(reading, &reading->owners_by_place, tensor->file, constant->extent.at);
    if (*entry == NONE) {
        *entry = reading->owners.count;
        vec_push(&reading->owners, {constant->table, constant->subgraph, constant->tensor});
        return;
    }
    const Owner *owner = &reading->owners.items[*entry];
    if (has_same_values(reading, owner, constant))
        tensor->tied_to = owner->tensor;
}

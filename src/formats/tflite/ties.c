/* The converter stores equal bytes once, and each signature lists again the weights that it uses.
 * Tensors of one buffer are tied if all that turns its bytes into values is the same too. */
#include "formats/packed/pairing.h"
#include "formats/tflite/reading.h"

#define PARTIAL \
    "weights that share their codes are counted once, though only the start of their scales was compared"

/* What is compared of a long list, where there is no room for all of it. */
enum { START_BYTES = 256, BLOCK_BYTES = 1 << 15 };

/* Equal codes under so many different scales are no longer looked through. */
enum { MOST_OWNERS = 16 };

typedef struct {
    Reading *reading;
    Flat *flat;
    bool is_partial; /* only the start of some list was compared */
} Comparing;

static bool start_alike(Flat *flat, Extent a, Extent b) {
    char starts[2][START_BYTES];
    int64_t size = MIN(a.size, START_BYTES);
    flat_read(flat, a.at, starts[0], size);
    flat_read(flat, b.at, starts[1], size);
    return memcmp(starts[0], starts[1], size) == 0;
}

/* These are values and no tables, so they go past the pages and their limit. */
static bool rest_alike(Flat *flat, Extent a, Extent b) {
    char blocks[2][BLOCK_BYTES];
    for (int64_t done = START_BYTES; done < a.size && !flat->failed; done += BLOCK_BYTES) {
        int64_t size = MIN(a.size - done, BLOCK_BYTES);
        flat->failed = !bytes_read(a.bytes, a.at + done, blocks[0], size, &flat->error) ||
                       !bytes_read(b.bytes, b.at + done, blocks[1], size, &flat->error);
        if (flat->failed || memcmp(blocks[0], blocks[1], size) != 0)
            return false;
    }
    return true;
}

/* A quantizer may write scales once for each signature. They are megabytes in all, and each list
 * would be a round trip to a server. */
static bool same_bytes(Comparing *comparing, Extent a, Extent b) {
    Flat *flat = comparing->flat;
    int64_t *compared = &comparing->reading->compared;
    if (a.bytes != b.bytes || a.size != b.size)
        return false;
    if (a.at == b.at || !a.size)
        return true;
    if (a.bytes != flat->bytes || !bytes_holds(a.bytes, MAX(a.at, b.at), a.size) ||
        !start_alike(flat, a, b))
        return false;
    if (a.size <= START_BYTES)
        return true;
    if (a.bytes->is_remote || a.size > LIMIT_TFLITE_COMPARED_BYTES - *compared) {
        comparing->is_partial = true;
        return true;
    }
    *compared += a.size;
    return rest_alike(flat, a, b);
}

static Extent list_extent(Flat *flat, FlatTable table, int slot, int size) {
    FlatList list = flat_list(flat, table, slot, 0);
    return (Extent){flat->bytes, .at = list.at, .size = list.count * size};
}

static bool same_list(Comparing *comparing, FlatTable a, FlatTable b, int slot, int size) {
    return same_bytes(comparing, list_extent(comparing->flat, a, slot, size),
                      list_extent(comparing->flat, b, slot, size));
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

static bool same_quantization(Comparing *comparing, const Owner *owner, const Constant *constant) {
    Reading *reading = comparing->reading;
    Flat *flat = reading->flat;
    FlatTable a = flat_table(flat, owner->table, TENSOR_QUANTIZATION);
    FlatTable b = flat_table(flat, constant->table, TENSOR_QUANTIZATION);
    if (!same_int(flat, a, b, QUANTIZATION_DETAILS_TYPE, 1))
        return false;
    if (!flat_int(flat, a, QUANTIZATION_DETAILS_TYPE, 1, 0))
        return same_int(flat, a, b, QUANTIZATION_AXIS, 4) &&
               same_list(comparing, a, b, QUANTIZATION_SCALES, 4) &&
               same_list(comparing, a, b, QUANTIZATION_ZEROS, 8);
    int scales, zeros;
    tflite_block_factors(reading, constant, &scales, &zeros);
    a = flat_table(flat, a, QUANTIZATION_DETAILS);
    b = flat_table(flat, b, QUANTIZATION_DETAILS);
    bool same = scales != NONE && same_int(flat, a, b, BLOCKS_SIZE, 4) &&
                same_list(comparing, a, b, BLOCKS_SHAPE, 4);
    for (int slot = BLOCKS_SCALES; same && slot <= BLOCKS_ZEROS; slot++)
        same = same_bytes(comparing, find_factors(reading, owner->subgraph, a, slot),
                          find_factors(reading, constant->subgraph, b, slot));
    return same;
}

static bool has_same_values(Comparing *comparing, const Owner *owner, const Constant *constant) {
    Reading *reading = comparing->reading;
    const Tensor *first = model_tensor(reading->model, owner->tensor);
    const Tensor *second = model_tensor(reading->model, constant->tensor);
    bool is_sparse = flat_has(reading->flat, owner->table, TENSOR_SPARSITY) ||
                     flat_has(reading->flat, constant->table, TENSOR_SPARSITY);
    return !is_sparse && owner->bytes == constant->extent.bytes && first->kind == second->kind &&
           first->undecoded == second->undecoded &&
           tensor_form(first)->dtype == tensor_form(second)->dtype &&
           array_same_shape(tensor_form(first), tensor_form(second)) &&
           same_quantization(comparing, owner, constant);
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
        Comparing comparing = {reading, reading->flat, false};
        if (has_same_values(&comparing, owner, constant)) {
            tensor->tied_to = owner->tensor;
            if (comparing.is_partial)
                pairing_doubt(reading->model, PARTIAL);
            return;
        }
        at = owner->earlier;
    }
    vec_push(&reading->owners, {constant->table, constant->extent.bytes, constant->subgraph,
                                constant->tensor, *latest});
    *latest = reading->owners.count - 1;
}

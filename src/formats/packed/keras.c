/* Keras's int8: value = code / scale, with a scale for each output or, in an embedding, each row.
 * The loader has marked the codes of its other modes as not decoded. */
#include "formats/packed/grid.h"

/* Gives the scales' axes, in order, to those of the codes that have their sizes. */
static bool match_axes(const Array *codes, const Array *scales, bool from_end, int64_t *blocks) {
    int left = scales->rank;
    for (int i = 0; i <= codes->rank; i++) {
        while (left && scales->shape[from_end ? left - 1 : scales->rank - left] == 1)
            left--;
        if (i == codes->rank)
            break;
        int axis = from_end ? codes->rank - 1 - i : i;
        blocks[axis] = codes->shape[axis];
        if (left && scales->shape[from_end ? left - 1 : scales->rank - left] == blocks[axis]) {
            blocks[axis] = 1;
            left--;
        }
    }
    return !left;
}

/* An EinsumDense has its scales in the shape of its output, which must fit in one way only. */
static bool find_blocks(const Pairing *pairing, const Array *scales, int64_t *blocks) {
    const Array *codes = pairing_array(pairing, pairing->codes);
    bool is_embedding =
        text_ends(model_tensor(pairing->model, pairing->codes)->label, "embeddings");
    int64_t other[LIMIT_RANK];
    if (!match_axes(codes, scales, !is_embedding, blocks))
        return false;
    return scales->rank == 1 || (match_axes(codes, scales, false, other) &&
                                 memcmp(blocks, other, codes->rank * sizeof *other) == 0);
}

bool pair_keras(Pairing *pairing) {
    const Tensor *codes = model_tensor(pairing->model, pairing->codes);
    bool is_weight = text_ends(codes->label, "kernel") || text_ends(codes->label, "embeddings");
    if (!is_weight || !text_equal(pairing->model->format, "Keras") ||
        tensor_form(codes)->dtype != DTYPE(I8) || tensor_form(codes)->rank < 2)
        return false;
    Grid grid = grid_new(CODES_SIGNED, pairing_take(pairing, "", "_scale"));
    grid.finish = FINISH_OVER_SCALE;
    const Array *scales = pairing_array(pairing, grid.scales);
    int64_t blocks[LIMIT_RANK];
    if (holds_floats(scales) && find_blocks(pairing, scales, blocks) &&
        grid_join(pairing, &grid, (Weight){0}, blocks))
        return true;
    return pairing_refuse(pairing, "quantized by Keras, with scales that cannot be placed");
}

#include "formats/onnx/quantized.h"

#include "formats/packed/pairing.h"

typedef struct {
    Packed packed;
    Layout layout;
} Decoding;

/* Elements whose scales lie side by side: the first has scale `scale`, and each `share` of them
 * have the next. `used` of the first scale's elements come before the stretch. */
typedef struct {
    int64_t first;
    int count;
    int64_t scale, share, used;
} Stretch;

static bool read_fields(const Packed *packed, int piece, int64_t bit, int bits, int count,
                        float *out, Error *error) {
    uint8_t buffer[LONGEST_RUN + BYTES_SLACK];
    int skipped = (int)(bit % 8);
    const uint8_t *in =
        packed_bytes(packed, piece, bit / 8, (skipped + count * bits + 7) / 8, buffer, error);
    const float *table = ((const Decoding *)packed)->layout.table;
    for (int i = 0; in && table && i < count; i++)
        out[i] = table[packed_field(in, (skipped + i * bits) ^ bits, bits)];
    for (int i = 0; in && !table && i < count; i++)
        out[i] = (float)packed_field(in, skipped + i * bits, bits);
    return in;
}

static bool read_codes(const Decoding *decoding, int64_t first, int count, float *out,
                       Error *error) {
    const Packed *packed = &decoding->packed;
    const Layout *layout = &decoding->layout;
    if (!layout->bits)
        return packed_floats(packed, packed->codes, first, count, out, error);
    int64_t row_bits = layout->row_bytes * 8;
    for (int done = 0, taken; done < count; done += taken) {
        int64_t row = (first + done) / layout->along;
        int64_t column = (first + done) % layout->along;
        taken = count - done;
        if (row_bits != layout->along * layout->bits) /* rows end with padding */
            taken = (int)MIN(taken, layout->along - column);
        if (!read_fields(packed, packed->codes, row * row_bits + column * layout->bits,
                         layout->bits, taken, out + done, error))
            return false;
    }
    return true;
}

/* Of `count` scales from `first`. Packed zeros are asked for one row at a time. */
static bool read_zeros(const Decoding *decoding, int64_t first, int count, float *out,
                       Error *error) {
    const Layout *layout = &decoding->layout;
    const Array *zeros = layout->zeros.array;
    if (layout->packed_zeros) {
        int64_t blocks = layout_blocks(layout);
        int64_t row_bits = ceil_div(blocks * layout->bits, 8) * 8;
        return read_fields(&decoding->packed, layout->zeros.tensor,
                           first / blocks * row_bits + first % blocks * layout->bits, layout->bits,
                           count, out, error);
    }
    if (zeros && zeros->count > 1)
        return packed_read_floats(zeros, first, count, out, error);
    float zero = layout->zero;
    if (zeros && !packed_read_floats(zeros, 0, 1, &zero, error))
        return false;
    for (int i = 0; i < count; i++)
        out[i] = zero;
    return true;
}

static bool read_scales(const Layout *layout, int64_t first, int count, float *out, Error *error) {
    float factor = 1;
    if (!packed_read_floats(layout->scales.array, first, count, out, error) ||
        (layout->factor.array && !packed_read_floats(layout->factor.array, 0, 1, &factor, error)))
        return false;
    for (int i = 0; i < count; i++)
        out[i] *= factor;
    return true;
}

static Stretch stretch_at(const Layout *layout, int64_t first, int most) {
    int64_t slab = layout->along * layout->inner;
    int64_t outer = first / slab;
    int64_t inside = first % slab;
    int64_t blocks_before = layout->blocked ? outer * layout_blocks(layout) : 0;
    int64_t block = blocks_before + inside / layout->inner / layout->block;
    if (layout->blocked && layout->inner > 1) {
        int64_t at = inside % layout->inner;
        return (Stretch){first, (int)MIN(most, layout->inner - at), block * layout->inner + at, 1,
                         0};
    }
    int64_t share = MIN(layout->block, layout->along) * layout->inner;
    return (Stretch){first, (int)MIN(most, slab - inside), block, share, inside % share};
}

/* The scales that the last stretch read, which the next has too if they are those of columns. */
typedef struct {
    int64_t first;
    int count;
    float zeros[LONGEST_RUN], scales[LONGEST_RUN];
} Factors;

static bool read_factors(const Decoding *decoding, int64_t first, int count, Factors *factors,
                         Error *error) {
    if (factors->count && factors->first == first && factors->count >= count)
        return true;
    factors->first = first;
    factors->count = count;
    return read_scales(&decoding->layout, first, count, factors->scales, error) &&
           read_zeros(decoding, first, count, factors->zeros, error);
}

static bool scale_in_order(const Decoding *decoding, Stretch stretch, Factors *factors, float *out,
                           Error *error) {
    int count = (int)ceil_div(stretch.used + stretch.count, stretch.share);
    if (!read_factors(decoding, stretch.scale, count, factors, error))
        return false;
    int64_t end = stretch.share - stretch.used;
    for (int i = 0, block = 0; i < stretch.count; block++, end += stretch.share) {
        float zero = factors->zeros[block];
        float scale = factors->scales[block];
        for (int last = (int)MIN(end, stretch.count); i < last; i++)
            out[i] = (out[i] - zero) * scale;
    }
    return true;
}

static bool scale_by_groups(const Decoding *decoding, Stretch stretch, Factors *factors, float *out,
                            Error *error) {
    const Layout *layout = &decoding->layout;
    int blocks = (int)layout_blocks(layout);
    int group[LONGEST_RUN];
    if (!read_factors(decoding, stretch.first / layout->along * blocks, blocks, factors, error) ||
        !packed_groups(&decoding->packed, layout->groups.tensor, 0, blocks,
                       stretch.first % layout->along, stretch.count, group, error))
        return false;
    for (int i = 0; i < stretch.count; i++)
        out[i] = (out[i] - factors->zeros[group[i]]) * factors->scales[group[i]];
    return true;
}

static bool decode_run(const Packed *packed, int64_t first, int count, float *out, Error *error) {
    const Decoding *decoding = (const Decoding *)packed;
    Factors factors;
    factors.first = 0;
    factors.count = 0;
    bool ok = read_codes(decoding, first, count, out, error);
    for (int done = 0; ok && done < count;) {
        Stretch stretch = stretch_at(&decoding->layout, first + done, count - done);
        if (decoding->layout.groups.array)
            ok = scale_by_groups(decoding, stretch, &factors, out + done, error);
        else
            ok = scale_in_order(decoding, stretch, &factors, out + done, error);
        done += stretch.count;
    }
    return ok;
}

/* Optimisers store equal scales and zeros once. The first weight that reads them gets them. */
static void take_piece(Pairing *pairing, int index) {
    Model *model = pairing->model;
    if (index == NONE || model_tensor(model, index)->piece_of != NONE)
        return;
    for (int i = 0; i < pairing->piece_count; i++)
        if (pairing->pieces[i] == index)
            return;
    const Tensor *codes = model_tensor(model, pairing->codes);
    const char *codes_path = tensor_path(codes);
    const char *path = tensor_path(model_tensor(model, index));
    size_t start = strlen(codes_path) - strlen(codes->label);
    bool starts_alike = strncmp(path, codes_path, start) == 0 && path[start];
    model_move_tensor(model, index, codes->module, starts_alike ? start : 0);
    pairing->pieces[pairing->piece_count++] = index;
}

static bool join(Model *model, Value *value, const Quantized *quantized) {
    static const PackedOps ops = {{.window = packed_read_window}, decode_run};
    const Layout *layout = &quantized->layout;
    Decoding decoding = {{.reader.ops = &ops.ops}, *layout};
    Pairing pairing = {.model = model};
    pairing_turn_to(&pairing, value->tensor);
    take_piece(&pairing, layout->scales.tensor);
    take_piece(&pairing, layout->zeros.tensor);
    take_piece(&pairing, layout->groups.tensor);
    bool is_buffer = model_tensor(model, value->tensor)->kind == KIND_BUFFER;
    bool joined = pairing_join(&pairing, (Weight){.dtype = quantized->dtype,
                                                  .shape = quantized->form.shape,
                                                  .rank = quantized->form.rank,
                                                  .reader = &decoding.packed,
                                                  .reader_size = sizeof decoding});
    if (is_buffer)
        model_edit_tensor(model, value->tensor)->kind = KIND_BUFFER;
    if (joined)
        value->tensor = model_tensor_count(model) - 1; /* the copy that keeps the codes */
    text_free(&pairing.codes_path);
    text_free(&pairing.path);
    return joined;
}

void quantization_apply(Model *model, Graph *graph, const Quantization *quantization,
                        const char *file) {
    for (int i = 0; i < quantization->weights.count; i++) {
        const Quantized *quantized = &quantization->weights.items[i];
        Value *value = &graph->values.items[quantized->value];
        if (quantized->verdict == VERDICT_CERTAIN && join(model, value, quantized))
            continue;
        bool misfits = quantized->verdict == VERDICT_MISFIT;
        tensor_mark_undecoded(model_edit_tensor(model, value->tensor),
                              misfits ? "quantized, but its pieces do not fit its op"
                                      : "quantized in a way that the graph leaves open");
        if (misfits)
            model_add_mismatch(model,
                               "%s: '%s' and its scales do not fit what %s '%s' says of them", file,
                               value->name, quantized->op->type, op_title(graph, quantized->op));
    }
}

void quantization_free(Quantization *quantization) {
    vec_free(&quantization->weights);
    free(quantization->is_factor);
}

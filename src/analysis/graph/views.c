#include "analysis/graph/views.h"

#include "architecture/words.h"

static const char in_any_runtime[] = "Reshape Flatten Squeeze Unsqueeze Identity";

/* An ONNX runtime copies for these. PyTorch, which runs a checkpoint, only changes strides. */
static const char with_strides[] = "Transpose Split Slice Expand";

static const char of_tflite[] = "RESHAPE SQUEEZE EXPAND_DIMS";

static const char of_pytorch[] =
    "view _unsafe_view reshape _reshape_alias view_as flatten unflatten t transpose permute "
    "movedim expand expand_as squeeze unsqueeze slice select narrow split split_with_sizes "
    "unsafe_split chunk unbind as_strided diagonal detach alias lift_fresh";

/* SET_ROWS writes into the KV cache, and gives that. */
static const char of_ggml[] = "RESHAPE VIEW PERMUTE TRANSPOSE SET_ROWS";

bool op_makes_views(const Graph *graph, const Op *op) {
    size_t length;
    const char *type = op_plain_type(op, &length);
    if (op->function != NONE)
        return false;
    if (text_equal(op->domain, "ggml"))
        return words_list_has(of_ggml, type, length);
    if (text_equal(op->domain, "aten") || text_starts(op->type, "aten.")) {
        bool works_in_place = type[length] == '_';
        return works_in_place || words_list_has(of_pytorch, type, length);
    }
    if (text_equal(op->domain, "tflite"))
        return words_list_has(of_tflite, type, length);
    bool has_strides = graph->origin == ORIGIN_ARCHITECTURE;
    return !op->domain && (words_list_has(in_any_runtime, type, length) ||
                           (has_strides && words_list_has(with_strides, type, length)));
}

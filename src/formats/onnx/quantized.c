#include "formats/onnx/quantized.h"

static bool join(Model *model, Value *value, const Quantized *quantized, FetchPool **pool) {
    Array form = quantized->form;
    form.dtype = quantized->dtype;
    int codes = affine_join(model, value->tensor, &quantized->layout, &form, pool);
    if (codes != NONE)
        value->tensor = codes;
    return codes != NONE;
}

void quantization_apply(Model *model, Graph *graph, const Quantization *quantization,
                        const char *file) {
    FetchPool *pool = NULL;
    for (int i = 0; i < quantization->weights.count; i++) {
        const Quantized *quantized = &quantization->weights.items[i];
        Value *value = &graph->values.items[quantized->value];
        if (quantized->verdict == VERDICT_CERTAIN && join(model, value, quantized, &pool))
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

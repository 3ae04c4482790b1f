/* Offers each tensor to the schemes, and marks what none of them knows. */
#include "formats/packed/packed.h"

#include "base/number.h"
#include "formats/packed/pairing.h"

static bool (*const schemes[])(Pairing *) = {
    pair_scaled, pair_gptq_or_awq,       pair_compressed,
    pair_mxfp4,  pair_bitsandbytes_8bit, pair_bitsandbytes_4bit,
};

/* Names that only codes have, and names beside which a `weight` is codes. */
static const char *const code_names[] = {
    "qweight",       "weight_packed", "W_q",   "trellis", "q_weight",
    "_weight_qdata", "_data",         "codes", "B",       NULL};
static const char *const scale_names[] = {"scales",        "weight_scale",  "weight_scale_inv",
                                          "weight_scales", "weight.absmax", "SCB"};

static bool has_scales(Pairing *pairing) {
    pairing->piece_count = 0;
    for (int i = 0; i < COUNT_OF(scale_names); i++)
        if (pairing_take(pairing, "weight", scale_names[i]) != NONE)
            return true;
    return false;
}

static bool looks_packed(Pairing *pairing) {
    const Tensor *tensor = model_tensor(pairing->model, pairing->codes);
    const DType *dtype = tensor_form(tensor)->dtype;
    const char *name = text_after_last(tensor->label, '.');
    bool integer = dtype->repr == REPR_I64 || dtype->repr == REPR_U64;
    if (integer && text_index(name, code_names) != NONE)
        return pairing->settings->present || strcasestr(name, "weight");
    /* Narrow floats, and the column of floats that bitsandbytes can disguise its codes as. */
    bool odd = dtype->block_bytes == 1 ||
               (tensor_form(tensor)->rank == 2 && tensor_form(tensor)->shape[1] == 1);
    if (text_equal(name, "weight"))
        return (integer && pairing->settings->present) || ((integer || odd) && has_scales(pairing));
    return dtype == DTYPE(U8) && text_ends(name, "_blocks") && pairing->settings->present;
}

static bool may_hold_codes(const Tensor *tensor) {
    const DType *dtype = tensor_form(tensor)->dtype;
    return tensor->piece_of == NONE && !tensor->aliased && dtype && dtype->decode &&
           tensor_form(tensor)->rank > 0;
}

static void try_schemes(Pairing *pairing) {
    for (int i = 0; i < COUNT_OF(schemes); i++) {
        pairing->piece_count = 0;
        if (schemes[i](pairing))
            return;
    }
}

static void mark_unknown(Pairing *pairing, const Settings **settings) {
    Model *model = pairing->model;
    const char *method = NULL;
    int count = 0;
    for (int i = 0; i < model_tensor_count(model); i++) {
        Tensor *tensor = model_edit_tensor(model, i);
        pairing_turn_to(pairing, i);
        pairing->settings = settings[tensor->module];
        if (!may_hold_codes(tensor) || !looks_packed(pairing))
            continue;
        tensor_mark_undecoded(tensor, "quantized in a way that is not known");
        method = pairing->settings->method;
        count++;
    }
    if (count)
        model_add_note(model,
                       "the quantization%s%.40s%s of %s is not known, or lacks a piece: the count "
                       "is of stored elements, not of parameters",
                       method ? " (" : "", method ? method : "", method ? ")" : "",
                       number_counted(count, "tensor").text);
}

/* Removes the modules that held nothing but pieces, which have moved to their weights. `held`
 * counts the tensors that each module had. */
static void remove_emptied(Model *model, const int *held, Arena *scratch) {
    enum { NEVER_USED, EMPTIED, USED };
    int count = model_module_count(model);
    char *state = arena_array(scratch, char, count);
    bool *emptied = arena_array(scratch, bool, count);
    bool any = false;
    for (int i = 0; i < model_tensor_count(model); i++)
        state[model_tensor(model, i)->module] = USED;
    for (int i = count - 1; i > ROOT_MODULE; i--) {
        emptied[i] = state[i] == EMPTIED || (state[i] == NEVER_USED && held[i]);
        any |= emptied[i];
        /* A module that a source recorded without tensors stays, and keeps its parent. */
        char *parent = &state[model_module(model, i)->parent];
        *parent = (char)MAX(*parent, emptied[i] ? EMPTIED : USED);
    }
    if (any)
        model_remove_modules(model, emptied);
}

void packed_pair(Model *model) {
    /* A graph has ops that decode its weights, and GGUF has types for them. */
    if (model->graph || text_equal(model->format, "GGUF"))
        return;
    Arena scratch = {0};
    const Settings **settings = packed_settings(model, &scratch);
    int stored = model_tensor_count(model),
        *held = arena_array(&scratch, int, model_module_count(model));
    for (int i = 0; i < stored; i++)
        held[model_tensor(model, i)->module]++;
    Pairing pairing = {.model = model};
    for (int i = 0; i < stored; i++) {
        const Tensor *tensor = model_tensor(model, i);
        pairing_turn_to(&pairing, i);
        pairing.settings = settings[tensor->module];
        pairing.has_others = held[tensor->module] > 2;
        if (may_hold_codes(tensor))
            try_schemes(&pairing);
    }
    mark_unknown(&pairing, settings);
    remove_emptied(model, held, &scratch);
    text_free(&pairing.codes_path);
    text_free(&pairing.path);
    arena_free(&scratch);
}

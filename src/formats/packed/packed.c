/* Offers each tensor to the schemes, and then looks for what none of them knows. */
#include "formats/packed/packed.h"

#include "base/number.h"
#include "formats/packed/evidence.h"
#include "formats/packed/pairing.h"

/* ComfyUI's comes first: it has the names of others, in other orders. */
static bool (*const schemes[])(Pairing *) = {
    pair_comfy,
    pair_keras,
    pair_scaled,
    pair_gptq_or_awq,
    pair_compressed,
    pair_modelopt,
    pair_mlx,
    pair_mxfp4,
    pair_torchao,
    pair_quanto,
    pair_bitsandbytes_8bit,
    pair_bitsandbytes_4bit,
};

static void try_schemes(Pairing *pairing) {
    const Array *form = pairing_array(pairing, pairing->codes);
    if (!form->dtype || !form->dtype->decode || form->rank < 1)
        return;
    if (pairing->wrapper != NONE) {
        pair_torchao(pairing);
        return;
    }
    /* Only bitsandbytes disguises its codes as wide floats. */
    if (repr_is_floating(form->dtype->repr) && form->dtype->block_bytes > 1) {
        pair_bitsandbytes_4bit(pairing);
        return;
    }
    for (int i = 0; i < COUNT_OF(schemes) && !pairing->refusal; i++) {
        pairing->piece_count = 0;
        if (schemes[i](pairing))
            return;
    }
    if (pairing->refusal)
        tensor_mark_undecoded(model_edit_tensor(pairing->model, pairing->codes), pairing->refusal);
}

static void report_contradictions(Pairing *pairing) {
    for (int i = 0; i < pairing->contradictions.count; i++) {
        const Contradiction *found = &pairing->contradictions.items[i];
        model_add_mismatch(pairing->model, "the quantization settings do not fit the %s of %s: %s",
                           found->topic, number_counted(found->count, "packed weight").text,
                           found->first);
    }
    vec_free(&pairing->contradictions);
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
    Arena scratch = {0};
    const Settings **settings = packed_settings(model, &scratch);
    int stored = model_tensor_count(model);
    int *held = arena_array(&scratch, int, model_module_count(model));
    for (int i = 0; i < stored; i++)
        held[model_tensor(model, i)->module]++;
    Pairing pairing = {.model = model, .scratch = &scratch};
    for (int i = 0; i < stored; i++) {
        const Tensor *tensor = model_tensor(model, i);
        pairing_turn_to(&pairing, i);
        pairing.wrapper = tensor->piece_of;
        pairing.settings = settings[tensor->module];
        pairing.has_others = held[tensor->module] > 2;
        if (!pairing.settings->left_alone && !tensor->aliased && !tensor->undecoded)
            try_schemes(&pairing);
    }
    report_contradictions(&pairing);
    evidence_mark(model, settings, &scratch);
    remove_emptied(model, held, &scratch);
    text_free(&pairing.codes_path);
    text_free(&pairing.path);
    arena_free(&scratch);
}

#include "architecture/guess.h"

#include <strings.h>

static const char *const buffer_names[] = {"running_mean",
                                           "running_var",
                                           "num_batches_tracked",
                                           "moving_mean",
                                           "moving_variance",
                                           "position_ids",
                                           "token_type_ids",
                                           "relative_position_index",
                                           "inv_freq",
                                           "freqs_cis",
                                           "cos_cached",
                                           "sin_cached",
                                           "masked_bias",
                                           "mask",
                                           "attn_mask",
                                           "attention_mask",
                                           "causal_mask",
                                           "weight_u",
                                           NULL};

static const char *const optimizer_names[] = {
    "exp_avg", "exp_avg_sq", "max_exp_avg_sq", "momentum_buffer", "square_avg", "step", NULL};

static Kind kind_by_name(const Tensor *tensor) {
    const char *name = text_after_last(tensor->label, '.');
    Repr repr = tensor_form(tensor)->dtype ? tensor_form(tensor)->dtype->repr : REPR_NONE;
    if (text_starts(tensor_path_start(tensor), "optim"))
        return KIND_ARRAY;
    if (text_equal(name, "bias")) /* GPT-2 calls its causal mask so */
        return tensor_form(tensor)->rank == 4 && text_ends(tensor_path(tensor), "attn.bias")
                   ? KIND_BUFFER
                   : KIND_PARAMETER;
    if (text_ends(name, "weight") || text_starts(name, "weight_s"))
        return KIND_PARAMETER;
    bool whole = repr != REPR_NONE && !repr_is_floating(repr);
    if (text_index(name, optimizer_names) != NONE || (whole && strstr(tensor_path(tensor), "rng")))
        return KIND_ARRAY;
    if (text_index(name, buffer_names) != NONE || whole)
        return KIND_BUFFER;
    return KIND_PARAMETER;
}

void guess_kind(Tensor *tensor) {
    if (tensor->kind != KIND_UNRECORDED)
        return;
    tensor->kind = kind_by_name(tensor);
    tensor->kind_guessed = true;
}

/* The first row that fits a module with a `weight` wins. */
static const struct {
    int weight_rank;
    const char *in_label, *has_tensor, *type;
} layer_types[] = {
    {1, NULL, "running_mean", "BatchNorm"},
    {1, "norm", "bias", "LayerNorm"},
    {1, "ln", "bias", "LayerNorm"},
    {1, "norm", NULL, "Norm"},
    {1, "ln", NULL, "Norm"},
    {2, "embed_out", NULL, "Linear"},
    {2, "proj", NULL, "Linear"},
    {2, NULL, "bias", "Linear"},
    {2, "emb", NULL, "Embedding"},
    {2, "wte", NULL, "Embedding"},
    {2, "wpe", NULL, "Embedding"},
    {2, "shared", NULL, "Embedding"},
    {2, "attention_bias", NULL, "Embedding"},
    {2, NULL, NULL, "Linear"},
    {3, "conv", NULL, "Conv1d"},
    {4, NULL, NULL, "Conv2d"},
    {5, NULL, NULL, "Conv3d"},
};

static const Tensor *own_tensor(const Model *model, const Module *module, const char *label) {
    for (int at = module->first; at < module->own; at++)
        if (text_equal(model_tensor(model, model->order[at])->label, label))
            return model_tensor(model, model->order[at]);
    return NULL;
}

static void guess_module_type(const Model *model, Module *module) {
    const Tensor *weight =
        module->type || module->child_count ? NULL : own_tensor(model, module, "weight");
    for (int i = 0; weight && i < COUNT_OF(layer_types); i++)
        if (tensor_form(weight)->rank == layer_types[i].weight_rank &&
            (!layer_types[i].in_label || strcasestr(module->label, layer_types[i].in_label)) &&
            (!layer_types[i].has_tensor || own_tensor(model, module, layer_types[i].has_tensor))) {
            module->type = layer_types[i].type;
            module->type_guessed = true;
            return;
        }
}

const Guesses guesses_from_names = {guess_kind, guess_module_type};

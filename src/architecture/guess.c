#include "architecture/guess.h"

#include "architecture/names/order.h"
#include "architecture/words.h"

/* Buffers, and an optimizer's state. */
static const struct {
    char name[28];
    Kind kind;
} listed_kinds[] = {
    {"running_mean", KIND_BUFFER},
    {"running_var", KIND_BUFFER},
    {"num_batches_tracked", KIND_BUFFER},
    {"moving_mean", KIND_BUFFER},
    {"moving_variance", KIND_BUFFER},
    {"position_ids", KIND_BUFFER},
    {"token_type_ids", KIND_BUFFER},
    {"relative_position_index", KIND_BUFFER},
    {"inv_freq", KIND_BUFFER},
    {"freqs_cis", KIND_BUFFER},
    {"cos_cached", KIND_BUFFER},
    {"sin_cached", KIND_BUFFER},
    {"masked_bias", KIND_BUFFER},
    {"mask", KIND_BUFFER},
    {"attn_mask", KIND_BUFFER},
    {"attention_mask", KIND_BUFFER},
    {"causal_mask", KIND_BUFFER},
    {"weight_u", KIND_BUFFER},
    {"exp_avg", KIND_ARRAY},
    {"exp_avg_sq", KIND_ARRAY},
    {"max_exp_avg_sq", KIND_ARRAY},
    {"momentum_buffer", KIND_ARRAY},
    {"square_avg", KIND_ARRAY},
    {"step", KIND_ARRAY},
};

static Kind listed_kind(const char *name) {
    for (int i = 0; i < COUNT_OF(listed_kinds); i++)
        if (text_equal(name, listed_kinds[i].name))
            return listed_kinds[i].kind;
    return KIND_PARAMETER;
}

static bool path_fits(const Tensor *tensor, bool (*fits)(const char *path, const char *word),
                      const char *word) {
    Text scratch = {0};
    bool result = fits(tensor_peek_path(tensor, &scratch), word);
    text_free(&scratch);
    return result;
}

static Kind kind_by_name(const Tensor *tensor) {
    if (text_starts(tensor_path_start(tensor), "optim"))
        return KIND_ARRAY;
    if (text_equal(tensor->label, "weight")) /* by far the most common */
        return KIND_PARAMETER;
    const char *name = text_after_last(tensor->label, '.');
    if (text_starts(name, "weight_s") || text_ends(name, "weight"))
        return KIND_PARAMETER;
    const Array *form = tensor_form(tensor);
    if (text_equal(name, "bias")) {
        bool is_mask = form->rank == 4 && (path_fits(tensor, text_ends, "attn.bias") ||
                                           path_fits(tensor, text_ends, "attention.bias"));
        return is_mask ? KIND_BUFFER : KIND_PARAMETER;
    }
    Kind listed = listed_kind(name);
    if (listed == KIND_ARRAY)
        return KIND_ARRAY;
    Repr repr = form->dtype ? form->dtype->repr : REPR_NONE;
    bool holds_integers = repr != REPR_NONE && !repr_is_floating(repr);
    if (holds_integers)
        return path_fits(tensor, words_contain, "rng") ? KIND_ARRAY : KIND_BUFFER;
    return listed;
}

void guess_kind(Tensor *tensor) {
    if (tensor->kind != KIND_UNRECORDED)
        return;
    tensor->kind = kind_by_name(tensor);
    tensor->kind_guessed = true;
}

typedef struct {
    int weight_rank;
    const char *in_label, *has_tensor, *type;
} LayerType;

/* The first row that fits a module with a `weight` wins. */
static const LayerType layer_types[] = {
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

static const struct {
    const char *weight;
    int rank; /* or NONE, for any */
    const char *in_label, *type;
} flax_types[] = {
    {"kernel", 2, NULL, "Dense"}, {"kernel", NONE, "conv", "Conv"}, {"embedding", 2, NULL, "Embed"},
    {"scale", 1, "norm", "Norm"}, {"scale", 1, "ln", "Norm"},
};

static const char *flax_type(const Model *model, const Module *module) {
    for (int i = 0; i < COUNT_OF(flax_types); i++) {
        const Tensor *weight = own_tensor(model, module, flax_types[i].weight);
        int rank = flax_types[i].rank;
        const char *word = flax_types[i].in_label;
        if (weight && (rank == NONE || tensor_form(weight)->rank == rank) &&
            (!word || words_contain_any_case(module->label, word)))
            return flax_types[i].type;
    }
    return NULL;
}

static void guess_module_type(const Model *model, Module *module) {
    if (module->type || module->child_count)
        return;
    const Tensor *weight = own_tensor(model, module, "weight");
    if (!weight) {
        module->type = module->parent == NONE ? NULL : flax_type(model, module);
        module->type_guessed = module->type;
        return;
    }
    int rank = tensor_form(weight)->rank;
    for (int i = 0; i < COUNT_OF(layer_types); i++) {
        const LayerType *row = &layer_types[i];
        if (row->weight_rank != rank)
            continue;
        if (row->in_label && !words_contain_any_case(module->label, row->in_label))
            continue;
        if (row->has_tensor && !own_tensor(model, module, row->has_tensor))
            continue;
        module->type = row->type;
        module->type_guessed = true;
        return;
    }
}

const Guesses guesses_from_names = {guess_kind, guess_module_type, order_modules,
                                    order_compare_tensors};

#include "architecture/purpose.h"

#include "architecture/names/roles.h"
#include "architecture/pytree.h"
#include "architecture/words.h"

#define LAYERS "torch.nn.modules."

/* What a path can say of a tensor. */
enum {
    SAYS_WEIGHT = 1 << 0,
    SAYS_GAIN = 1 << 1, /* if it has one axis */
    SAYS_BIAS = 1 << 2, /* if it has fewer than two: GPT-2 calls its causal mask so */
    SAYS_COEFFICIENT = 1 << 3,
    SAYS_NO_MATRIX = 1 << 4,
    SAYS_VARIANCE = 1 << 5,
    SAYS_UNBOUNDED = 1 << 6,
    SAYS_ZERO_ROWS = 1 << 7,
    SAYS_MOMENT = 1 << 8,
    SAYS_SQUARES = 1 << 9,
};

/* An embedding has them for padding, and a Fourier basis for the sines of its end frequencies. */
enum { ZERO_ROWS_BY_DESIGN = 2 };

/* Elsewhere these names are those of a quantizer's factor, and of anything. */
static bool ends_in_norm(const char *path, const char *ending) {
    return text_ends(path, ending) && words_has(path, "norm layernorm rmsnorm ln bn stats");
}

/* The name is what follows the path's last dot. Every row that fits counts. */
static const struct {
    bool (*fits)(const char *text, const char *word);
    const char *word;
    enum { IN_NAME, IN_PATH } place;
    unsigned says;
} signs[] = {
    {words_contain, "weight", IN_NAME, SAYS_WEIGHT},
    {text_ends, "kernel", IN_NAME, SAYS_WEIGHT},
    {text_ends, ".weight", IN_PATH, SAYS_GAIN},
    {ends_in_norm, ".scale", IN_PATH, SAYS_GAIN},
    {ends_in_norm, ".var", IN_PATH, SAYS_VARIANCE},
    {text_equal, "embedding", IN_NAME, SAYS_WEIGHT},
    {text_equal, "bias", IN_NAME, SAYS_BIAS},
    {text_ends, "scale", IN_NAME, SAYS_COEFFICIENT},
    {text_ends, "gamma", IN_NAME, SAYS_COEFFICIENT},
    {text_ends, "beta", IN_NAME, SAYS_COEFFICIENT},
    {text_ends, "alpha", IN_NAME, SAYS_COEFFICIENT},
    {text_ends, "temperature", IN_NAME, SAYS_COEFFICIENT},
    {words_contain_any_case, "mask", IN_NAME, SAYS_NO_MATRIX | SAYS_UNBOUNDED},
    {words_contain_any_case, "scale", IN_NAME, SAYS_NO_MATRIX},
    {words_contain_any_case, "bias", IN_NAME, SAYS_NO_MATRIX},
    {words_contain_any_case, "constant", IN_NAME, SAYS_NO_MATRIX},
    {words_contain_any_case, "zero", IN_NAME, SAYS_NO_MATRIX},
    {text_equal, "running_var", IN_NAME, SAYS_VARIANCE},
    {text_equal, "min_val", IN_NAME, SAYS_UNBOUNDED},
    {text_equal, "max_val", IN_NAME, SAYS_UNBOUNDED},
    {text_equal, "exp_avg", IN_NAME, SAYS_MOMENT},
    {text_equal, "momentum_buffer", IN_NAME, SAYS_MOMENT},
    {text_equal, "exp_avg_sq", IN_NAME, SAYS_MOMENT | SAYS_SQUARES},
    {text_equal, "max_exp_avg_sq", IN_NAME, SAYS_MOMENT | SAYS_SQUARES},
    {text_equal, "square_avg", IN_NAME, SAYS_MOMENT | SAYS_SQUARES},
    {words_contain_any_case, "emb", IN_PATH, SAYS_ZERO_ROWS},
    {words_contain_any_case, "stft", IN_PATH, SAYS_ZERO_ROWS},
};

static unsigned read_signs(const Tensor *tensor) {
    Text scratch = {0};
    const char *path = tensor_peek_name(tensor, &scratch);
    const char *name = text_after_last(path, '.');
    unsigned said = 0;
    for (int i = 0; i < COUNT_OF(signs); i++)
        if (signs[i].fits(signs[i].place == IN_NAME ? name : path, signs[i].word))
            said |= signs[i].says;
    text_free(&scratch);
    return said;
}

static bool is_weight_matrix(const Tensor *tensor, unsigned said) {
    const Array *form = tensor_form(tensor);
    int long_axes = 0;
    for (int axis = 0; axis < form->rank; axis++)
        if (form->shape[axis] > 1)
            long_axes++;
    if (long_axes < 2 || (said & SAYS_NO_MATRIX))
        return false;
    bool floating = form->dtype && repr_is_floating(form->dtype->repr);
    return (said & SAYS_WEIGHT) || (tensor->kind == KIND_PARAMETER && floating);
}

Purpose purpose_of(const Model *model, const Tensor *tensor) {
    PytreeState state = pytree_state_of(model, tensor);
    if (state.name) /* it has the name of its parameter */
        return (Purpose){.moment = true, .squares = state.has_squares};
    unsigned said = read_signs(tensor);
    int rank = tensor_form(tensor)->rank;
    const char *type = model_module(model, tensor->module)->type;
    bool in_embedding = type && words_contain(type, "Embedding");
    bool bias = (said & SAYS_BIAS) && rank < 2;
    bool trainable = tensor->trainable == TRAINABLE_YES;
    return (Purpose){
        .learned = (said & (SAYS_WEIGHT | SAYS_COEFFICIENT)) || bias || trainable,
        .weight_matrix = is_weight_matrix(tensor, said),
        .gain = (said & SAYS_GAIN) && rank == 1,
        .variance = said & SAYS_VARIANCE,
        .unbounded = said & SAYS_UNBOUNDED,
        .moment = said & SAYS_MOMENT,
        .squares = said & SAYS_SQUARES,
        .zero_rows = in_embedding || (said & SAYS_ZERO_ROWS) ? ZERO_ROWS_BY_DESIGN : 0,
    };
}

bool purpose_is_computed(const char *path) {
    return text_equal(path, "rope_freqs.weight") || text_ends(path, ".inv_freq");
}

bool purpose_is_leftover(const Tensor *tensor) {
    /* The last is a buffer only where it is GPT-2's mask. */
    static const char *const buffers = "position_ids token_type_ids inv_freq cos_cached sin_cached "
                                       "masked_bias causal_mask bias";
    if (tensor->kind == KIND_BUFFER)
        return words_listed(buffers, tensor->label) &&
               (!text_equal(tensor->label, "bias") || tensor_form(tensor)->rank == 4);
    Text scratch = {0};
    bool is_unused = text_ends(tensor_peek_path(tensor, &scratch), /* in the first T5 files */
                               "block.0.layer.1.EncDecAttention.relative_attention_bias.weight");
    text_free(&scratch);
    return is_unused;
}

bool purpose_is_only_pytorchs(const Tensor *tensor) {
    return purpose_is_leftover(tensor) || text_equal(tensor->label, "num_batches_tracked");
}

bool purpose_is_bookkeeping(const Tensor *tensor) {
    static const char *const labels = "version _float_tensor _extra_state input_scale k_scale "
                                      "v_scale kv_scale output_scale input_global_scale";
    if (tensor->undecoded)
        return false;
    return tensor->kind == KIND_BUFFER || tensor->kind == KIND_ARRAY ||
           words_listed(labels, tensor->label);
}

bool purpose_is_optimizers(const Model *model, const Tensor *tensor) {
    return tensor->kind == KIND_ARRAY &&
           (pytree_is_in_optimizer(model, tensor) || purpose_of(model, tensor).moment);
}

bool purpose_is_layer_list(const Module *module) {
    return label_lists_layers(module->label, strlen(module->label)) ||
           text_equal(module->label, "experts");
}

bool purpose_is_expert_stack(const Model *model, const Tensor *tensor) {
    Text scratch = {0};
    const char *path = tensor_peek_name(tensor, &scratch);
    const char *experts = strstr(path, "experts.");
    bool is_one_of_them = experts && text_is_digit(experts[strlen("experts.")]);
    bool is_stack = words_has(path, "experts exps moe switch") && !is_one_of_them &&
                    !words_contain_any_case(path, "conv");
    text_free(&scratch);
    return is_stack && purpose_of(model, tensor).weight_matrix;
}

Emptiness purpose_of_emptiness(const Tensor *tensor) {
    Text scratch = {0};
    const char *path = tensor_peek_name(tensor, &scratch);
    const char *name = text_after_last(path, '.');
    const DType *dtype = tensor_form(tensor)->dtype;
    bool floating = dtype && repr_is_floating(dtype->repr);
    bool of_layer =
        text_ends(name, "weight") || text_ends(name, "kernel") || text_equal(name, "bias");
    bool is_dummy = words_has(path, "dummy placeholder") || (read_signs(tensor) & SAYS_UNBOUNDED);
    text_free(&scratch);
    if (tensor->kind != KIND_PARAMETER || is_dummy)
        return EMPTY_BY_DESIGN;
    if (of_layer)
        return EMPTY_LOST;
    return floating ? EMPTY_PERHAPS : EMPTY_BY_DESIGN;
}

NumberPurpose purpose_of_number(const char *path) {
    const char *name = text_after_last(path, '.');
    if (text_equal(name, "current_score")) /* Lightning's, which saves NaN as an infinity */
        return NUMBER_LOSS;
    if (text_equal(name, "_last_lr") || text_equal(name, "base_lrs") ||
        text_ends(path, "param_groups.lr"))
        return NUMBER_LEARNING_RATE;
    if (!words_has(path, "loss losses nll") ||
        words_has(path, "config cfg args hparams hyper scale scaler weight weights clip clamp cap "
                        "threshold limit type norm fn"))
        return NUMBER_OTHER;
    bool is_bound = words_has(path, "best min minimum max maximum lowest prev previous");
    return is_bound ? NUMBER_BEST_LOSS : NUMBER_LOSS;
}

bool purpose_is_loss_scale(const Meta *parent, const Meta *number) {
    if (text_equal(number->key, "cur_scale")) /* DeepSpeed's */
        return true;
    return text_equal(number->key, "scale") && meta_find(parent, "growth_factor");
}

ImportPurpose purpose_of_import(const char *name) {
    static const char *const system =
        "os posix nt subprocess sys builtins __builtin__ socket shutil runpy importlib pickle "
        "_pickle marshal ctypes pty code types operator _operator functools webbrowser urllib "
        "requests http pip copyreg";
    if (words_list_has(system, name, strcspn(name, ".")))
        return IMPORT_SYSTEM;
    /* Just "torch.nn.modules.FILE.Class": a longer name can reach whatever that file imports. */
    const char *file = text_starts(name, LAYERS) ? name + strlen(LAYERS) : "";
    const char *class = strchr(file, '.');
    bool is_layer = class && class[1] >= 'A' && class[1] <= 'Z' && !strchr(class + 1, '.');
    return is_layer ? IMPORT_LAYER : IMPORT_UNKNOWN;
}

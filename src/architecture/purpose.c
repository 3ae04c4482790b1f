#include "architecture/purpose.h"

#include "architecture/words.h"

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
};

/* An embedding has them for padding, and a Fourier basis for the sines of its end frequencies. */
enum { ZERO_ROWS_BY_DESIGN = 2 };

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
    {words_contain_any_case, "emb", IN_PATH, SAYS_ZERO_ROWS},
    {words_contain_any_case, "stft", IN_PATH, SAYS_ZERO_ROWS},
};

static const char *const layer_lists[] = {"layers", "layer",     "h",       "blocks", "block",
                                          "blk",    "resblocks", "experts", NULL};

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
        .zero_rows = in_embedding || (said & SAYS_ZERO_ROWS) ? ZERO_ROWS_BY_DESIGN : 0,
    };
}

bool purpose_is_computed(const char *path) {
    return text_equal(path, "rope_freqs.weight") || text_ends(path, ".inv_freq");
}

bool purpose_is_layer_list(const Module *module) {
    return text_index(module->label, layer_lists) != NONE;
}

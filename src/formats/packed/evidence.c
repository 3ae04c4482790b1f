#include "formats/packed/evidence.h"

#include "base/indices.h"
#include "base/number.h"
#include "formats/packed/pairing.h"

#include <ctype.h>

enum { MOST_NEIGHBOURS = 64, LONGEST_WORD = 24, FEWEST_CODES = 4 };

/* What the words of a name suggest. Names only add to the evidence of types and shapes, or rule
 * out what ordinary models keep in integers. */
enum {
    SAYS_WEIGHT = 1,
    SAYS_PACKED = 2,
    SAYS_SCALE = 4,
    SAYS_INDEX = 8,     /* codes into a codebook, or else no weights at all */
    SAYS_DATA = 16,     /* no codes */
    SAYS_LEARNED = 32,  /* no quantizer's scale */
    SAYS_OF_INPUT = 64, /* a scale that is not the weight's */
};

static const struct {
    int says;
    const char *words;
} vocabulary[] = {
    {SAYS_WEIGHT, " weight weights w kernel codes proj embedding qvalue qvalues "},
    {SAYS_WEIGHT | SAYS_PACKED, " qweight qweights qdata qkernel trellis "},
    {SAYS_PACKED, " packed quant quantized q "},
    {SAYS_SCALE,
     " scale scales scaler scalers scaling qscale wscales absmax amax scb zero zeros "
     "qzeros zp shift offset delta codebook codebooks lut centroids exponent exponents "},
    {SAYS_INDEX, " index indices idx "},
    {SAYS_DATA, " mask masks ids id position positions pos rng random seed state momentum avg "
                "step steps count counts num label labels image images token tokens shape perm "
                "invperm order bucket buckets bias tid eid comfy obs observations frames "
                "pixels faces edges "},
    {SAYS_LEARNED, " logit logits gamma table lora norm bias embed token tokens temperature "
                   "running label labels target targets "},
    {SAYS_OF_INPUT, " input output act activation "},
};

/* Words are runs of letters. The last counts most, as in "position_embedding_weight". */
static int read_name(const char *name) {
    int says = 0;
    int last = 0;
    while (*name) {
        char word[LONGEST_WORD + 3] = " ";
        int length = 1;
        for (; isalpha((unsigned char)*name); name++)
            if (length <= LONGEST_WORD)
                word[length++] = (char)tolower((unsigned char)*name);
        if (*name)
            name++;
        if (length == 1)
            continue;
        word[length] = ' ';
        last = 0;
        for (int i = 0; i < COUNT_OF(vocabulary); i++)
            last |= strstr(vocabulary[i].words, word) ? vocabulary[i].says : 0;
        says |= last;
    }
    if (last & SAYS_WEIGHT)
        says &= ~(SAYS_DATA | SAYS_INDEX);
    if (last & SAYS_SCALE && says & SAYS_WEIGHT)
        says &= ~SAYS_LEARNED;
    return says;
}

typedef struct {
    Model *model;
    const Settings **settings;
    Arena *scratch;
    /* For each module, a list of its tensors that may be scales. Made on first use. */
    int *first, *next;
    uint8_t *says;
    bool knows_paths, has_scale_path; /* of has_scale_anywhere */
} Search;

static const char *name_of(const Tensor *tensor) {
    return text_after_last(tensor->label, '.');
}

static bool is_plain(const Tensor *tensor) {
    const DType *dtype = tensor_form(tensor)->dtype;
    bool stands_alone = dtype && dtype->decode && dtype->block_elements <= 4; /* unlike GGUF's */
    return stands_alone && tensor->piece_of == NONE && tensor->kind != KIND_ARRAY;
}

static bool is_integer(const DType *dtype) {
    return dtype->repr == REPR_I64 || dtype->repr == REPR_U64;
}

static bool is_narrow_float(const DType *dtype) {
    return dtype->repr == REPR_F32 && dtype->block_bytes <= dtype->block_elements &&
           dtype != DTYPE(F8E8M0);
}

static bool is_layer_weight(const Tensor *tensor) {
    return tensor->module != ROOT_MODULE && text_equal(name_of(tensor), "weight");
}

/* Puts the tensors whose names say that, and not that they are learned, first in their lists. */
static void prepend_scales(Search *search, int says) {
    for (int i = 0; i < model_tensor_count(search->model); i++) {
        if ((search->says[i] & (SAYS_SCALE | SAYS_LEARNED)) != says)
            continue;
        int module = model_tensor(search->model, i)->module;
        search->next[i] = search->first[module];
        search->first[module] = i;
    }
}

/* Those that are named as scales come first, since only so many are looked at. */
static void list_scales(Search *search) {
    if (search->first)
        return;
    const Model *model = search->model;
    int count = model_tensor_count(model);
    search->first = arena_nones(search->scratch, model_module_count(model));
    search->next = arena_array(search->scratch, int, count);
    search->says = arena_array(search->scratch, uint8_t, count);
    for (int i = 0; i < count; i++) {
        const Tensor *tensor = model_tensor(model, i);
        bool is_missing = !tensor_form(tensor)->dtype; /* as an index lists those of a lost shard */
        search->says[i] =
            (uint8_t)(is_plain(tensor) || is_missing ? read_name(name_of(tensor)) : SAYS_LEARNED);
    }
    prepend_scales(search, 0);
    prepend_scales(search, SAYS_SCALE);
}

/* True when it has a value for each row or column of the codes, or for each group in those. */
static bool lies_over(const Array *scales, const Array *codes) {
    if (scales->rank < 1 || scales->count < 2 || codes->rank < 2)
        return false;
    int64_t ends[] = {scales->shape[0], scales->shape[scales->rank - 1]};
    for (int i = 0; i < COUNT_OF(ends); i++)
        if (ends[i] > 1 && (ends[i] == codes->shape[0] || ends[i] == codes->shape[codes->rank - 1]))
            return true;
    return false;
}

typedef struct {
    const Tensor *tensor;
    const Array *form;
    bool named;  /* like a weight */
    bool likely; /* that, or its type is one that little but weights have */
} Candidate;

/* True for "fc_a" and "fc_b". */
static bool share_stem(const char *a, const char *b) {
    for (int i = 0; a[i] && a[i] == b[i]; i++)
        if (i && !isalnum((unsigned char)a[i]))
            return true;
    return false;
}

static bool is_scale_of(const Search *search, const Candidate *codes, int index) {
    const Tensor *tensor = model_tensor(search->model, index);
    const Array *form = tensor_form(tensor);
    if (tensor == codes->tensor || (form->dtype && !form->count))
        return false;
    /* In a model that was only cast to FP8, a learned scale was cast too. */
    if (form->dtype == codes->form->dtype && is_narrow_float(form->dtype) && form->rank < 2)
        return false;
    if (search->says[index] & SAYS_SCALE)
        return codes->likely || (form->count < codes->form->count && lies_over(form, codes->form));
    if (!form->dtype || search->says[index] & SAYS_DATA || form->count * 2 > codes->form->count)
        return false;
    /* Little but a quantizer puts a number, or one for each row, beside a layer's codes. */
    if (is_layer_weight(codes->tensor) && (form->count == 1 || lies_over(form, codes->form)) &&
        !(form->dtype == codes->form->dtype && is_narrow_float(form->dtype)))
        return true;
    if (!holds_floats(form) || form->dtype == codes->form->dtype)
        return false;
    /* Tensors at the top of a file need have nothing to do with each other. */
    bool is_grid = form->rank == codes->form->rank && lies_over(form, codes->form);
    if (codes->tensor->module == ROOT_MODULE && !codes->named)
        return is_grid && form->rank == 2 && share_stem(tensor->label, codes->tensor->label);
    /* `weight_mult` belongs to `weight`, whatever it means. */
    if (text_starts(name_of(tensor), name_of(codes->tensor)) && codes->likely &&
        (form->count == 1 || lies_over(form, codes->form)))
        return true;
    if (is_grid || is_narrow_float(codes->form->dtype))
        return is_grid;
    return codes->form->dtype->block_bytes == 1 &&
           (lies_over(form, codes->form) || (form->count == 1 && codes->likely));
}

static bool has_scale_in(const Search *search, const Candidate *codes, int module) {
    int seen = 0;
    for (int i = module == NONE ? NONE : search->first[module];
         i != NONE && seen++ < MOST_NEIGHBOURS; i = search->next[i])
        if (is_scale_of(search, codes, i))
            return true;
    return false;
}

/* "weight.absmax" is in a module that has the name of the codes. */
static int module_under(const Model *model, const Tensor *tensor) {
    return model_find_child(model, tensor->module, name_of(tensor), strlen(name_of(tensor)));
}

static bool has_scale(Search *search, const Candidate *codes) {
    const Model *model = search->model;
    list_scales(search);
    int module = codes->tensor->module;
    bool is_private = module != ROOT_MODULE && model_module(model, module)->label[0] == '_';
    return has_scale_in(search, codes, module) ||
           has_scale_in(search, codes, module_under(model, codes->tensor)) ||
           (is_private && has_scale_in(search, codes, model_module(model, module)->parent));
}

/* Scales may be kept apart from their weights, as in "scales.fc" or "fc.quantizer.scale". */
static bool has_scale_anywhere(Search *search) {
    if (search->knows_paths)
        return search->has_scale_path;
    search->knows_paths = true;
    Text scratch = {0};
    for (int i = 0; i < model_tensor_count(search->model) && !search->has_scale_path; i++) {
        const Tensor *tensor = model_tensor(search->model, i);
        int says = read_name(tensor_peek_path(tensor, &scratch));
        search->has_scale_path = (says & (SAYS_SCALE | SAYS_LEARNED)) == SAYS_SCALE;
    }
    text_free(&scratch);
    return search->has_scale_path;
}

static bool looks_packed(Search *search, const Tensor *tensor) {
    const Array *form = tensor_form(tensor);
    const DType *dtype = form->dtype;
    if (!is_plain(tensor) || form->rank < 1 || form->count < FEWEST_CODES)
        return false;
    bool integer = is_integer(dtype);
    Candidate codes = {tensor, form, true, true};
    if (!integer && !is_narrow_float(dtype)) {
        /* bitsandbytes can disguise its codes as a column of floats. */
        int under =
            form->rank == 2 && form->shape[1] == 1 ? module_under(search->model, tensor) : NONE;
        if (under == NONE)
            return false;
        list_scales(search);
        return has_scale_in(search, &codes, under);
    }
    const Settings *settings = search->settings[tensor->module];
    int says = read_name(name_of(tensor));
    bool named = says & (SAYS_WEIGHT | SAYS_PACKED);
    bool is_codebook_index = says & SAYS_INDEX && settings->present && form->rank > 1;
    if (says & (SAYS_SCALE | SAYS_DATA) || (says & SAYS_INDEX && !is_codebook_index) ||
        (dtype->block_bytes == 8 && !named) || (form->rank < 2 && !integer))
        return false;
    if (integer && says & SAYS_WEIGHT && says & SAYS_PACKED)
        return true;
    /* Settings that are present may still leave a tensor that was only cast to FP8. */
    bool is_inner_matrix = form->rank > 1 && tensor->module != ROOT_MODULE;
    if (settings->present && (integer ? named || is_inner_matrix : settings->method && named))
        return true;
    codes.named = named;
    codes.likely = named || dtype == DTYPE(I8) || dtype->block_elements > 1 ||
                   (dtype->block_bytes == 1 && tensor->module != ROOT_MODULE && integer);
    return has_scale(search, &codes) ||
           (integer && form->rank > 1 && is_layer_weight(tensor) && has_scale_anywhere(search));
}

/* True for `weight_offset` beside a decoded `weight`, whose scheme has no such piece. */
static bool is_left_over(Search *search, int index) {
    const Model *model = search->model;
    const Tensor *tensor = model_tensor(model, index);
    if (!is_plain(tensor) || !text_starts(name_of(tensor), "weight_") ||
        (read_name(name_of(tensor)) & (SAYS_SCALE | SAYS_OF_INPUT)) != SAYS_SCALE)
        return false;
    int weight = model_find_beside(model, index, strlen(name_of(tensor)), "weight");
    const DType *dtype = weight == NONE ? NULL : tensor_form(model_tensor(model, weight))->dtype;
    return dtype && dtype->repr == REPR_F32 && !dtype->block_bytes;
}

void evidence_mark(Model *model, const Settings **settings, Arena *scratch) {
    Search search = {model, settings, .scratch = scratch};
    const char *method = NULL;
    int count = 0;
    for (int i = 0; i < model_tensor_count(model); i++) {
        Tensor *tensor = model_edit_tensor(model, i);
        if (tensor->piece_of != NONE || tensor->aliased || settings[tensor->module]->left_alone)
            continue;
        if (is_left_over(&search, i))
            pairing_doubt(model, "a packed weight has a scale or an offset beside it that its "
                                 "scheme does not have; it is decoded without that");
        if (!looks_packed(&search, tensor))
            continue;
        if (!tensor->undecoded)
            tensor_mark_undecoded(tensor, "quantized in a way that is not known");
        method = settings[tensor->module]->method;
        count++;
    }
    if (count)
        model_add_note(model,
                       "the quantization%s%.40s%s of %s is not known, or lacks a piece: the count "
                       "is of stored elements, not of parameters",
                       method ? " (" : "", method ? method : "", method ? ")" : "",
                       number_counted(count, "tensor").text);
}

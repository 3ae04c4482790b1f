#include "architecture/gguf/activations.h"

#include "architecture/names/layout.h"

#include <math.h>

bool activations_are_of_ggml(const Model *model) {
    return meta_find(model_whole(model)->metadata, "ggml");
}

bool activations_name_is_cache(const char *name) {
    return name && text_starts(name, "cache_");
}

/* Left out are routers and experts, whose modules return other things than llama.cpp's products. */
static const Slot layer_slots[] = {
    SLOT_ATTENTION_NORM,
    SLOT_QKV,
    SLOT_QUERY,
    SLOT_QUERY_A,
    SLOT_QUERY_A_NORM,
    SLOT_QUERY_B,
    SLOT_QUERY_NORM,
    SLOT_KV_A,
    SLOT_KV_A_NORM,
    SLOT_KEY,
    SLOT_KEY_NORM,
    SLOT_VALUE,
    SLOT_ATTENTION_OUTPUT,
    SLOT_ATTENTION_POST_NORM,
    SLOT_MLP_NORM,
    SLOT_GATE,
    SLOT_UP,
    SLOT_DOWN,
    SLOT_SHARED_GATE,
    SLOT_SHARED_UP,
    SLOT_SHARED_DOWN,
    SLOT_MLP_POST_NORM,
};
static const Slot outer_slots[] = {SLOT_TOKEN_EMBEDDING, SLOT_POSITION_EMBEDDING,
                                   SLOT_EMBEDDING_NORM, SLOT_FINAL_NORM};

static bool is_attention_input(Slot slot) {
    return slot >= SLOT_QKV && slot < SLOT_VALUE;
}

static bool is_comparable(const Conversion *conversion, Slot slot) {
    if (!conversion->is_known) /* its rows may be in another order, and its embedding scaled */
        return !is_attention_input(slot) && slot != SLOT_TOKEN_EMBEDDING;
    /* Gemma's embedding scales its own output, which llama.cpp does afterwards. */
    return slot != SLOT_TOKEN_EMBEDDING || !(conversion->changes & CHANGE_SHIFTED);
}

/* That of a language model, which may lie beside towers. NONE if there is not exactly one. */
static int text_stack(const Layout *layout) {
    int found = NONE;
    for (int i = 0; i < layout->stack_count; i++) {
        if (modality_is_media(layout->stacks[i].modality))
            continue;
        if (found != NONE)
            return NONE;
        found = i;
    }
    return found;
}

typedef struct {
    Conversion conversion;
    Layout *converted, *original;
    int converted_stack, original_stack;
    Arena *arena;
    ModulePairs pairs;
} Pairing;

static const char *path_of(const Pairing *pairing, const Layout *layout, int module) {
    Text path = {0};
    model_add_path(&path, layout->model, ROOT_MODULE, module);
    const char *copy = arena_string(pairing->arena, text_string(&path));
    text_free(&path);
    return copy;
}

static void add_modules(Pairing *pairing, int converted, int original) {
    vec_push(&pairing->pairs, {path_of(pairing, pairing->converted, converted),
                               path_of(pairing, pairing->original, original)});
}

static void add_pair(Pairing *pairing, Slot slot, Weights converted, Weights original) {
    if (converted.module != NONE && original.module != NONE &&
        is_comparable(&pairing->conversion, slot))
        add_modules(pairing, converted.module, original.module);
}

static Weights in_converted(const Pairing *pairing, int layer, Slot slot) {
    return layout_in_layer(pairing->converted, pairing->converted_stack, layer, slot);
}

static Weights in_original(const Pairing *pairing, int layer, Slot slot) {
    return layout_in_layer(pairing->original, pairing->original_stack, layer, slot);
}

static void pair_layer(Pairing *pairing, int layer) {
    for (const Slot *slot = layer_slots; slot < layer_slots + COUNT_OF(layer_slots); slot++)
        add_pair(pairing, *slot, in_converted(pairing, layer, *slot),
                 in_original(pairing, layer, *slot));
    if (in_converted(pairing, layer, SLOT_GATE).module == NONE) /* Phi-3's stays fused */
        add_pair(pairing, SLOT_UP, in_converted(pairing, layer, SLOT_UP),
                 in_original(pairing, layer, SLOT_GATE_UP));
}

static void pair_stacks(Pairing *pairing) {
    const Stack *converted = &pairing->converted->stacks[pairing->converted_stack];
    const Stack *original = &pairing->original->stacks[pairing->original_stack];
    for (int i = 0; i < MIN(converted->layer_count, original->layer_count); i++) {
        if (converted->layers[i].number != original->layers[i].number)
            break;
        add_modules(pairing, converted->layers[i].module, original->layers[i].module);
        pair_layer(pairing, i);
    }
    for (const Slot *slot = outer_slots; slot < outer_slots + COUNT_OF(outer_slots); slot++)
        add_pair(pairing, *slot,
                 layout_outside(pairing->converted, pairing->converted_stack, *slot),
                 layout_outside(pairing->original, pairing->original_stack, *slot));
    /* A head that is tied has no weight in GGUF, and so is in no layout. */
    int head = layout_outside(pairing->original, pairing->original_stack, SLOT_HEAD).module;
    if (head != NONE)
        vec_push(&pairing->pairs, {"output", path_of(pairing, pairing->original, head)});
}

ModulePairs activations_pair_modules(const Model *converted, const Model *original, Arena *arena) {
    Pairing pairing = {conversion_of(model_whole(converted)), .arena = arena,
                       .converted = layout_new(converted, model_whole(converted)),
                       .original = layout_new(original, model_whole(original))};
    pairing.converted_stack = text_stack(pairing.converted);
    pairing.original_stack = text_stack(pairing.original);
    if (pairing.converted_stack != NONE && pairing.original_stack != NONE)
        pair_stacks(&pairing);
    layout_free(pairing.converted);
    layout_free(pairing.original);
    return pairing.pairs;
}

/* Of a batch of several sequences, they are the first one's. */
static bool rows_of_original(const Array *form, int64_t tokens, TokenRows *rows) {
    const int64_t *shape = form->shape;
    if (form->rank == 2)
        *rows = (TokenRows){tokens ? MIN(tokens, shape[0]) : shape[0], shape[1], 0};
    else if (form->rank == 3)
        *rows = (TokenRows){shape[1], shape[2], 0};
    else if (form->rank == 4 && shape[1] == tokens && (shape[2] != tokens || tokens == 1))
        *rows = (TokenRows){tokens, shape[2] * shape[3], 0};
    else if (form->rank == 4 && shape[2] == tokens && shape[1] != tokens)
        *rows = (TokenRows){tokens, shape[1] * shape[3], shape[1]};
    else
        return false;
    return form->count > 0;
}

bool activations_find_rows(const Conversion *conversion, const Array *converted,
                           const Array *original, int64_t tokens, TokenRows *converted_rows,
                           TokenRows *original_rows) {
    if (converted->rank < 1 || !rows_of_original(original, tokens, original_rows))
        return false;
    int64_t width = 1;
    for (int axis = converted->rank - 1; axis >= 0 && width < original_rows->width; axis--) {
        width *= converted->shape[axis];
        bool is_cut_vocabulary = conversion->changes & CHANGE_FEWER_TOKENS && original->rank == 3 &&
                                 width < original_rows->width && 2 * width > original_rows->width;
        if (is_cut_vocabulary) {
            *converted_rows = (TokenRows){converted->count / width, width, 0};
            return true;
        }
    }
    *converted_rows = (TokenRows){width ? converted->count / width : 0, width, 0};
    return width == original_rows->width;
}

/* Each row is taken as three axes. */
static Strides strides_of(RowChoice rows, const int64_t *shape, const int64_t *steps) {
    return (Strides){rows.first * rows.all.width,
                     4,
                     {rows.count, shape[0], shape[1], shape[2]},
                     {rows.all.width, steps[0], steps[1], steps[2]}};
}

unsigned activations_align(const Conversion *conversion, Slot made_by, RowChoice converted,
                           RowChoice original, Strides *converted_strides,
                           Strides *original_strides) {
    int64_t width = converted.all.width;
    bool is_turned =
        conversion->changes & CHANGE_INTERLEAVED && (made_by == SLOT_QUERY || made_by == SLOT_KEY);
    bool is_gathered = conversion->changes & CHANGE_GATHERED && made_by == SLOT_QKV;
    int parts = is_turned ? 2 : 3;
    int64_t head =
        is_turned || is_gathered ? conversion_head_rows(conversion, made_by, width, parts) : 0;
    if (head) {
        int64_t shape[] = {width / head, parts, head / parts};
        *original_strides = strides_of(original, shape, (int64_t[]){head, head / parts, 1});
        *converted_strides =
            is_turned ? strides_of(converted, shape, (int64_t[]){head, 1, 2})
                      : strides_of(converted, shape, (int64_t[]){head / 3, width / 3, 1});
        return is_turned ? CHANGE_INTERLEAVED : CHANGE_GATHERED;
    }
    int64_t heads = MAX(original.all.heads, 1);
    int64_t size = width / heads;
    int64_t shape[] = {1, heads, size};
    *converted_strides = strides_of(converted, shape, (int64_t[]){width, size, 1});
    *original_strides = strides_of(original, shape, (int64_t[]){width, size, 1});
    if (original.all.heads)
        *original_strides = (Strides){original.first * size,
                                      4,
                                      {original.count, 1, heads, size},
                                      {size, size, original.all.rows * size, 1}};
    return 0;
}

static const Tensor *find_input(const Model *captured, const char *const *paths) {
    for (; *paths; paths++) {
        int index = model_find_tensor(captured, *paths);
        const Array *form = index == NONE ? NULL : tensor_form(model_tensor(captured, index));
        if (form && form->dtype && form->dtype->repr == REPR_I64 && form->rank > 0 && form->count)
            return model_tensor(captured, index);
    }
    return NULL;
}

const Tensor *activations_token_ids(const Model *captured) {
    static const char *const paths[] = {"@input.input_ids", "@input.tokens", "@input.idx", NULL};
    return find_input(captured, paths);
}

const Tensor *activations_positions(const Model *captured) {
    static const char *const paths[] = {"@input.position_ids", "@input.cache_position", NULL};
    return find_input(captured, paths);
}

const Tensor *activations_output_rows(const Model *captured) {
    static const char *const paths[] = {"@input.output_rows", NULL};
    return find_input(captured, paths);
}

double activations_fewest_bits(const Model *converted, bool *has_bf16) {
    double fewest = 32;
    *has_bf16 = false;
    for (int i = 0; i < model_tensor_count(converted); i++) {
        const Tensor *tensor = model_tensor(converted, i);
        const Array *form = tensor_form(tensor);
        if (form->rank < 2 || !form->count || !tensor_bytes(tensor))
            continue;
        fewest = fmin(fewest, 8 * (double)tensor_bytes(tensor) / (double)form->count);
        *has_bf16 |= form->dtype == DTYPE(BF16);
    }
    return fewest;
}

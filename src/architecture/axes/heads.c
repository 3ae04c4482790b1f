#include "architecture/axes/heads.h"

#include "architecture/words.h"

typedef enum {
    HOLDS_NOTHING,
    HOLDS_QUERIES,
    HOLDS_KEYS,
    HOLDS_VALUES,
    HOLDS_ALL,
    HOLDS_PAIRS,    /* keys, and then values */
    HOLDS_EXPANDED, /* latent attention's key and value of each head in turn */
    HOLDS_RESULTS,  /* along its inputs */
    HOLDS_ONE_EACH,
    HOLDS_SHARED,
} Holding;

static const Holding holdings[SLOT_COUNT] = {
    [SLOT_QUERY] = HOLDS_QUERIES,
    [SLOT_QUERY_B] = HOLDS_QUERIES,
    [SLOT_QUERY_NORM] = HOLDS_QUERIES,
    [SLOT_CROSS_QUERY] = HOLDS_QUERIES,
    [SLOT_KEY] = HOLDS_KEYS,
    [SLOT_KEY_NORM] = HOLDS_KEYS,
    [SLOT_CROSS_KEY] = HOLDS_KEYS,
    [SLOT_VALUE] = HOLDS_VALUES,
    [SLOT_CROSS_VALUE] = HOLDS_VALUES,
    [SLOT_QKV] = HOLDS_ALL,
    [SLOT_CROSS_QKV] = HOLDS_ALL,
    [SLOT_KV] = HOLDS_PAIRS,
    [SLOT_CROSS_KV] = HOLDS_PAIRS,
    [SLOT_KV_B] = HOLDS_EXPANDED,
    [SLOT_ATTENTION_OUTPUT] = HOLDS_RESULTS,
    [SLOT_CROSS_OUTPUT] = HOLDS_RESULTS,
    [SLOT_KEY_B] = HOLDS_ONE_EACH,
    [SLOT_VALUE_B] = HOLDS_ONE_EACH,
    [SLOT_SINKS] = HOLDS_ONE_EACH,
    [SLOT_RELATIVE_BIAS] = HOLDS_ONE_EACH,
    [SLOT_QUERY_A] = HOLDS_SHARED,
    [SLOT_KV_A] = HOLDS_SHARED,
};

/* How a fused projection is ordered. Its shape does not tell, so only what is listed is taken. */
typedef enum {
    FUSED_UNKNOWN,
    FUSED_IN_BLOCKS, /* all queries, all keys, all values */
    FUSED_IN_GROUPS, /* for each KV head: its queries, its key, its value */
} Fusion;

static const char families_in_blocks[] =
    "gpt2 openai-gpt imagegpt decision_transformer phi3 phi3_v phi4_multimodal mpt dbrx "
    "modernbert nomic_bert qwen baichuan";
static const char families_in_groups[] =
    "gpt_neox gpt_neox_japanese bloom falcon gpt_bigcode persimmon internlm2";

/* GGUF's, PyTorch's MultiheadAttention's and timm's. */
static const char labels_in_blocks[] = "attn_qkv in_proj_weight in_proj_bias qkv";

/* Its checkpoints have an order of their own, whatever family a config beside them names. */
static const char labels_of_megatron[] = "query_key_value linear_qkv";

/* Each of their query heads is followed by its gate. */
static const char families_with_gates[] =
    "qwen3_next qwen3_5 qwen3_5_text qwen3_5_moe qwen3_5_moe_text";

bool heads_may_be_in(Slot slot) {
    return holdings[slot] != HOLDS_NOTHING;
}

static Fusion fusion_of(const InLayer *weight) {
    const Module *module = model_module(weight->blueprint->layout->model, weight->tensor->module);
    const char *family = weight->stack->settings->family;
    if (words_listed(labels_in_blocks, module->label) ||
        words_listed(labels_in_blocks, weight->tensor->label))
        return FUSED_IN_BLOCKS;
    if (words_listed(families_in_blocks, family) &&
        !words_listed(labels_of_megatron, module->label))
        return FUSED_IN_BLOCKS;
    bool has_queries = holdings[weight->slot] == HOLDS_ALL;
    return has_queries && words_listed(families_in_groups, family) ? FUSED_IN_GROUPS
                                                                   : FUSED_UNKNOWN;
}

static int64_t length_of(const Meaning *meaning) {
    int64_t length = 0;
    for (int i = 0; i < meaning->projection_count; i++) {
        const Heads *heads = &meaning->projections[i];
        length = capped_add(length, capped_mul(heads->count, heads->size));
    }
    return length;
}

static void add_block(Meaning *meaning, const char *name, int64_t count, int64_t size) {
    int64_t start = length_of(meaning);
    meaning->projections[meaning->projection_count++] =
        (Heads){name, count, size, start, count, capped_mul(count, size)};
}

/* Deals the blocks out into groups, of which each has an equal share of every projection. */
static void interleave(Meaning *meaning, int64_t groups) {
    int64_t stride = length_of(meaning) / groups;
    for (int i = 0; i < meaning->projection_count; i++) {
        Heads *heads = &meaning->projections[i];
        heads->start /= groups;
        heads->group = heads->count / groups;
        heads->stride = stride;
    }
}

static bool lay_out_fused(const InLayer *weight, Meaning *meaning) {
    const BlueprintLayer *sizes = weight->sizes;
    if (holdings[weight->slot] == HOLDS_ALL)
        add_block(meaning, "q", sizes->heads, sizes->key_size);
    add_block(meaning, "k", sizes->kv_heads, sizes->key_size);
    add_block(meaning, "v", sizes->kv_heads, sizes->value_size);
    Fusion fusion = fusion_of(weight);
    if (fusion == FUSED_IN_GROUPS)
        interleave(meaning, sizes->kv_heads);
    return fusion != FUSED_UNKNOWN;
}

static int64_t query_size(const InLayer *weight) {
    bool has_gate = weight->slot == SLOT_QUERY &&
                    words_listed(families_with_gates, weight->stack->settings->family);
    return has_gate ? 2 * weight->sizes->key_size : weight->sizes->key_size;
}

/* False if the order is not known. */
static bool lay_out(const InLayer *weight, Meaning *meaning) {
    const BlueprintLayer *sizes = weight->sizes;
    switch (holdings[weight->slot]) {
    case HOLDS_QUERIES:
        add_block(meaning, NULL, sizes->heads, query_size(weight));
        return true;
    case HOLDS_KEYS:
        add_block(meaning, NULL, sizes->kv_heads, sizes->key_size);
        return true;
    case HOLDS_VALUES:
        add_block(meaning, NULL, sizes->kv_heads, sizes->value_size);
        return true;
    case HOLDS_RESULTS:
        add_block(meaning, NULL, sizes->heads, sizes->value_size);
        return true;
    case HOLDS_ONE_EACH:
        add_block(meaning, NULL, sizes->heads, 1);
        return true;
    case HOLDS_EXPANDED:
        add_block(meaning, "k", sizes->heads, sizes->key_size - sizes->rope_size);
        add_block(meaning, "v", sizes->heads, sizes->value_size);
        interleave(meaning, sizes->heads);
        return sizes->rope_size >= 0 && sizes->rope_size < sizes->key_size;
    default:
        return lay_out_fused(weight, meaning);
    }
}

/* The blueprint makes the best of a rank's share of a weight, or of a config that is another
 * model's. Here the size of a head must be the one that the settings give. */
static bool sizes_are_certain(const InLayer *weight) {
    const BlueprintLayer *sizes = weight->sizes;
    const Settings *settings = weight->stack->settings;
    bool are_known =
        sizes->heads > 0 && sizes->kv_heads > 0 && sizes->key_size > 0 && sizes->value_size > 0;
    if (!are_known || sizes->heads % sizes->kv_heads || weight->stack->is_stage)
        return false;
    int layer = (int)(sizes - weight->stack->layers);
    int64_t heads = setting_int_at(settings, SETTING_HEADS, layer, NONE);
    if (sizes->kv_rank != NONE)
        return sizes->heads == heads;
    return sizes->key_size == setting_int_at(settings, SETTING_KEY_SIZE, layer, NONE) ||
           (heads > 0 && capped_mul(heads, sizes->key_size) == weight->stack->width) ||
           (sizes->heads == heads && sizes->heads * sizes->key_size > weight->stack->width);
}

static int find_axis(const InLayer *weight) {
    int rank = tensor_form(weight->tensor)->rank;
    Holding holding = holdings[weight->slot];
    if (holding == HOLDS_ONE_EACH)
        return weight->slot == SLOT_RELATIVE_BIAS ? rank - 1 : 0;
    if (rank == 1)
        return 0;
    if (rank != 2)
        return NONE;
    if (weight->slot == SLOT_QUERY_B || weight->slot == SLOT_KV_B)
        return text_equal(weight->blueprint->part->format, "ONNX") ? NONE : 0;
    int outputs = outputs_axis(weight, holding != HOLDS_RESULTS);
    return holding == HOLDS_RESULTS && outputs != NONE ? 1 - outputs : outputs;
}

/* Flax gives the heads an axis of their own: [in, heads, size], or [heads, size, out]. */
static bool find_own_axis(const InLayer *weight, Meanings *meanings) {
    const Array *form = tensor_form(weight->tensor);
    Holding holding = holdings[weight->slot];
    bool is_of_inputs =
        holding == HOLDS_QUERIES || holding == HOLDS_KEYS || holding == HOLDS_VALUES;
    bool are_first = leaf_has_heads_first(weight->blueprint->layout->model, weight->tensor);
    bool is_fused = are_first && !is_of_inputs;
    if (!weight->sizes || !leaf_is_kernel(weight->tensor) || form->rank != (is_fused ? 4 : 3) ||
        (!is_of_inputs && !is_fused && holding != HOLDS_RESULTS))
        return false;
    int axis = is_fused || (is_of_inputs && !are_first) ? 1 : 0;
    if (form->shape[axis] != weight->sizes->heads && form->shape[axis] != weight->sizes->kv_heads)
        return false;
    meanings->axes[axis].kind = AXIS_HEADS;
    add_block(&meanings->axes[axis], NULL, form->shape[axis], 1);
    return true;
}

static const char *find_or_refuse(const InLayer *weight, Meanings *meanings) {
    const Array *form = tensor_form(weight->tensor);
    Holding holding = holdings[weight->slot];
    if (weight->sizes && weight->blueprint->layout->stacks[weight->stack->place].scanned.count)
        return "its layers are scanned; take a range of indices";
    if (find_own_axis(weight, meanings))
        return NULL;
    if (!weight->sizes || !sizes_are_certain(weight))
        return "the number and size of its heads are not known; they come from a config that "
               "fits the weights, which --config can give";
    bool is_norm = weight->slot == SLOT_QUERY_NORM || weight->slot == SLOT_KEY_NORM;
    if (holding == HOLDS_SHARED || (holding == HOLDS_RESULTS && form->rank == 1) ||
        (is_norm && (form->rank != 1 || form->count == weight->sizes->key_size)))
        return "all heads share it";
    Meaning meaning = {.kind = AXIS_HEADS};
    if (!lay_out(weight, &meaning))
        return "the order of queries, keys and values in it is not known for this family; take "
               "a range of indices";
    int axis = find_axis(weight);
    if (axis == NONE || form->shape[axis] != length_of(&meaning))
        return "its shape does not show where the heads are; take a range of indices";
    meanings->axes[axis] = meaning;
    return NULL;
}

void heads_find(const InLayer *weight, Meanings *meanings) {
    meanings->why_no_heads = find_or_refuse(weight, meanings);
}

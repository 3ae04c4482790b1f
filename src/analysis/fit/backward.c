/* What autograd keeps for the backward pass, as transformers writes its models. */
#include "analysis/fit/pass.h"
#include "architecture/words.h"

enum { MASK_BYTES = 1 };

/* These multiply by a norm's gain before they leave f32. */
static const char wide_norm_families[] = "gemma gemma2 gemma3 gemma3_text olmo2 olmo3 gpt_oss";

typedef struct {
    const Pass *pass;
    const Workload *work;
    const Step *step;
    int64_t recomputed; /* by the layer that the step is in, under checkpointing */
    int product_size;
    bool has_wide_norms, has_written_gelu, drops_outputs, drops_inside;
    bool merges_experts;
    const char *unknown_type;
} Keeper;

static bool recomputes(const Keeper *keeper) {
    return keeper->work->checkpointing && keeper->step->layer != NONE;
}

static void add_bytes(Keeper *keeper, int64_t bytes) {
    Usage *usage = &keeper->pass->reckoning->needs[keeper->step->site].usage;
    if (recomputes(keeper)) {
        keeper->recomputed = capped_add(keeper->recomputed, bytes);
        need_at_least(&usage->spike, keeper->recomputed);
    } else {
        usage_add(usage, USE_ACTIVATIONS, bytes);
    }
}

static void add_like(Keeper *keeper, int datum, int64_t size) {
    if (datum != NONE)
        add_bytes(keeper, capped_mul(keeper->pass->elements[datum], size));
}

static Held *storage_of(const Pass *pass, int datum) {
    return &pass->held[pass->course->data.items[datum].storage];
}

static int64_t storage_bytes(const Pass *pass, int datum) {
    return pass_bytes(pass, pass->course->data.items[datum].storage);
}

/* A view keeps all of its storage, and a storage is counted once. */
static void keep(Keeper *keeper, int datum) {
    if (datum == NONE)
        return;
    Held *storage = storage_of(keeper->pass, datum);
    bool *mark = recomputes(keeper) ? &storage->is_recomputed : &storage->is_kept;
    if (!*mark && !storage->is_kept)
        add_bytes(keeper, storage_bytes(keeper->pass, datum));
    *mark = true;
}

/* Each op that needs a value in another type makes a copy of its own. */
static void keep_as(Keeper *keeper, int datum, int size) {
    if (datum != NONE && keeper->pass->held[datum].size != size)
        add_like(keeper, datum, size);
    else
        keep(keeper, datum);
}

static bool needs_gradient(const Keeper *keeper, int datum) {
    return datum != NONE && keeper->pass->held[datum].needs_gradient;
}

static bool trains_weight(const Keeper *keeper) {
    return keeper->step->has_learned && !keeper->work->lora;
}

static bool is_adapted(const Keeper *keeper) {
    const Step *step = keeper->step;
    bool is_product = step->keeping == KEEPS_PRODUCT || step->keeping == KEEPS_EXPERTS;
    return keeper->work->lora && is_product && step->weight &&
           stock_is_adapted(keeper->pass->reckoning->fit, step->weight);
}

static int64_t rows_of(const Keeper *keeper, int datum) {
    const Pass *pass = keeper->pass;
    int64_t rows = pass->elements[datum] / pass->course->data.items[datum].last_size;
    bool is_cut = pass->held[datum].is_cut && keeper->work->split == SPLIT_TENSOR;
    return is_cut ? capped_mul(rows, pass->reckoning->ranks) : rows;
}

static void keep_input(Keeper *keeper) {
    keep(keeper, keeper->step->operands[0]);
}

static void keep_output(Keeper *keeper) {
    keep(keeper, keeper->step->first_result);
}

static void keep_mask(Keeper *keeper) {
    add_like(keeper, keeper->step->first_result, MASK_BYTES);
}

static void keep_unknown(Keeper *keeper) {
    keeper->unknown_type = keeper->step->op->type;
}

static void keep_factors(Keeper *keeper) {
    const int *operands = keeper->step->operands;
    if (trains_weight(keeper) || needs_gradient(keeper, operands[1]))
        keep(keeper, operands[0]);
    if (needs_gradient(keeper, operands[0]))
        keep(keeper, operands[1]);
}

/* Dropout stands after a block's last product, and in some families before it too. */
static void keep_dropout(Keeper *keeper) {
    const Step *step = keeper->step;
    int input = step->operands[0];
    if (keeper->drops_outputs && step->weight->cut == CUT_INPUTS)
        keep_mask(keeper);
    if (!keeper->drops_inside || step->weight->slot != SLOT_DOWN)
        return;
    add_like(keeper, input, MASK_BYTES);
    Held *dropped = storage_of(keeper->pass, input); /* from here on, another tensor */
    dropped->is_kept = false;
    dropped->is_recomputed = false;
}

/* Under autocast a product keeps its own narrow copy of an f32 weight. */
static void keep_cast_weight(Keeper *keeper) {
    const Reckoning *reckoning = keeper->pass->reckoning;
    const Stock *weight = keeper->step->weight;
    if (reckoning->stream == reckoning->product ||
        !needs_gradient(keeper, keeper->step->operands[0]))
        return;
    int64_t elements = stock_share(reckoning, weight, weight->elements);
    add_bytes(keeper, dtype_bytes(reckoning->product, elements));
}

/* Its input and what lies between its halves. Autocast also keeps a narrow copy of each half. */
static void keep_adapter(Keeper *keeper) {
    const Stock *weight = keeper->step->weight;
    int input = keeper->step->operands[0];
    int size = keeper->work->mixed ? keeper->product_size : F32_BYTES;
    int64_t vectors = rows_of(keeper, input);
    if (keeper->work->mixed) {
        add_like(keeper, input, size);
        vectors = capped_add(vectors, weight->inputs + weight->outputs);
    } else {
        keep_as(keeper, input, size);
    }
    add_bytes(keeper, capped_mul(vectors, keeper->work->lora * size));
}

static void keep_product(Keeper *keeper) {
    const Step *step = keeper->step;
    const int *operands = step->operands;
    if (operands[0] == NONE)
        return;
    if (step->weight) {
        keep_dropout(keeper);
        keep_cast_weight(keeper);
    }
    int size = keeper->work->mixed ? keeper->product_size : keeper->pass->held[operands[0]].size;
    if (trains_weight(keeper) || needs_gradient(keeper, operands[1]))
        keep_as(keeper, operands[0], size);
    if (needs_gradient(keeper, operands[0]))
        keep_as(keeper, operands[1], size);
    if (is_adapted(keeper))
        keep_adapter(keeper);
}

/* GPT-2's is written out in five ops. */
static void keep_gelu(Keeper *keeper) {
    int input = keeper->step->operands[0];
    keep(keeper, input);
    if (keeper->has_written_gelu && input != NONE)
        add_like(keeper, input, INT64_C(3) * keeper->pass->held[input].size);
}

static void keep_gated(Keeper *keeper) {
    keep_input(keeper);
    keep(keeper, keeper->step->operands[1]);
    add_like(keeper, keeper->step->first_result, keeper->product_size);
}

/* The input in f32 and the scale of each row; for the gain's gradient, the normalized input. */
static void keep_rms_norm(Keeper *keeper) {
    int input = keeper->step->operands[0];
    if (input == NONE)
        return;
    if (needs_gradient(keeper, input)) {
        keep_as(keeper, input, MAX(keeper->pass->held[input].size, F32_BYTES));
        add_bytes(keeper, capped_mul(rows_of(keeper, input), F32_BYTES));
    }
    if (trains_weight(keeper) || needs_gradient(keeper, keeper->step->operands[1]))
        add_like(keeper, input,
                 keeper->has_wide_norms ? F32_BYTES : keeper->pass->held[input].size);
}

static void keep_norm(Keeper *keeper) {
    int input = keeper->step->operands[0];
    if (input == NONE)
        return;
    keep(keeper, input);
    add_bytes(keeper, capped_mul(rows_of(keeper, input), INT64_C(2) * F32_BYTES));
}

/* Queries, keys, values, a bias, the result, and a number for each query of each head. */
static void keep_attention(Keeper *keeper) {
    const Step *step = keeper->step;
    for (int k = 0; k < MOST_OPERANDS; k++)
        keep_as(keeper, step->operands[k], keeper->product_size);
    keep_output(keeper);
    const BlueprintStack *main = keeper->pass->reckoning->fit->main;
    if (main && main->value_size > 0)
        add_bytes(keeper, capped_mul(keeper->pass->elements[step->first_result] / main->value_size,
                                     F32_BYTES));
}

/* For each token and each of its experts: the result twice and what lies inside, and for the
 * weights' gradients the input of each product. Autocast leaves them in the weights' type. */
static void keep_experts(Keeper *keeper) {
    const Step *step = keeper->step;
    const Pass *pass = keeper->pass;
    if (step->operands[0] == NONE || !step->weight)
        return;
    int learns = trains_weight(keeper) || is_adapted(keeper) ? 1 : 0;
    int inside = op_attribute(step->op, "limit") ? 6 : 3;
    int64_t width = pass->course->data.items[step->operands[0]].last_size;
    int64_t inner = pass_expert_width(pass, step);
    int64_t row = capped_add(capped_mul(2 + learns, width), capped_mul(inside + learns, inner));
    int64_t elements = capped_mul(pass_expert_rows(pass, step), row);
    if (is_adapted(keeper)) {
        int64_t experts = capped_mul(step->weight->count, step->weight->matrices);
        int64_t thrice = capped_mul(3, width);
        int64_t halves = capped_mul(keeper->work->lora, capped_add(thrice, capped_mul(5, inner)));
        int64_t each = capped_add(capped_mul(thrice, inner), halves);
        elements = capped_add(elements, capped_mul(experts, each));
        keeper->merges_experts = true;
    }
    add_bytes(keeper, dtype_bytes(pass->reckoning->stream, elements));
}

static void (*const keepers[])(Keeper *) = {
    [KEEPS_UNKNOWN] = keep_unknown,     [KEEPS_NOTHING] = NULL,
    [KEEPS_INPUT] = keep_input,         [KEEPS_OUTPUT] = keep_output,
    [KEEPS_MASK] = keep_mask,           [KEEPS_FACTORS] = keep_factors,
    [KEEPS_PRODUCT] = keep_product,     [KEEPS_GELU] = keep_gelu,
    [KEEPS_RMS_NORM] = keep_rms_norm,   [KEEPS_NORM] = keep_norm,
    [KEEPS_ATTENTION] = keep_attention, [KEEPS_EXPERTS] = keep_experts,
    [KEEPS_GATED] = keep_gated,
};

/* Checkpointing keeps what enters a layer. */
static void keep_layer_inputs(const Keeper *keeper) {
    const Step *step = keeper->step;
    const Pass *pass = keeper->pass;
    for (int k = 0; k < MOST_OPERANDS && step->operands[k] != NONE; k++) {
        int operand = step->operands[k];
        const Datum *datum = &pass->course->data.items[operand];
        bool enters = datum->layer != step->layer && datum->is_floating && datum->symbol_count;
        if (!enters || storage_of(pass, operand)->is_kept)
            continue;
        storage_of(pass, operand)->is_kept = true;
        need_add(pass->reckoning, step->site, USE_ACTIVATIONS, storage_bytes(pass, operand));
    }
}

/* Cross-entropy keeps the logarithms of the probabilities, and its backward pass makes two more
 * tensors of that size. A decoder's logits are widened to f32 first. */
static void keep_loss(Keeper *keeper, int datum) {
    const Pass *pass = keeper->pass;
    bool widens = keeper->work->mixed || pass->reckoning->fit->blueprint->form == FORM_DECODER;
    int size = widens ? MAX(pass->held[datum].size, F32_BYTES) : pass->held[datum].size;
    add_like(keeper, datum, size);
    need_at_least(&pass->reckoning->needs[keeper->step->site].usage.spike,
                  capped_mul(pass->elements[datum], INT64_C(2) * size));
}

/* Checkpointing would skip layers whose input needs no gradient, so transformers asks for one. */
static bool is_made_to_trace(const Keeper *keeper) {
    const Stock *weight = keeper->step->weight;
    return keeper->work->checkpointing && weight &&
           (weight->slot == SLOT_TOKEN_EMBEDDING || weight->slot == SLOT_STEM_1);
}

static void visit(Keeper *keeper) {
    const Step *step = keeper->step;
    const Pass *pass = keeper->pass;
    bool is_traced = trains_weight(keeper) || is_adapted(keeper) || is_made_to_trace(keeper);
    bool has_floating_result = false;
    for (int k = 0; k < MOST_OPERANDS; k++)
        is_traced |= needs_gradient(keeper, step->operands[k]);
    for (int i = step->first_result; i < step->first_result + step->result_count; i++) {
        pass->held[i].needs_gradient = is_traced && pass->course->data.items[i].is_floating;
        has_floating_result |= pass->held[i].needs_gradient;
    }
    if (recomputes(keeper))
        keep_layer_inputs(keeper);
    if (!has_floating_result)
        return;
    if (keepers[step->keeping])
        keepers[step->keeping](keeper);
    if (pass->held[step->first_result].is_logit &&
        pass->course->data.items[step->first_result].is_output)
        keep_loss(keeper, step->first_result);
}

static void read_settings(Keeper *keeper, const BlueprintStack *main) {
    const char *family = main->settings->family;
    keeper->has_wide_norms = words_listed(wide_norm_families, family);
    keeper->has_written_gelu =
        text_equal(setting_text(main->settings, SETTING_ACTIVATION), "gelu_new");
    keeper->drops_outputs = setting_real(main->settings, SETTING_DROPOUT, 0) > 0;
    keeper->drops_inside = setting_real(main->settings, SETTING_INNER_DROPOUT, 0) > 0;
}

void pass_keep_for_backward(const Pass *pass) {
    const Reckoning *reckoning = pass->reckoning;
    Keeper keeper = {
        .pass = pass, .work = reckoning->work, .product_size = reckoning->product->block_bytes};
    bool is_built = pass->course->graph->origin == ORIGIN_ARCHITECTURE;
    if (is_built && reckoning->fit->main)
        read_settings(&keeper, reckoning->fit->main);
    for (int i = 0; i < pass->course->steps.count; i++) {
        const Step *step = &pass->course->steps.items[i];
        if (keeper.step && keeper.step->layer != step->layer)
            keeper.recomputed = 0;
        keeper.step = step;
        visit(&keeper);
    }
    assume(reckoning, "Activations are what autograd keeps%s%s.",
           is_built ? " in transformers, with fused attention" : " of the graph's ops",
           keeper.work->checkpointing ? ": what enters each layer, and all outside the layers"
                                      : "");
    if (keeper.merges_experts)
        assume(reckoning, "PEFT adds adapters to a copy of each layer's experts, which is among "
                          "the activations.");
    if (keeper.unknown_type) {
        admit_unknown(reckoning, USE_ACTIVATIONS);
        assume(reckoning, "What autograd keeps of %s is not known.", keeper.unknown_type);
    }
}

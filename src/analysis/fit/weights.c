/* Weights, their gradients and the optimizer's state. */
#include "analysis/fit/reckoning.h"
#include "base/number.h"

enum { LEAST_FOR_8_BITS = 4096, BLOCK_OF_8_BITS = 256 };

typedef struct {
    const Reckoning *reckoning;
    Mixture *mixture;
    const DType *packed; /* what --dtype names */
    int64_t trained;     /* elements, on all devices together */
    int64_t frozen, widened;

    /* Whole, in the type that FSDP gathers them in. */
    int layer;
    int64_t this_layer, largest_layer, outside_layers;
} Tally;

static int64_t by_kv_heads(const Reckoning *reckoning, int64_t amount) {
    const BlueprintStack *main = reckoning->fit->main;
    int64_t heads = main && main->kv_heads > 0 ? main->kv_heads : reckoning->ranks;
    return portion(amount, ceil_div(heads, reckoning->ranks), heads);
}

int64_t stock_share(const Reckoning *reckoning, const Stock *stock, int64_t amount) {
    const BlueprintStack *main = reckoning->fit->main;
    if (reckoning->work->split != SPLIT_TENSOR || stock->cut == CUT_NOT)
        return amount;
    if (stock->cut == CUT_BY_KV_HEADS)
        return by_kv_heads(reckoning, amount);
    if (stock->cut != CUT_FUSED_QKV || !main || main->heads <= 0 || main->kv_heads <= 0)
        return ceil_div(amount, reckoning->ranks);
    int64_t all_heads = capped_add(main->heads, capped_mul(2, main->kv_heads));
    int64_t queries = portion(amount, main->heads, all_heads);
    return ceil_div(queries, reckoning->ranks) + by_kv_heads(reckoning, MAX(amount - queries, 0));
}

/* FSDP cuts the first axis, after padding it to a multiple of the ranks. */
static int64_t shard(const Reckoning *reckoning, int64_t amount, int64_t rows) {
    if (reckoning->work->split != SPLIT_FSDP || rows <= 0)
        return amount;
    return portion(amount, ceil_div(rows, reckoning->ranks), rows);
}

static int64_t on_device(const Reckoning *reckoning, const Stock *stock, int64_t amount) {
    const Tensor *tensor = model_tensor(reckoning->fit->question.model, stock->tensor);
    const Array *form = tensor_form(tensor);
    bool is_sharded = form->rank > 0 && tensor->kind != KIND_BUFFER;
    return shard(reckoning, stock_share(reckoning, stock, amount), is_sharded ? form->shape[0] : 0);
}

static int64_t packed_bytes(const Tally *tally, const Stock *stock) {
    const Packing *packing = tally->reckoning->work->packing;
    int64_t columns = packing->block_columns ? packing->block_columns : stock->inputs;
    int64_t blocks = ceil_div(stock->elements, columns);
    if (packing->block_rows > 1)
        blocks = stock->matrices * ceil_div(stock->outputs, packing->block_rows) *
                 ceil_div(stock->inputs, columns);
    return capped_add(dtype_bytes(tally->packed, stock->elements),
                      portion(blocks, packing->scale_bits, 8));
}

static int64_t held_bytes(const Tally *tally, const Stock *stock, bool trains) {
    const Reckoning *reckoning = tally->reckoning;
    const Packing *packing = reckoning->work->packing;
    if (!stock->is_floating)
        return stock->bytes;
    if (trains && reckoning->work->mixed)
        return dtype_bytes(DTYPE(F32), stock->elements);
    if (packing && packing->kind == PACKING_PLAIN)
        return dtype_bytes(tally->packed, stock->elements);
    if (tally->mixture)
        return dtype_bytes(mixture_type(tally->mixture, stock), stock->elements);
    if (packing && stock_is_packed(stock))
        return packed_bytes(tally, stock);
    bool is_widened = stock->is_quantized && (trains || packing);
    return is_widened ? dtype_bytes(reckoning->stream, stock->elements) : stock->bytes;
}

static int64_t state_bytes(Training training, int64_t elements, int64_t bytes, bool is_hidden) {
    if (training == TRAIN_SGD)
        return 0;
    if (training == TRAIN_MUON && is_hidden)
        return bytes;
    if (training != TRAIN_ADAMW_8BIT)
        return capped_mul(2, bytes);
    if (elements < LEAST_FOR_8_BITS)
        return elements * 2 * F32_BYTES;
    return capped_mul(2, capped_add(elements, F32_BYTES * ceil_div(elements, BLOCK_OF_8_BITS)));
}

/* For `count` tensors, of which a device has this much of each. */
static void add_trained(const Tally *tally, const Stock *stock, int64_t count, int64_t elements,
                        int64_t bytes) {
    const Reckoning *reckoning = tally->reckoning;
    bool is_hidden = stock->matrices && stock->slot != SLOT_HEAD && stock->slot != SLOT_CLASSIFIER;
    int64_t state = state_bytes(reckoning->work->training, elements, bytes, is_hidden);
    need_add(reckoning, stock->site, USE_GRADIENTS, capped_mul(count, bytes));
    need_add(reckoning, stock->site, USE_OPTIMIZER, capped_mul(count, state));
}

static void add_adapters(Tally *tally, const Stock *stock) {
    const Reckoning *reckoning = tally->reckoning;
    int64_t rank = reckoning->work->lora;
    int64_t count = capped_mul(stock->count, stock->matrices);
    int64_t first = capped_mul(rank, stock->inputs);
    int64_t second = capped_mul(rank, stock->outputs);
    if (stock->slot == SLOT_EXPERT_GATE || stock->slot == SLOT_EXPERT_UP)
        second = capped_mul(second, 2); /* PEFT fuses the two, with twice the rank */
    tally->trained = capped_add(tally->trained, capped_mul(count, capped_add(first, second)));
    if (stock->cut == CUT_INPUTS)
        first = stock_share(reckoning, stock, first);
    else
        second = stock_share(reckoning, stock, second);
    const int64_t halves[] = {shard(reckoning, first, rank),
                              shard(reckoning, second, stock->outputs)};
    for (int i = 0; i < COUNT_OF(halves); i++) {
        int64_t bytes = capped_mul(halves[i], F32_BYTES);
        need_add(reckoning, stock->site, USE_WEIGHTS, capped_mul(count, bytes));
        add_trained(tally, stock, count, halves[i], bytes);
    }
}

static void note_whole(Tally *tally, const Stock *stock, int64_t bytes) {
    if (stock->layer == NONE) {
        tally->outside_layers = capped_add(tally->outside_layers, bytes);
        return;
    }
    tally->this_layer = capped_add(stock->layer == tally->layer ? tally->this_layer : 0, bytes);
    tally->layer = stock->layer;
    need_at_least(&tally->largest_layer, tally->this_layer);
}

static void add_stock(Tally *tally, const Stock *stock) {
    const Reckoning *reckoning = tally->reckoning;
    const Workload *work = reckoning->work;
    bool trains = work->training && !work->lora && stock->is_learned;
    int64_t whole = held_bytes(tally, stock, trains);
    int64_t bytes = on_device(reckoning, stock, whole);
    int64_t elements = capped_mul(stock->count, stock->elements);
    if (stock->tied_site != NONE) {
        Need *need = &reckoning->needs[stock->site];
        if (stock->tied_site != stock->site && work->split == SPLIT_LAYERS) {
            need->copies = capped_add(need->copies, capped_mul(stock->count, bytes));
            need->copies_of = stock->tied_site;
        }
        return;
    }
    need_add(reckoning, stock->site, USE_WEIGHTS, capped_mul(stock->count, bytes));
    bool is_cast = trains && work->mixed;
    note_whole(tally, stock,
               is_cast ? dtype_bytes(reckoning->product, elements)
                       : capped_mul(stock->count, whole));
    if (trains) {
        add_trained(tally, stock, stock->count, on_device(reckoning, stock, stock->elements),
                    bytes);
        tally->trained = capped_add(tally->trained, elements);
        tally->widened = capped_add(tally->widened, stock->is_quantized ? elements : 0);
    } else if (work->lora && stock_is_adapted(reckoning->fit, stock)) {
        add_adapters(tally, stock);
    } else if (model_tensor(reckoning->fit->question.model, stock->tensor)->trainable ==
               TRAINABLE_NO) {
        tally->frozen = capped_add(tally->frozen, stock->matrices ? elements : 0);
    }
}

/* The running layer and the next, and what lies outside the layers, which stays all along. */
static void add_gathered(const Tally *tally) {
    const Reckoning *reckoning = tally->reckoning;
    int64_t bytes = capped_add(tally->outside_layers, capped_mul(2, tally->largest_layer));
    need_add(reckoning, 0, USE_ACTIVATIONS, bytes);
    if (reckoning->work->training && !reckoning->work->lora) /* a gradient before it is scattered */
        need_at_least(&reckoning->needs[0].usage.spike,
                      MAX(tally->outside_layers, tally->largest_layer));
    assume(reckoning,
           "FSDP shards each layer, and each device runs the whole batch. Activations include %s "
           "of gathered weights: two layers, and those outside the layers.",
           number_bytes(bytes).text);
}

static void explain_types(const Tally *tally) {
    const Reckoning *reckoning = tally->reckoning;
    const Workload *work = reckoning->work;
    const Packing *packing = work->packing;
    if (tally->mixture)
        assume(reckoning,
               "Weights are mixed as llama-quantize mixes %s: the head and some layers are wider, "
               "and norms are f32.",
               packing->name);
    else if (packing && packing->kind == PACKING_LINEAR)
        assume(reckoning, "Linear layers are %s, %s. Embeddings, the head and norms stay %s.",
               packing->name, packing->method, reckoning->stream->name);
    if (work->mixed && !work->lora)
        assume(reckoning, "Weights, gradients and state are f32, and products %s, as under %s.",
               reckoning->product->name,
               work->split == SPLIT_FSDP ? "FSDP's mixed precision" : "autocast");
    else if (tally->widened)
        assume(reckoning, "Quantized weights cannot be trained, so they are widened to %s.",
               packing ? packing->name : reckoning->stream->name);
    if (reckoning->fit->main && reckoning->fit->main->extra_layers)
        assume(reckoning, "Multi-token prediction layers are among the weights, though most "
                          "engines do not load them.");
    if (reckoning->fit->saved_state)
        assume(reckoning, "The %s of optimizer state in the checkpoint are left out.",
               number_bytes(reckoning->fit->saved_state).text);
}

static void explain_training(const Tally *tally) {
    static const char *const states[] = {
        [TRAIN_SGD] = "SGD has no momentum, which would take as much as the gradients",
        [TRAIN_ADAMW] = "AdamW keeps two moments in the dtype of the weights that it trains",
        [TRAIN_ADAMW_8BIT] = "8-bit AdamW keeps two bytes a parameter, and f32 for small tensors",
        [TRAIN_MUON] =
            "Muon keeps one momentum for each matrix; embeddings, the head and vectors use AdamW",
    };
    const Reckoning *reckoning = tally->reckoning;
    const Workload *work = reckoning->work;
    if (work->lora)
        assume(reckoning, "Every linear layer but the head has f32 adapters, as in PEFT's "
                          "all-linear. They count as weights.");
    else if (tally->frozen)
        assume(reckoning, "What the source records as frozen stays frozen.");
    assume(reckoning, "%s parameters are trained. %s.", number_scaled((double)tally->trained).text,
           states[work->training]);
    if (model_totals(reckoning->fit->question.model)->undecoded) {
        admit_unknown(reckoning, USE_GRADIENTS);
        admit_unknown(reckoning, USE_OPTIMIZER);
        assume(reckoning, "Packed weights that could not be decoded are not trained or adapted.");
    }
}

int64_t uneven_heads(const BlueprintStack *stack, int ranks) {
    if (stack->heads > 0 && stack->heads % ranks)
        return stack->heads;
    bool is_even =
        stack->kv_heads <= 0 || stack->kv_heads % ranks == 0 || ranks % stack->kv_heads == 0;
    return is_even ? 0 : stack->kv_heads;
}

static void explain_tensor_split(const Reckoning *reckoning) {
    const BlueprintStack *main = reckoning->fit->main;
    assume(reckoning, "Attention, MLPs, experts and the vocabulary are cut among the devices. "
                      "Each has all norms, routers, and weights of unknown role.");
    int64_t uneven = main ? uneven_heads(main, reckoning->ranks) : 0;
    const char *kind = main && uneven == main->heads ? "heads" : "KV heads";
    if (uneven) {
        assume(reckoning, "Engines refuse to cut %lld %s among %d devices.", (long long)uneven,
               kind, reckoning->ranks);
        add_caveat(reckoning->answer, "engines refuse to cut %lld %s among %d devices",
                   (long long)uneven, kind, reckoning->ranks);
    } else if (main && main->kv_heads > 0 && main->kv_heads < reckoning->ranks) {
        assume(reckoning, "There are fewer KV heads than devices, so each is held by several.");
    }
}

/* Why the source is not all that has to be loaded, or NULL. */
static const char *missing_weights(const Fit *fit) {
    bool has_adapters = false;
    bool has_layers = false;
    bool has_weights = false;
    for (int i = 0; i < fit->stocks.count; i++) {
        const Stock *stock = &fit->stocks.items[i];
        has_adapters |= stock->slot == SLOT_ADAPTER;
        has_layers |= stock->matrices && stock->layer != NONE;
        has_weights |= stock->elements > 1;
    }
    if (has_adapters && !has_layers)
        return "These are adapters. The model that they adapt is left out.";
    if (!has_weights)
        return "The source has no weights of a model.";
    if (fit->main && fit->main->is_partial && fit->main->place != NONE)
        return "The source has only some of the model's weights.";
    if (doubts_count(&fit->question.model->doubts, DOUBT_LEFT_OUT))
        return "Some files of weights were not opened, and are left out.";
    return NULL;
}

static void explain_missing(const Reckoning *reckoning) {
    const Fit *fit = reckoning->fit;
    const char *missing = missing_weights(fit);
    bool stays_packed = reckoning->work->packing && model_totals(fit->question.model)->undecoded;
    if (fit->has_unsized || missing || stays_packed)
        admit_unknown(reckoning, USE_WEIGHTS);
    if (missing)
        assume(reckoning, "%s", missing);
    if (stays_packed)
        assume(reckoning, "Packed weights that could not be decoded stay as they are stored.");
}

void reckon_weights(const Reckoning *reckoning) {
    const Fit *fit = reckoning->fit;
    const Workload *work = reckoning->work;
    Tally tally = {.reckoning = reckoning, .layer = NONE};
    if (work->packing)
        tally.packed = dtype_named(work->packing->type);
    if (work->packing && work->packing->kind == PACKING_GGML)
        tally.mixture = mixture_new(fit, work->packing);
    for (int i = 0; i < fit->stocks.count; i++)
        add_stock(&tally, &fit->stocks.items[i]);
    if (reckoning->answer)
        explain_missing(reckoning);
    explain_types(&tally);
    if (work->training)
        explain_training(&tally);
    if (work->split == SPLIT_FSDP && reckoning->ranks > 1)
        add_gathered(&tally);
    if (work->split == SPLIT_TENSOR && reckoning->ranks > 1)
        explain_tensor_split(reckoning);
    free(tally.mixture);
}

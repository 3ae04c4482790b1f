/* What a decoder keeps of the tokens that it has seen, layer by layer. */
#include "analysis/fit/course.h"
#include "base/number.h"

typedef struct {
    const Reckoning *reckoning;
    const DType *type;
    int64_t source_tokens; /* of the encoder, or NONE */
    int64_t unwindowed;    /* what sliding layers would add if they kept every token */
    int sliding, recurrent, unknown;
    int64_t window;
    bool has_latent, has_cross;
} Tally;

bool stack_has_cache(const BlueprintStack *stack) {
    return stack_reads_text(stack) && stack->form != FORM_ENCODER;
}

static const DType *cache_type(const Reckoning *reckoning) {
    if (reckoning->work->cache_dtype)
        return reckoning->work->cache_dtype;
    return reckoning->is_llama_cpp ? DTYPE(F16) : reckoning->stream;
}

/* Audio is padded to the encoder's length. Text is taken to be as long as the context. */
static int64_t source_tokens(const Reckoning *reckoning) {
    const Blueprint *blueprint = reckoning->fit->blueprint;
    for (int i = 0; i < blueprint->stacks.count; i++) {
        const BlueprintStack *stack = &blueprint->stacks.items[i];
        if (stack != blueprint->main && stack->scope == SETTINGS_OF_AUDIO)
            return stack->context;
        if (stack != blueprint->main && stack->scope == SETTINGS_OF_VISION) {
            int64_t image = setting_int(stack->settings, SETTING_IMAGE_SIZE, 0);
            int64_t patch = setting_int(stack->settings, SETTING_PATCH_SIZE, 0);
            bool is_known = image > 0 && patch > 0 && blueprint->form == FORM_PAIR;
            return is_known ? capped_add(capped_mul(image / patch, image / patch), 1) : NONE;
        }
    }
    const Course *course = reckoning->fit->course;
    return course && course->source_tokens ? course->source_tokens : reckoning->work->context;
}

/* Tensor parallelism deals out whole heads. A latent cache belongs to them all. */
static int64_t own_heads(const Reckoning *reckoning, const BlueprintLayer *layer,
                         int64_t elements) {
    if (reckoning->work->split != SPLIT_TENSOR || layer->kv_rank != NONE)
        return elements;
    int64_t heads = layer->kv_heads > 0 ? layer->kv_heads : reckoning->ranks;
    return portion(elements, ceil_div(heads, reckoning->ranks), heads);
}

static int64_t bytes_of_tokens(const Tally *tally, const BlueprintLayer *layer, int64_t elements,
                               int64_t tokens) {
    int64_t own = own_heads(tally->reckoning, layer, elements);
    int64_t all = capped_mul(tokens, workload_batch(tally->reckoning->work));
    return dtype_bytes(tally->type, capped_mul(own, all));
}

static int64_t state_bytes(const Reckoning *reckoning, const BlueprintLayer *layer) {
    int64_t columns = reckoning->is_llama_cpp ? MAX(layer->conv_kernel - 1, 0) : layer->conv_kernel;
    int64_t conv = dtype_bytes(reckoning->stream, capped_mul(layer->conv_channels, columns));
    int64_t bytes = capped_add(conv, dtype_bytes(DTYPE(F32), layer->state));
    if (reckoning->work->split == SPLIT_TENSOR)
        bytes = ceil_div(bytes, reckoning->ranks);
    return capped_mul(bytes, workload_batch(reckoning->work));
}

static int64_t layer_bytes(Tally *tally, const BlueprintLayer *layer) {
    const Reckoning *reckoning = tally->reckoning;
    int64_t context = reckoning->work->context;
    int64_t elements = capped_add(layer->cached_keys, layer->cached_values);
    int64_t tokens = context;
    if (layer->reach != REACH_FULL && layer->window > 0 && elements) {
        tokens = MIN(context, layer->window - 1); /* the token that runs completes the window */
        tally->sliding++;
        tally->window = MAX(tally->window, layer->window);
        tally->unwindowed = capped_add(tally->unwindowed,
                                       bytes_of_tokens(tally, layer, elements, context - tokens));
    }
    int64_t bytes = bytes_of_tokens(tally, layer, elements, tokens);
    tally->has_latent |= layer->kv_rank != NONE;
    tally->has_cross |= layer->cached_cross > 0;
    int64_t crossed = MAX(tally->source_tokens, 0);
    bytes = capped_add(bytes, bytes_of_tokens(tally, layer, layer->cached_cross, crossed));
    if (layer->recurrence == RECURRENCE_NONE)
        return bytes;
    tally->recurrent++;
    return capped_add(bytes, state_bytes(reckoning, layer));
}

static void explain(const Tally *tally) {
    const Reckoning *reckoning = tally->reckoning;
    int layers = reckoning->fit->main->layer_count;
    bool lacks_source = tally->has_cross && tally->source_tokens == NONE;
    bool grows = tally->recurrent < layers || tally->has_cross;
    if (tally->unknown || !layers || lacks_source || (grows && !reckoning->work->context))
        admit_unknown(reckoning, USE_CACHE);
    if (tally->unknown)
        assume(reckoning, "What %d of the %d layers cache is not known, and is left out.",
               tally->unknown, layers);
    if (tally->sliding && tally->unwindowed)
        assume(reckoning,
               "%d of the %d layers keep a window of %s tokens, as in transformers. llama.cpp "
               "keeps 512 more; with --swa-full, and in some families, it keeps every token, "
               "which takes %s more.",
               tally->sliding, layers, number_grouped(tally->window).text,
               number_bytes(tally->unwindowed).text);
    if (tally->has_latent)
        assume(reckoning, "The cache holds latent keys and values, not those of each head.%s",
               reckoning->work->split == SPLIT_TENSOR ? " Each device has all of it." : "");
    if (tally->recurrent)
        assume(reckoning, "%d of the %d layers keep a state of fixed size, in f32.",
               tally->recurrent, layers);
    if (lacks_source)
        assume(reckoning, "The length of the encoder's output is not known, so the cache of "
                          "cross-attention is left out.");
    else if (tally->has_cross && tally->source_tokens)
        assume(reckoning, "Cross-attention caches %s tokens of the encoder.",
               number_grouped(tally->source_tokens).text);
}

void reckon_cache(const Reckoning *reckoning) {
    const Fit *fit = reckoning->fit;
    const BlueprintStack *stack = fit->main;
    if (reckoning->work->cache_dtype && (reckoning->work->training || !fit->generates))
        assume(reckoning, "No cache is counted, so --cache-dtype is not applied.");
    if (reckoning->work->training)
        return;
    if (fit->lacks_cache)
        admit_unknown(reckoning, USE_CACHE);
    bool is_understood = stack && stack->form != FORM_UNKNOWN;
    if (!is_understood && !fit->generates && reckoning->work->context && !fit->course) {
        admit_unknown(reckoning, USE_CACHE);
        assume(reckoning, "This is not a known kind of decoder, so no KV cache is counted.");
    }
    if (!stack || !fit->generates)
        return;
    Tally tally = {reckoning, cache_type(reckoning), source_tokens(reckoning), .window = 0};
    int site = 0;
    for (int i = 0; i < stack->layer_count; i++) {
        const BlueprintLayer *layer = &stack->layers[i];
        if (layer->module != NONE)
            site = MAX(module_site(fit, layer->module), 0);
        if (layer->reach == REACH_UNKNOWN || layer->cached_keys == NONE)
            tally.unknown++;
        else
            need_add(reckoning, site, USE_CACHE, layer_bytes(&tally, layer));
    }
    if (reckoning->answer)
        reckoning->answer->cache_type = tally.type;
    explain(&tally);
}

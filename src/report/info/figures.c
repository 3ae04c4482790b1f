#include "report/info/figures.h"

const char *const stack_modality_names[] = {
    [MODALITY_TEXT] = "text", [MODALITY_IMAGE] = "image", [MODALITY_AUDIO] = "audio"};

const char *const form_names[] = {
    [FORM_DECODER] = "decoder", [FORM_ENCODER] = "encoder", [FORM_PAIR] = "encoder-decoder"};

Stages overview_stages(const Blueprint *blueprint) {
    Stages stages = {.narrowest = INT64_MAX, .widest = NONE};
    for (int i = 0; i < blueprint->stacks.count; i++) {
        const BlueprintStack *stack = &blueprint->stacks.items[i];
        if (stack->scope != blueprint->main->scope)
            continue;
        stages.count++;
        stages.layers += stack->layer_count;
        stages.narrowest = MIN(stages.narrowest, stack->width);
        stages.widest = MAX(stages.widest, stack->width);
    }
    return stages;
}

int64_t overview_cache_bytes(const Blueprint *blueprint, int64_t elements) {
    return elements == NONE ? NONE : capped_mul(elements, blueprint->cache_dtype->block_bytes);
}

int64_t overview_state_bytes(const Blueprint *blueprint, const CacheSize *cache) {
    if (cache->state == NONE)
        return NONE;
    return capped_add(overview_cache_bytes(blueprint, cache->conv),
                      capped_mul(cache->state, sizeof(float)));
}

/* Keras 3 stores the layers that a custom one holds by the alphabet. Those with the names that
 * KerasHub gives to the parts of a transformer are put in the order of a forward pass. */
#include "formats/keras/reading.h"

#include <strings.h>

#define OTHERS "" /* such as a mixture of experts */

typedef struct {
    const char *name;
    enum { ALWAYS, IF_NORMS_LEAD, IF_NORMS_FOLLOW } holds;
} Step;

// clang-format off
static const Step steps[] = {
    {"pre_attention_norm", ALWAYS}, {"pre_attention_layernorm", ALWAYS},
    {"self_attention_layernorm", ALWAYS}, {"self_attention_layer_norm", IF_NORMS_LEAD},
    {"query", ALWAYS}, {"query_norm", ALWAYS}, {"query_dense_layernorm", ALWAYS},
    {"key", ALWAYS}, {"key_norm", ALWAYS}, {"key_dense_layernorm", ALWAYS},
    {"value", ALWAYS}, {"attention_output", ALWAYS},
    {"attention", ALWAYS}, {"self_attention", ALWAYS}, {"self_attention_layer", ALWAYS},
    {"self_attention_layer_norm", IF_NORMS_FOLLOW},
    {"post_attention_norm", ALWAYS}, {"post_attention_layernorm", ALWAYS},
    {"cross_attention_layer_norm", IF_NORMS_LEAD}, {"cross_attention", ALWAYS},
    {"cross_attention_layer_norm", IF_NORMS_FOLLOW},
    {"pre_ffw_norm", ALWAYS}, {"feedforward_layernorm", ALWAYS},
    {"feedforward_layer_norm", IF_NORMS_LEAD},
    {OTHERS, ALWAYS},
    {"ffw_gating", ALWAYS}, {"ffw_gating_2", ALWAYS}, {"ffw_linear", ALWAYS},
    {"feedforward_gate_dense", ALWAYS}, {"feedforward_intermediate_dense", ALWAYS},
    {"feedforward_output_dense", ALWAYS},
    {"post_ffw_norm", ALWAYS}, {"feedforward_layer_norm", IF_NORMS_FOLLOW},
};
// clang-format on

static int step_of(const char *name, bool norms_lead) {
    for (int i = 0; i < COUNT_OF(steps); i++)
        if (steps[i].holds != (norms_lead ? IF_NORMS_FOLLOW : IF_NORMS_LEAD) &&
            text_equal(steps[i].name, name))
            return i;
    return NONE;
}

/* A backbone's config does not list its blocks, so its family tells. */
static bool do_norms_lead(const Layer *block) {
    static const char *const families[] = {"GPT2", "OPT", "Whisper", "CLIP", "T5"};
    const cJSON *told = json_get(block->config, "normalize_first");
    if (told)
        return cJSON_IsTrue(told);
    for (const Layer *at = block; at; at = at->parent)
        for (int i = 0; at->class_name && i < COUNT_OF(families); i++)
            if (strncasecmp(at->class_name, families[i], strlen(families[i])) == 0)
                return true;
    return false;
}

/* A list has an order of its own, and one known name says nothing of the others. */
static bool is_block(const Layer *layer) {
    int known = 0;
    for (const Layer *inner = layer->first; inner; inner = inner->next) {
        if (!inner->attribute)
            return false;
        known += step_of(inner->name, true) != NONE;
    }
    return known > 1;
}

static void order_block(Layer *block) {
    bool norms_lead = do_norms_lead(block);
    Layer *first[COUNT_OF(steps)] = {0}, *last[COUNT_OF(steps)] = {0};
    for (Layer *inner = block->first; inner; inner = inner->next) {
        int step = step_of(inner->name, norms_lead);
        if (step == NONE)
            step = step_of(OTHERS, norms_lead);
        *(last[step] ? &last[step]->next : &first[step]) = inner;
        last[step] = inner;
    }
    Layer **link = &block->first;
    for (int step = 0; step < COUNT_OF(steps); step++) {
        if (!first[step])
            continue;
        *link = first[step];
        block->last = last[step];
        link = &last[step]->next;
    }
    *link = NULL;
}

void order_blocks(Keras *keras) {
    for (int i = 0; i < keras->layers.count; i++)
        if (is_block(keras->layers.items[i]))
            order_block(keras->layers.items[i]);
}

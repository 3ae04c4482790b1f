/* An adapter names a weight as the model in memory did, which a checkpoint may not. Both names
 * become a *key*: with underscores for dots, as kohya writes them, and without what only wraps. */
#include "source/adapter/patches.h"

/* At the start of a name, as often as one is found. The first that fits counts. */
static const struct {
    const char *start, *kept;
} wrappers[] = {
    {"text_encoder_2_", "te2_"},
    {"text_encoder_3_", "te3_"},
    {"text_encoder_", "te1_"},
    {"cond_stage_model_", "te1_"},
    {"conditioner_embedders_0_", "te1_"},
    {"lora_te_", "te1_"},
    {"lora_te1_", "te1_"},
    {"lora_te2_", "te2_"},
    {"lora_te3_", "te3_"},
    {"language_model_lm_head_", "lm_head_"},
    {"language_model_", "language_"},
    {"lora_", ""},
    {"unet_", ""},
    {"diffusion_model_", ""},
    {"transformer_", ""},
    {"text_model_", ""},
    {"vision_tower_", "tower_"},
    {"base_model_", ""},
    {"model_", ""},
    {"module_", ""},
    {"_orig_mod_", ""},
    {"bert_", ""},
    {"roberta_", ""},
    {"distilbert_", ""},
    {"deberta_", ""},
    {"electra_", ""},
    {"vit_", ""},
    {"gpt_neox_", ""},
};

static const char *skip_wrappers(const char *name, Text *key) {
    for (int i = 0; i < COUNT_OF(wrappers); i++)
        if (text_starts(name, wrappers[i].start)) {
            text_add(key, wrappers[i].kept);
            name += strlen(wrappers[i].start);
            i = NONE;
        }
    return name;
}

/* Stable Diffusion's own names for the attention of its U-Net, which has three blocks to a level,
 * become those of diffusers. Returns the rest of the name. */
static const char *rename_attention(const char *name, Text *key) {
    if (text_starts(name, "middle_block_1_")) {
        text_add(key, "mid_block_attentions_0_");
        return name + strlen("middle_block_1_");
    }
    bool is_down = text_starts(name, "input_blocks_");
    if (!is_down && !text_starts(name, "output_blocks_"))
        return name;
    char *rest;
    long block = strtol(strstr(name, "blocks_") + strlen("blocks_"), &rest, 10);
    if (block < 0 || !text_starts(rest, "_1_") || text_starts(rest, "_1_conv_"))
        return name;
    if (is_down)
        block--;
    text_addf(key, "%s_blocks_%ld_attentions_%ld_", is_down ? "down" : "up", block / 3, block % 3);
    return rest + strlen("_1_");
}

static const char *key_of(Arena *arena, const char *path) {
    Text flat = {0};
    text_add(&flat, path);
    for (size_t i = 0; i < flat.length; i++)
        if (flat.data[i] == '.')
            flat.data[i] = '_';
    Text key = {0};
    const char *rest = rename_attention(skip_wrappers(text_string(&flat), &key), &key);
    const char *whole = arena_printf(arena, "%s%s", text_string(&key), rest);
    text_free(&key);
    text_free(&flat);
    return whole;
}

static void index_base(Matcher *matcher) {
    Text path = {0};
    for (int i = 0; i < model_tensor_count(matcher->base); i++) {
        const Tensor *tensor = model_tensor(matcher->base, i);
        if (tensor->piece_of != NONE)
            continue;
        const char *key = key_of(matcher->arena, tensor_peek_name(tensor, &path));
        int *place = map_at(&matcher->by_key, key);
        *place = *place == NONE ? i : MATCH_SEVERAL;
    }
    text_free(&path);
}

int matcher_find(Matcher *matcher, const char *path) {
    int tensor = model_find_named(matcher->base, path);
    if (tensor != NONE && model_tensor(matcher->base, tensor)->piece_of == NONE)
        return tensor;
    if (!matcher->by_key.keys.count)
        index_base(matcher);
    return map_get(&matcher->by_key, key_of(matcher->arena, path));
}

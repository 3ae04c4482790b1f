#include "architecture/gguf/conversion.h"

#include "architecture/words.h"

/* Each is tested against the converter. Others may have changes of their own, so none is guessed.
 */
static const struct {
    const char *architectures;
    unsigned changes;
} converters[] = {
    {"llama arcee granite granitemoe mistral3 olmo smollm3", CHANGE_INTERLEAVED},
    {"cohere2 command-r exaone4 olmo2 olmoe phi2 phi3 stablelm starcoder2", 0},
    {"qwen2 qwen2moe qwen2vl qwen3 qwen3moe qwen3vl", 0},
    {"gemma gemma2", CHANGE_SHIFTED},
    {"gemma3", CHANGE_SHIFTED | CHANGE_FEWER_TOKENS},
    {"gpt2", CHANGE_TRANSPOSED},
    {"gptneox bloom", CHANGE_GATHERED},
    {"deepseek2", CHANGE_LATENT_SPLIT | CHANGE_NO_EXTRA_LAYERS},
    {"gpt-oss", CHANGE_EXPERTS_TURNED},
    {"bert", CHANGE_FEWER_POSITIONS | CHANGE_NO_PRETRAINING},
    {"t5 t5encoder", CHANGE_TWO_STACKS},
};

Conversion conversion_of(const ModelPart *part) {
    Conversion conversion = {.keys = meta_find(part->metadata, "gguf")};
    const char *name = meta_text(conversion.keys, "general.architecture");
    conversion.architecture = name ? name : "";
    for (int i = 0; i < COUNT_OF(converters); i++)
        if (words_listed(converters[i].architectures, name)) {
            conversion.is_known = true;
            conversion.changes = converters[i].changes;
        }
    return conversion;
}

int64_t conversion_setting(const Conversion *conversion, const char *key, int64_t otherwise) {
    Text whole = {0};
    text_addf(&whole, "%s.%s", conversion->architecture, key);
    int64_t value = meta_int(conversion->keys, text_string(&whole), otherwise);
    text_free(&whole);
    return value;
}

int64_t conversion_head_rows(const Conversion *conversion, Slot slot, int64_t rows, int parts) {
    int64_t heads = conversion_setting(conversion, "attention.head_count", 0);
    if (slot == SLOT_KEY)
        heads = conversion_setting(conversion, "attention.head_count_kv", heads);
    bool fits = heads > 0 && rows % heads == 0 && rows / heads % parts == 0;
    return fits ? rows / heads : 0;
}

bool original_may_be_tied(const Model *original) {
    return !text_equal(meta_text(model_whole(original)->config, "tie_word_embeddings"), "false");
}

#include "source/adapter/patches.h"

#include <math.h>

/* Where kohya's underscores leave no other sign of where a module's own name starts. */
static const char *const short_words[] = {"q", "k", "v", "in", "out", "proj", NULL};

static size_t word_start(const char *name, size_t end, char separator) {
    while (end && name[end - 1] != separator)
        end--;
    return end;
}

/* "q_proj", and "to_out.0" with its number. */
static const char *target_of(Arena *arena, const char *module) {
    bool is_flat = text_starts(module, "lora_") && !strchr(module, '.');
    char separator = is_flat ? '_' : '.';
    size_t end = strlen(module);
    size_t start = word_start(module, end, separator);
    while (start) {
        const char *word = arena_substring(arena, module + start, end - start);
        bool is_short = is_flat && text_index(word, short_words) != NONE;
        bool ends_a_name = is_flat && text_equal(module + start + strlen(word), "_proj");
        if (!text_is_digit(*word) && (!is_short || ends_a_name))
            break;
        end = start - 1;
        start = word_start(module, end, separator);
    }
    return module + start;
}

static void add_patches(AdapterSummary *summary, const Adapter *adapter) {
    Map seen = {0};
    summary->targets = arena_array(adapter->arena, const char *, adapter->patches.count);
    for (int i = 0; i < adapter->patches.count; i++) {
        const Patch *patch = &adapter->patches.items[i];
        summary->ranks[0] = i ? MIN(summary->ranks[0], patch->rank) : patch->rank;
        summary->ranks[1] = MAX(summary->ranks[1], patch->rank);
        if (!summary->refusal) {
            summary->alphas[0] = fmin(summary->alphas[0], patch->alpha);
            summary->alphas[1] = fmax(summary->alphas[1], patch->alpha);
        }
        if (patch->shares[SHARE_LENGTHS])
            summary->kind = patch->is_stabilized ? "rsDoRA" : "DoRA";
        else if (patch->is_stabilized)
            summary->kind = "rsLoRA";
        const char *target = target_of(adapter->arena, patch->module);
        int *place = map_at(&seen, target);
        if (*place == NONE) {
            *place = summary->target_count;
            summary->targets[summary->target_count++] = target;
        }
    }
    map_free(&seen);
}

static const char *base_of(const Adapter *adapter, const Meta *header) {
    const char *names[] = {meta_text(adapter->config, "base_model_name_or_path"),
                           meta_text(adapter->gguf, "general.base_model.0.repo_url"),
                           meta_text(adapter->gguf, "general.base_model.0.name"),
                           meta_text(header, "ss_sd_model_name"),
                           meta_text(header, "ss_base_model_version")};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (names[i] && *names[i])
            return names[i];
    return NULL;
}

/* kohya's trainer repeats in the header what its tensors hold, unless convolutions have another. */
static void add_alpha_of_header(AdapterSummary *summary, const Meta *header) {
    const char *text = meta_text(header, "ss_network_alpha");
    const char *more = meta_text(header, "ss_network_args");
    if (!text || !text_is_digit(*text) || (more && strstr(more, "alpha")))
        return;
    summary->alphas[0] = strtod(text, NULL);
    summary->alphas[1] = summary->alphas[0];
}

AdapterSummary adapter_summarize(const Model *model, Arena *arena) {
    AdapterSummary summary = {.kind = "LoRA", .alphas = {NAN, NAN}};
    Adapter adapter;
    Error error;
    if (!adapter_read(&adapter, model, arena, &error))
        summary.refusal = arena_string(arena, error.text);
    const Meta *header = meta_find(model_whole(model)->metadata, "safetensors");
    summary.base = base_of(&adapter, header);
    if (adapter.kind) {
        summary.kind = adapter.kind;
    } else {
        add_patches(&summary, &adapter);
        summary.saved = adapter.saved.count;
        if (isnan(summary.alphas[0]))
            add_alpha_of_header(&summary, header);
    }
    adapter_free(&adapter);
    return summary;
}

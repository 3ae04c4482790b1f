#include "formats/deepspeed/names.h"

#include "base/limits.h"
#include "base/text.h"
#include "formats/deepspeed/deepspeed.h"

static bool skip_word(const char **at, const char *word) {
    if (!text_starts(*at, word))
        return false;
    *at += strlen(word);
    return true;
}

/* Reads "WORD12_", and moves past it. NONE if that is not what comes. */
static int read_field(const char **at, const char *word) {
    const char *next = *at;
    if (!skip_word(&next, word) || !text_is_digit(*next))
        return NONE;
    int number = 0;
    while (text_is_digit(*next) && number < LIMIT_FILES)
        number = number * 10 + *next++ - '0';
    if (number >= LIMIT_FILES || *next != '_')
        return NONE;
    *at = next + 1;
    return number;
}

ZeroName zero_name_parse(const char *name) {
    ZeroName parsed = {.content = ZERO_OTHER};
    skip_word(&name, "bf16_");
    parsed.rank = read_field(&name, "zero_pp_rank_");
    read_field(&name, "layer_");
    bool of_experts =
        read_field(&name, "expert_") != NONE || read_field(&name, "expp_rank_") != NONE;
    parsed.slice = read_field(&name, "mp_rank_");
    if (parsed.slice == NONE)
        return parsed;
    if (text_equal(name, "model_states.pt"))
        parsed.content = of_experts ? ZERO_EXPERT : ZERO_MODEL;
    else if (text_equal(name, "optim_states.pt") && of_experts)
        parsed.content = ZERO_EXPERT_OPTIMIZER;
    else if (text_equal(name, "optim_states.pt") && parsed.rank != NONE)
        parsed.content = ZERO_OPTIMIZER;
    return parsed;
}

bool zero_names_layer(const char *name) {
    return skip_word(&name, "layer_") && text_is_digit(*name) &&
           text_ends(name, "-model_states.pt");
}

const char *zero_name_spell(Arena *arena, ZeroName name) {
    const char *content = name.content == ZERO_MODEL ? "model" : "optim";
    const char *rank = name.rank == NONE ? "" : arena_printf(arena, "zero_pp_rank_%d_", name.rank);
    return arena_printf(arena, "%smp_rank_%02d_%s_states.pt", rank, name.slice, content);
}

/* One mp_rank_00_model_states.pt without the others is a whole checkpoint of the ordinary kind. */
const char *deepspeed_folder_file(FolderListing folder) {
    const char *model = NULL;
    const char *other = NULL;
    int files = 0;
    bool has_ranks = false;
    for (int i = 0; i < folder.count; i++) {
        const FolderEntry *entry = &folder.items[i];
        ZeroName name = zero_name_parse(entry->name);
        if (zero_names_layer(entry->name))
            files++;
        if (name.content == ZERO_OTHER || entry->kind != ENTRY_FILE)
            continue;
        files++;
        has_ranks = has_ranks || name.rank != NONE;
        if (name.content == ZERO_MODEL && !model)
            model = entry->name;
        other = entry->name;
    }
    if (files < 2 && !has_ranks)
        return NULL;
    return model ? model : other;
}

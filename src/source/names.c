#include "source/names.h"

#include "formats/numbering.h"
#include "formats/refusals.h"

#include <ctype.h>

enum { RARE_PREFERENCE = 1000 };

int names_usual_stem(const char *stem) {
    static const char *const stems[] = {
        "model", "diffusion_pytorch_model", "pytorch_model", "adapter_model", "consolidated", NULL};
    return text_index(stem, stems);
}

bool names_is_number(const char *word) {
    return *word && !word[strspn(word, "0123456789")];
}

/* All beyond ASCII is taken for letters. */
static bool is_in_word(char byte) {
    return (unsigned char)byte >= 0x80 || isalnum((unsigned char)byte);
}

const char **names_words(Arena *arena, const char *name) {
    const char **words = arena_array(arena, const char *, strlen(name) / 2 + 2);
    char *copy = arena_string(arena, name);
    int count = 0;
    for (char *at = copy; *at; at++) {
        if (!is_in_word(*at)) {
            *at = '\0';
            continue;
        }
        if (at == copy || !at[-1])
            words[count++] = at;
        if (*at >= 'A' && *at <= 'Z')
            *at += 'a' - 'A';
    }
    return words;
}

/* "rng_state" for rng_state_3. */
static const char *join_without_numbers(Arena *arena, const char **words) {
    const char *joined = "";
    for (; *words; words++)
        if (!names_is_number(*words))
            joined = *joined ? arena_printf(arena, "%s_%s", joined, *words) : *words;
    return joined;
}

bool names_training_state(const char *name) {
    static const char *const sure_words[] = {"optimizer", "optimizers", "optim", "rng", NULL};
    static const char *const whole_names[] = {"scheduler",
                                              "lr_scheduler",
                                              "scaler",
                                              "grad_scaler",
                                              "sampler",
                                              "dataloader",
                                              "dl_state_dict",
                                              "training_args",
                                              "trainer_state",
                                              "training_state",
                                              "opt_state",
                                              "adam_state",
                                              "random_states",
                                              "recipe_state",
                                              "custom_checkpoint",
                                              "extra_state_world_size_rank",
                                              NULL};
    Arena scratch = {0};
    const char **words = names_words(&scratch, name);
    bool is_state = text_index(join_without_numbers(&scratch, words), whole_names) != NONE;
    for (int i = 0; words[i]; i++)
        if (text_index(words[i], sure_words) != NONE)
            is_state = true;
    if (text_index("model", words) != NONE) /* as in Megatron's model_optim_rng.pt */
        is_state = false;
    arena_free(&scratch);
    return is_state;
}

/* Cuts "-00001-of-00002" out of a name. False if it has no such thing. */
static bool remove_numbering(char *name, int *total) {
    Numbering numbering;
    if (!numbering_parse(name, &numbering))
        return false;
    *total = numbering.total;
    const char *rest = text_find_or_end(numbering.suffix, '.');
    memmove(name + MAX(numbering.stem_length - 1, 0), rest, strlen(rest) + 1);
    return true;
}

/* Cuts "model.safetensors.index.fp16.json" down to "model.safetensors". False for other names. */
static bool remove_index_ending(char *name, const char **variant) {
    char *index = strstr(name, ".index.");
    if (!index || !text_ends(name, ".json"))
        return false;
    *strrchr(name, '.') = '\0';
    *index = '\0';
    if (index[strlen(".index")])
        *variant = index + strlen(".index.");
    return true;
}

/* Cuts "model.fp16" down to "model". consolidated.01 is no variant, but one rank's share. */
static void remove_variant(char *stem, const char **variant) {
    char *dot = strchr(stem, '.');
    if (!dot)
        return;
    const char *rest = dot + 1;
    *dot = '\0';
    if (*rest && !names_is_number(rest) && names_usual_stem(stem) != NONE)
        *variant = rest;
    else
        *dot = '.';
}

static Role role_of_weights(const WeightsFile *file) {
    if (file->preference == NONE)
        return 0;
    return formats_is_second_choice(file->preference) ? ROLE_SECOND : ROLE_WEIGHTS;
}

/* 0 for a file that has none. `name` has lost its numbering or the ending of an index. */
static Role find_role(const WeightsFile *file, char *name) {
    if (refusal_names_weights(file->path))
        return ROLE_FOREIGN;
    if (text_equal(name, TRAINING_LOG))
        return ROLE_STATE;
    char *dot = strrchr(name, '.');
    if (!dot)
        return role_of_weights(file);
    if (formats_has_rare_extension(name))
        return ROLE_RARE;
    bool is_unfinished = refusal_names_unfinished(name);
    if (file->contents == CONTENTS_UNKNOWN && !is_unfinished)
        return 0;
    *dot = '\0';
    if (is_unfinished)
        return formats_preference(name) == NONE ? 0 : ROLE_UNFINISHED;
    if (file->contents != CONTENTS_MODEL &&
        (names_training_state(name) || formats_is_training_state(file->entry->name)))
        return ROLE_STATE;
    return role_of_weights(file);
}

static bool read_name(Arena *arena, const char *folder, const FolderEntry *entry,
                      WeightsFile *file) {
    if (entry_is_hidden(entry) || entry->kind == ENTRY_FOLDER)
        return false;
    char *stem = arena_string(arena, entry->name);
    *file =
        (WeightsFile){.entry = entry, .path = path_join(arena, folder, entry->name), .stem = stem};
    if (remove_index_ending(stem, &file->variant))
        file->form = INDEX;
    else if (remove_numbering(stem, &file->total))
        file->form = NUMBERED_PART;
    file->preference = formats_preference(stem);
    file->contents = formats_contents(stem);
    file->role = find_role(file, stem);
    if (!file->role)
        return false;
    if (file->role == ROLE_RARE) {
        *strrchr(stem, '.') = '\0';
        file->preference = RARE_PREFERENCE;
    }
    remove_variant(stem, &file->variant);
    bool has_parts = file->preference != NONE && file->role != ROLE_RARE;
    file->set = has_parts ? arena_printf(arena, "%s/%s/%d", stem,
                                         file->variant ? file->variant : "", file->preference)
                          : entry->name;
    return true;
}

static void find_whole_sets(WeightsFiles files) {
    Map counts = {0};
    for (int i = 0; i < files.count; i++) {
        const WeightsFile *file = &files.items[i];
        int *count = map_entry(&counts, file->total, file->set, strlen(file->set));
        *count = MAX(*count, 0) + 1;
    }
    for (int i = 0; i < files.count; i++) {
        WeightsFile *file = &files.items[i];
        int count = map_find(&counts, file->total, file->set, strlen(file->set));
        file->is_whole = file->form == NUMBERED_PART && count >= file->total;
    }
    map_free(&counts);
}

WeightsFiles names_read(Arena *arena, const char *folder, FolderListing listing) {
    VEC(WeightsFile) found = {0};
    for (int i = 0; i < listing.count; i++) {
        WeightsFile file;
        if (read_name(arena, folder, &listing.items[i], &file))
            vec_push(&found, file);
    }
    WeightsFiles files = {arena_copy_vec(arena, &found), found.count};
    vec_free(&found);
    find_whole_sets(files);
    return files;
}

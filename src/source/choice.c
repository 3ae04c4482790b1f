/* Chooses among the weights in one folder, by their names. */
#include "formats/numbering.h"
#include "source/opening.h"

/* In order of preference. */
static const char *const usual_stems[] = {
    "model", "diffusion_pytorch_model", "pytorch_model", "adapter_model", "consolidated", NULL};

/* A set of weights, such as model.fp16.safetensors or all of model-*-of-*.bin. */
typedef struct {
    const char *name, *stem, *variant;
    int preference; /* for its extension */
    enum { ONE_FILE, NUMBERED_PART, INDEX } form;
} Weights;

typedef VEC(Weights) WeightsList;

/* Cuts "-00001-of-00002" out of a name. False if it has no such thing. */
static bool remove_numbering(char *name) {
    Numbering numbering;
    if (!numbering_parse(name, &numbering))
        return false;
    const char *rest = strchrnul(numbering.suffix, '.');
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
    bool is_rank = !rest[strspn(rest, "0123456789")];
    *dot = '\0';
    if (!is_rank && text_index(stem, usual_stems) != NONE)
        *variant = rest;
    else
        *dot = '.';
}

/* False unless the entry is named as weights are. */
static bool parse_name(Arena *arena, const FolderEntry *entry, Weights *weights) {
    if (entry_is_hidden(entry))
        return false;
    char *stem = arena_string(arena, entry->name);
    *weights = (Weights){.name = entry->name, .stem = stem};
    if (remove_index_ending(stem, &weights->variant))
        weights->form = INDEX;
    else if (remove_numbering(stem))
        weights->form = NUMBERED_PART;
    weights->preference = formats_preference(stem);
    if (weights->preference == NONE)
        return false;
    *strrchr(stem, '.') = '\0';
    remove_variant(stem, &weights->variant);
    return true;
}

bool names_weights(FolderListing listing) {
    Arena scratch = {0};
    bool found = false;
    for (int i = 0; i < listing.count && !found; i++)
        found = parse_name(&scratch, &listing.items[i], &(Weights){0});
    arena_free(&scratch);
    return found;
}

static void note_unopened(const Opening *opening, const char *folder, const Weights *weights) {
    const char *path = opening_join(opening, folder, weights->name);
    vec_push(&opening->model->spares, {path, SPARE_ALTERNATIVE});
    model_add_doubt(opening->model, DOUBT_LEFT_OUT, 1,
                    "%s is in the folder too; name it to open it", path);
}

/* Of two files of one set, the one to open. An index stands for its shards. One that does not know
 * the whole file beside it is left from an earlier save, and transformers ignores it too. */
static Weights choose_file(const Opening *opening, const char *folder, Weights a, Weights b) {
    if (a.form != ONE_FILE && b.form != ONE_FILE)
        return b.form == INDEX ? b : a;
    Weights whole = a.form == ONE_FILE ? a : b;
    Weights other = a.form == ONE_FILE ? b : a;
    if (other.form == INDEX &&
        index_lists(opening->store, opening_join(opening, folder, other.name), whole.name))
        return other;
    note_unopened(opening, folder, &other);
    return whole;
}

static bool is_training_state(const char *name) {
    static const char *const patterns[] = {"optimizer*", "scheduler*",     "rng_state*",
                                           "scaler*",    "training_args*", "sampler*"};
    for (int i = 0; i < COUNT_OF(patterns); i++)
        if (text_glob_path(patterns[i], name))
            return true;
    return formats_is_training_state(name);
}

bool names_training_state(const char *name) {
    return formats_preference(name) != NONE && is_training_state(name);
}

static bool has_model(Arena *arena, FolderListing listing) {
    for (int i = 0; i < listing.count; i++)
        if (parse_name(arena, &listing.items[i], &(Weights){0}) &&
            !is_training_state(listing.items[i].name))
            return true;
    return false;
}

bool names_model(FolderListing listing) {
    Arena scratch = {0};
    bool found = has_model(&scratch, listing);
    arena_free(&scratch);
    return found;
}

/* Lists each set once. */
static WeightsList find_sets(const Opening *opening, const char *folder, FolderListing listing) {
    bool sets_state_aside = has_model(&opening->model->arena, listing);
    Arena *arena = &opening->model->arena;
    WeightsList list = {0};
    Map seen = {0};
    for (int i = 0; i < listing.count; i++) {
        Weights weights;
        if (!parse_name(arena, &listing.items[i], &weights))
            continue;
        if (sets_state_aside && is_training_state(weights.name)) {
            const char *path = opening_join(opening, folder, weights.name);
            vec_push(&opening->model->spares, {path, SPARE_TRAINING_STATE});
            model_add_note(opening->model, "%s is training state; name it to open it", path);
            continue;
        }
        const char *variant = weights.variant ? weights.variant : "";
        int *at = map_at(
            &seen, arena_printf(arena, "%s/%s/%d", weights.stem, variant, weights.preference));
        if (*at == NONE) {
            *at = list.count;
            vec_push(&list, weights);
        } else if (list.items) {
            list.items[*at] = choose_file(opening, folder, list.items[*at], weights);
        }
    }
    map_free(&seen);
    return list;
}

/* The variant that was asked for, then the plain weights, then any other. */
static int variant_rank(const Weights *weights, const char *wanted) {
    if (text_equal(weights->variant, wanted))
        return 0;
    return weights->variant ? 2 : 1;
}

/* Negative when `a` is better. */
static int compare_sets(const Weights *a, const Weights *b, const char *variant) {
    int by_variant = COMPARE(variant_rank(a, variant), variant_rank(b, variant));
    if (by_variant)
        return by_variant;
    int stem_of_a = text_index(a->stem, usual_stems);
    int stem_of_b = text_index(b->stem, usual_stems);
    if ((stem_of_a == NONE) != (stem_of_b == NONE))
        return stem_of_a == NONE ? 1 : -1;
    if (a->preference != b->preference)
        return COMPARE(a->preference, b->preference);
    return COMPARE(stem_of_a, stem_of_b);
}

static bool open_side_by_side(const Opening *opening, const char *folder, const WeightsList *list,
                              Error *error) {
    bool any = false;
    for (int i = 0; i < list->count; i++) {
        const Weights *weights = &list->items[i];
        Opening inner = opening_within(opening, weights->stem);
        if (open_weights(&inner, opening_join(opening, folder, weights->name), error))
            any = true;
        else
            model_add_problem(opening->model, "%s", error->text);
        if (!progress_step(opening->progress, 0, error))
            return false;
    }
    return any;
}

/* Sets that are equally good open side by side, unless they are variants of a usual name. */
static bool open_best_of(const Opening *opening, const char *folder, const WeightsList *list,
                         Error *error) {
    const char *variant = opening->options->variant;
    const Weights *best = list->items;
    for (int i = 1; i < list->count; i++)
        if (compare_sets(&list->items[i], best, variant) < 0)
            best = &list->items[i];
    bool is_whole_model = !*opening->part->prefix;
    if (variant && is_whole_model && !text_equal(best->variant, variant))
        return fail_as(error, ERROR_MISSING, "%s: no weights of variant '%s'; it has %s", folder,
                       variant, best->name);
    bool takes_equals = text_index(best->stem, usual_stems) == NONE;
    WeightsList chosen = {0};
    for (int i = 0; i < list->count; i++) {
        const Weights *weights = &list->items[i];
        if (weights == best || (takes_equals && compare_sets(weights, best, variant) == 0))
            vec_push(&chosen, *weights);
        else
            note_unopened(opening, folder, weights);
    }
    bool ok = chosen.count > 1
                  ? open_side_by_side(opening, folder, &chosen, error)
                  : open_weights(opening, opening_join(opening, folder, best->name), error);
    vec_free(&chosen);
    return ok;
}

bool open_best_weights(const Opening *opening, const char *folder, FolderListing listing,
                       Error *error) {
    WeightsList list = find_sets(opening, folder, listing);
    bool ok = list.items && open_best_of(opening, folder, &list, error);
    vec_free(&list);
    return ok;
}

/* Chooses among the weights in one folder, by their names. */
#include "source/alternatives.h"
#include "source/opening.h"

/* Each stands for its set, such as all of model-*-of-*.bin. */
typedef VEC(WeightsFile *) Sets;

/* Of two files of one set, the one to open. An index stands for its shards. One that does not know
 * the whole file beside it is left from an earlier save, and transformers ignores it too. */
static WeightsFile *choose_file(const Opening *opening, WeightsFile *a, WeightsFile *b) {
    if (a->form == NUMBERED_PART && b->form == NUMBERED_PART)
        return b->is_whole && !a->is_whole ? b : a;
    if (a->form != ONE_FILE && b->form != ONE_FILE)
        return b->form == INDEX ? b : a;
    WeightsFile *whole = a->form == ONE_FILE ? a : b;
    WeightsFile *other = a->form == ONE_FILE ? b : a;
    if (other->form == INDEX && index_lists(opening->store, other->path, whole->entry->name))
        return other;
    return whole;
}

static Sets find_sets(const Opening *opening, const Folder *folder) {
    Sets sets = {0};
    Map seen = {0};
    for (int i = 0; i < folder->files.count; i++) {
        WeightsFile *file = &folder->files.items[i];
        if (!folder_offers(folder, file))
            continue;
        int *at = map_at(&seen, file->set);
        if (*at == NONE) {
            *at = sets.count;
            vec_push(&sets, file);
        } else if (sets.items) {
            sets.items[*at] = choose_file(opening, sets.items[*at], file);
        }
    }
    map_free(&seen);
    return sets;
}

/* The variant that was asked for, then the plain weights, then any other. */
static int variant_rank(const WeightsFile *file, const char *wanted) {
    if (text_equal(file->variant, wanted))
        return 0;
    return file->variant ? 2 : 1;
}

/* Negative when `a` is better. */
static int compare_sets(const WeightsFile *a, const WeightsFile *b, const char *variant) {
    int by_variant = COMPARE(variant_rank(a, variant), variant_rank(b, variant));
    if (by_variant)
        return by_variant;
    int stem_of_a = names_usual_stem(a->stem);
    int stem_of_b = names_usual_stem(b->stem);
    if ((stem_of_a == NONE) != (stem_of_b == NONE))
        return stem_of_a == NONE ? 1 : -1;
    if (a->preference != b->preference)
        return COMPARE(a->preference, b->preference);
    return COMPARE(stem_of_a, stem_of_b);
}

/* Without a usual name there may be many to choose from, and nothing is guessed. */
void expect_folder(const Opening *opening, const Folder *folder) {
    expect_config(opening, folder->path);
    const WeightsFile *best = NULL;
    for (int i = 0; i < folder->files.count; i++) {
        const WeightsFile *file = &folder->files.items[i];
        if (!folder_offers(folder, file))
            continue;
        int order = best ? compare_sets(file, best, opening->options->variant) : -1;
        if (order < 0 || (order == 0 && file->form == INDEX))
            best = file;
    }
    if (best && names_usual_stem(best->stem) != NONE)
        expect_weights(opening, best->path);
}

/* Arrays that have a file each are named as tensors are, and final_norm is no copy of norm. */
static void drop_alternatives(Sets *sets) {
    if (sets->items[0]->contents == CONTENTS_ARRAY)
        return;
    Sibling *siblings = mem_array(Sibling, sets->count);
    for (int i = 0; i < sets->count; i++)
        siblings[i].name = sets->items[i]->stem;
    alternatives_drop(siblings, sets->count, false);
    Map seen = {0}; /* a link to a sibling is no second model */
    int kept = 0;
    for (int i = 0; i < sets->count; i++)
        if (!siblings[i].dropped && walk_is_new(&seen, &sets->items[i]->entry->identity))
            sets->items[kept++] = sets->items[i];
    sets->count = kept;
    map_free(&seen);
    free(siblings);
}

/* Sets that are equally good stay, unless they are variants of a usual name. */
static void keep_best(const Opening *opening, Sets *sets) {
    const char *variant = opening->options->variant;
    const WeightsFile *best = sets->items[0];
    for (int i = 1; i < sets->count; i++)
        if (compare_sets(sets->items[i], best, variant) < 0)
            best = sets->items[i];
    bool takes_equals = names_usual_stem(best->stem) == NONE;
    int kept = 0;
    for (int i = 0; i < sets->count; i++) {
        WeightsFile *file = sets->items[i];
        if (file == best || (takes_equals && compare_sets(file, best, variant) == 0))
            sets->items[kept++] = file;
    }
    sets->count = kept;
    if (!opening->adds_up)
        drop_alternatives(sets);
}

static bool is_in_an_index(const Opening *opening, const Sets *indexes, const WeightsFile *file) {
    for (int i = 0; i < indexes->count && file->form != INDEX; i++)
        if (index_lists(opening->store, indexes->items[i]->path, file->entry->name))
            return true;
    return false;
}

/* An index may name its shards as it likes, and they are then no sets of their own. */
static void drop_shards(const Opening *opening, Sets *sets) {
    Sets indexes = {0};
    for (int i = 0; i < sets->count; i++)
        if (sets->items[i]->form == INDEX)
            vec_push(&indexes, sets->items[i]);
    int kept = 0;
    for (int i = 0; i < sets->count; i++)
        if (opening->adds_up || !is_in_an_index(opening, &indexes, sets->items[i]))
            sets->items[kept++] = sets->items[i];
    sets->count = kept;
    vec_free(&indexes);
}

static bool open_side_by_side(const Opening *opening, const Sets *sets, Error *error) {
    for (int i = 0; i < sets->count; i++)
        expect_weights(opening, sets->items[i]->path);
    bool any = false;
    for (int i = 0; i < sets->count; i++) {
        Opening inner = opening_within(opening, sets->items[i]->stem);
        if (open_weights(&inner, sets->items[i]->path, error))
            any = true;
        else
            model_add_problem(opening->model, "%s", error->text);
        if (!progress_step(opening->progress, 0, error))
            return false;
    }
    return any;
}

/* True when the folder has a whole model besides the one that the index is for. */
static bool can_replace(const Folder *folder, const WeightsFile *index) {
    for (int i = 0; i < folder->files.count; i++) {
        const WeightsFile *file = &folder->files.items[i];
        if (file == index || !folder_offers(folder, file) ||
            text_equal(file->stem, "adapter_model"))
            continue;
        bool is_usual = file->form == ONE_FILE && names_usual_stem(file->stem) != NONE;
        if (is_usual || file->is_whole || file->form == INDEX)
            return true;
    }
    return false;
}

/* As when a model is compared with its GGUF repository, and the variant is Q4_K_M. */
static bool is_for_other_side(const Opening *opening, const WeightsFile *best) {
    const SourceOptions *options = opening->options;
    return options->is_compared && !best->variant &&
           alternatives_find_type(&opening->memory->scratch, options->variant).length > 0;
}

static bool open_sets(const Opening *opening, const Folder *folder, const Sets *sets,
                      Error *error) {
    const char *variant = opening->options->variant;
    WeightsFile *best = sets->items[0];
    bool is_whole_model = !*opening->part->prefix;
    bool lacks_variant = variant && is_whole_model && !text_equal(best->variant, variant);
    if (lacks_variant && !is_for_other_side(opening, best))
        return fail_as(error, ERROR_MISSING, "%s: no weights of variant '%s'; it has %s",
                       folder->path, variant, best->entry->name);
    if (sets->count > 1)
        return open_side_by_side(opening, sets, error);
    expect_weights(opening, best->path);
    Opening trial = *opening;
    if (best->form == INDEX && can_replace(folder, best))
        trial.is_stale = &best->is_stale;
    return open_weights(&trial, best->path, error);
}

bool open_best_weights(const Opening *opening, const Folder *folder, Error *error) {
    for (;;) {
        Sets sets = find_sets(opening, folder);
        if (!sets.items)
            return fail_as(error, ERROR_MISSING, "%s: no weights in this folder", folder->path);
        keep_best(opening, &sets);
        drop_shards(opening, &sets);
        bool ok = open_sets(opening, folder, &sets, error);
        bool is_stale = sets.items[0]->is_stale;
        vec_free(&sets);
        if (!is_stale)
            return ok;
    }
}

/* One shard of a whole set that has the name of the index at `path`, or NULL. */
static const char *find_namesake(const Opening *opening, const char *path) {
    Arena *scratch = &opening->memory->scratch;
    const char *folder = path_folder(scratch, path);
    FolderListing listing;
    store_list(opening->store, folder, &listing, &(Error){0});
    WeightsFiles files = names_read(scratch, folder, listing);
    const char *set = NULL;
    for (int i = 0; i < files.count; i++)
        if (text_equal(files.items[i].entry->name, text_after_last(path, '/')))
            set = files.items[i].set;
    for (int i = 0; i < files.count; i++)
        if (files.items[i].is_whole && text_equal(files.items[i].set, set))
            return files.items[i].path;
    return NULL;
}

bool open_chosen_file(const Opening *opening, const char *path, Error *error) {
    bool is_stale = false;
    Opening trial = *opening;
    bool is_named_as_index = strstr(text_after_last(path, '/'), ".index.");
    const char *namesake = is_named_as_index ? find_namesake(opening, path) : NULL;
    if (namesake)
        trial.is_stale = &is_stale;
    bool ok = open_weights(&trial, path, error);
    return is_stale ? open_weights(opening, namesake, error) : ok;
}

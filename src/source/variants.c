#include "source/variants.h"

#include "source/alternatives.h"
#include "source/manifest.h"

#include <ctype.h>
#include <limits.h>
#include <strings.h>

#define PROJECTOR "mmproj"

typedef struct {
    Arena *arena;
    const Folder *top;
    const char *wanted;
    Offer offer;
    int64_t own_rank, rival_rank; /* the best of each; see rank_of */
} Search;

/* The words of a name without its type, each after a slash. */
static const char *thing_of(Arena *arena, const char *name, Spelling type) {
    const char *rest =
        arena_printf(arena, "%.*s %s", (int)type.start, name, name + type.start + type.length);
    const char *thing = "";
    for (const char **word = names_words(arena, rest); *word; word++)
        if (!text_equal(*word, PROJECTOR))
            thing = arena_printf(arena, "%s/%s", thing, *word);
    return thing;
}

static void read_type(Arena *arena, Variant *variant, const char *name, bool is_folder) {
    Spelling type = alternatives_find_type(arena, name);
    if (type.length && !variant->type)
        variant->type = arena_substring(arena, name + type.start, type.length);
    if (!is_folder || !type.length) /* a type's folder repeats its file's name, or leaves it out */
        variant->thing = arena_printf(arena, "%s%s", thing_of(arena, name, type), variant->thing);
}

static Variant read_variant(const Search *search, const Folder *folder, const WeightsFile *file) {
    Arena *arena = search->arena;
    const char *stem =
        file->variant ? arena_printf(arena, "%s.%s", file->stem, file->variant) : file->stem;
    Variant variant = {file,      folder, stem, stem, .thing = "", .size = file->entry->size,
                       .files = 1};
    read_type(arena, &variant, stem, false);
    for (const Folder *at = folder; at != search->top; at = at->parent) {
        variant.title = path_join(arena, at->name, variant.title);
        read_type(arena, &variant, at->name, true);
    }
    return variant;
}

/* A whole file stands in for numbered parts of the same name. */
static void add_to_set(Variant *set, const WeightsFile *file) {
    if (file->form == ONE_FILE) {
        set->file = file;
        set->size = file->entry->size;
        set->files = 1;
    } else if (set->file->form != ONE_FILE) {
        set->size = capped_add(set->size, file->entry->size);
        set->files++;
    }
}

static void add_variant(Search *search, Variant variant) {
    const char **words = names_words(search->arena, variant.stem);
    bool is_calibration = !variant.type && text_index("imatrix", words) != NONE;
    variant.is_projector = text_index(PROJECTOR, words) != NONE;
    if (variant.is_projector)
        vec_push(&search->offer.projectors, variant);
    else if (!is_calibration)
        vec_push(&search->offer.models, variant);
}

/* A folder's rules go by depth, and then by format. Lower is better. */
static int64_t rank_of(const Folder *folder, const WeightsFile *file) {
    return (int64_t)folder->depth * INT_MAX + file->preference;
}

static void search_files(Search *search, const Folder *folder) {
    Variants sets = {0};
    Map numbers = {0};
    for (int i = 0; i < folder->files.count; i++) {
        const WeightsFile *file = &folder->files.items[i];
        if (!folder_offers(folder, file))
            continue;
        if (!formats_is_named_by_type(file->entry->name)) {
            search->rival_rank = MIN(search->rival_rank, rank_of(folder, file));
            if (search->wanted && text_equal(file->variant, search->wanted))
                search->offer.has_namesake = true;
            continue;
        }
        search->own_rank = MIN(search->own_rank, rank_of(folder, file));
        int *number = map_at(&numbers, file->set);
        if (*number != NONE && sets.items) {
            add_to_set(&sets.items[*number], file);
        } else {
            *number = sets.count;
            vec_push(&sets, read_variant(search, folder, file));
        }
    }
    for (int i = 0; i < sets.count; i++)
        add_variant(search, sets.items[i]);
    map_free(&numbers);
    vec_free(&sets);
}

/* Of a download cache, one revision is chosen first. */
static void search_folder(Search *search, const Folder *folder) {
    if (manifest_holds_revisions(folder) || folder->depth > search->top->depth + PART_DEPTH)
        return;
    search_files(search, folder);
    for (int i = 0; i < folder->inner_count; i++)
        search_folder(search, folder->inner[i]);
}

static void give_names(Variants *variants) {
    Map types = {0};
    Map stems = {0};
    for (int i = 0; i < variants->count; i++) {
        const Variant *variant = &variants->items[i];
        if (variant->type)
            map_count(&types, variant->type, strlen(variant->type));
        map_count(&stems, variant->stem, strlen(variant->stem));
    }
    for (int i = 0; i < variants->count; i++) {
        Variant *variant = &variants->items[i];
        variant->name = map_get(&stems, variant->stem) == 1 ? variant->stem : variant->title;
        if (variant->type && map_get(&types, variant->type) == 1)
            variant->name = variant->type;
    }
    map_free(&types);
    map_free(&stems);
}

static int by_size(const void *first, const void *second) {
    const Variant *a = first;
    const Variant *b = second;
    return a->size != b->size ? COMPARE(a->size, b->size) : strcmp(a->title, b->title);
}

Offer offer_find(Arena *arena, const Folder *folder, const char *wanted) {
    Search search = {arena, folder, wanted, .own_rank = INT64_MAX, .rival_rank = INT64_MAX};
    search_folder(&search, folder);
    Offer offer = search.offer;
    offer.has_rival = search.rival_rank < search.own_rank;
    give_names(&offer.models);
    for (int i = 0; i < offer.projectors.count; i++)
        offer.projectors.items[i].name = offer.projectors.items[i].title;
    if (offer.models.items)
        qsort(offer.models.items, offer.models.count, sizeof(Variant), by_size);
    return offer;
}

void offer_free(Offer *offer) {
    vec_free(&offer->models);
    vec_free(&offer->projectors);
}

bool offer_competes(const Offer *offer) {
    Map firsts = {0};
    bool competes = false;
    for (int i = 0; i < offer->models.count && !competes; i++) {
        const Variant *model = &offer->models.items[i];
        int *first = map_at(&firsts, model->thing);
        if (*first == NONE)
            *first = i;
        competes = !text_equal(offer->models.items[*first].type, model->type);
    }
    map_free(&firsts);
    return competes;
}

typedef enum { FITS_NOT, FITS_START, FITS_WORDS, FITS_SPELLING, FITS_EXACTLY } Fit;

static bool is_spelled(const char *text, const char *wanted) {
    return text && strcasecmp(text, wanted) == 0;
}

/* Q6_K is another type than Q6_K_L, and F16 is none of BF16. */
static bool joins(char byte) {
    return byte == '_' || isalnum((unsigned char)byte);
}

static Fit fit_of(const Variant *variant, const char *wanted) {
    if (text_equal(variant->name, wanted) || text_equal(variant->file->variant, wanted))
        return FITS_EXACTLY;
    if (is_spelled(variant->type, wanted) || is_spelled(variant->stem, wanted) ||
        is_spelled(variant->file->entry->name, wanted))
        return FITS_SPELLING;
    Fit fit = FITS_NOT;
    const char *title = variant->title;
    for (const char *at = title; *wanted && (at = strcasestr(at, wanted)); at++)
        if (at == title || !isalnum((unsigned char)at[-1]))
            fit = MAX(fit, joins(at[strlen(wanted)]) ? FITS_START : FITS_WORDS);
    return fit;
}

static Fit keep_fittest(const Variants *variants, const char *wanted, Variants *fittest) {
    Fit best = FITS_NOT;
    for (int i = 0; i < variants->count; i++) {
        Fit fit = fit_of(&variants->items[i], wanted);
        if (fit > best)
            fittest->count = 0;
        best = MAX(best, fit);
        if (fit && fit == best)
            vec_push(fittest, variants->items[i]);
    }
    return best;
}

Variants offer_match(const Offer *offer, const char *wanted, bool *is_partial) {
    Variants fittest = {0};
    const Variants *among = strcasestr(wanted, PROJECTOR) ? &offer->projectors : &offer->models;
    *is_partial = keep_fittest(among, wanted, &fittest) < FITS_WORDS;
    return fittest;
}

static bool is_near(const Variant *projector, const Variant *model) {
    for (const Folder *at = model->folder; at; at = at->parent)
        if (at == projector->folder)
            return true;
    return false;
}

static bool is_one_thing(const Variants *variants) {
    for (int i = 1; i < variants->count; i++)
        if (!text_equal(variants->items[i].thing, variants->items[0].thing))
            return false;
    return true;
}

/* The nearest, then one of the model's own type, then the usual type. */
static int suitability(const Variant *projector, const Variant *model) {
    int by_type = is_spelled(projector->type, "f16") ? 1 : 0;
    if (model->type && is_spelled(projector->type, model->type))
        by_type = 2;
    return 3 * projector->folder->depth + by_type;
}

/* Where there are several models, only a name can tell whose each is. */
const Variant *offer_projector(const Offer *offer, const Variant *model) {
    bool is_shared = is_one_thing(&offer->projectors) && is_one_thing(&offer->models);
    const Variant *best = NULL;
    for (int i = 0; i < offer->projectors.count && !model->is_projector; i++) {
        const Variant *projector = &offer->projectors.items[i];
        bool is_its_own = is_shared || path_below(model->thing, projector->thing);
        if (is_its_own && is_near(projector, model) &&
            (!best || suitability(projector, model) > suitability(best, model)))
            best = projector;
    }
    return best;
}

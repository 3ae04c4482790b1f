/* Opens the variant that is asked for, or says what there is to choose from. */
#include "base/number.h"
#include "source/manifest.h"
#include "source/variants.h"

/* "Q4_K_M (4.58 GiB), Q8_0 (7.95 GiB)", as far as a message has room. */
static const char *describe(Arena *arena, const Variants *variants) {
    enum { ROOM = 750 };
    Text text = {0};
    int shown = 0;
    for (; shown < variants->count && text.length < ROOM; shown++)
        text_addf(&text, "%s%s (%s)", shown ? ", " : "", variants->items[shown].name,
                  number_bytes(variants->items[shown].size).text);
    if (shown < variants->count)
        text_addf(&text, " and %d more; give the start of a name to list them",
                  variants->count - shown);
    const char *description = arena_string(arena, text_string(&text));
    text_free(&text);
    return description;
}

static bool ask_to_choose(const Opening *opening, const Folder *folder, const Variants *variants,
                          Error *error) {
    SourceVariants *choices = opening->options->choices;
    if (choices) {
        choices->count = variants->count;
        choices->items = arena_array(&choices->arena, SourceVariant, variants->count);
    }
    for (int i = 0; choices && i < variants->count; i++) {
        const Variant *variant = &variants->items[i];
        choices->items[i] = (SourceVariant){arena_string(&choices->arena, variant->name),
                                            variant->size, variant->files};
    }
    return fail_as(error, ERROR_CHOICE, "%s: choose one of these with --variant: %s", folder->path,
                   describe(&opening->memory->scratch, variants));
}

/* The model's paths are those that it has alone, so that its variants can be compared. */
static bool open_with_projector(const Opening *opening, const Offer *offer, const Variant *model,
                                Error *error) {
    const Variant *projector = offer_projector(offer, model);
    expect_weights(opening, model->file->path);
    if (projector)
        expect_weights(opening, projector->file->path);
    if (!open_weights(opening, model->file->path, error))
        return false;
    if (!projector)
        return true;
    Opening inner = opening_within(opening, "projector");
    if (!open_weights(&inner, projector->file->path, error))
        model_add_problem(opening->model, "%s", error->text);
    return progress_check(error);
}

static bool open_wanted(const Opening *opening, const Folder *folder, const Offer *offer,
                        Error *error) {
    const char *wanted = opening->options->variant;
    bool is_partial;
    Variants matches = offer_match(offer, wanted, &is_partial);
    bool ok;
    if (matches.count > 1)
        ok = ask_to_choose(opening, folder, &matches, error);
    else if (matches.count && !is_partial)
        ok = open_with_projector(opening, offer, matches.items, error);
    else
        ok = fail_as(error, ERROR_MISSING, "%s: no weights of variant '%s'; it has %s",
                     folder->path, wanted, describe(&opening->memory->scratch, &offer->models));
    vec_free(&matches);
    return ok;
}

/* A folder's own weights would win, but a projector alone is no model. */
static bool has_only_projectors(const Offer *offer, const Folder *folder) {
    for (int i = 0; i < offer->models.count; i++)
        if (offer->models.items[i].folder == folder)
            return false;
    for (int i = 0; i < offer->projectors.count; i++)
        if (offer->projectors.items[i].folder == folder)
            return true;
    return false;
}

/* Then that folder has the say. */
static bool is_in_one_inner_folder(const Offer *offer, const Folder *folder) {
    for (int i = 0; i < offer->models.count; i++)
        if (offer->models.items[i].folder != offer->models.items[0].folder)
            return false;
    return offer->models.items[0].folder != folder;
}

/* Without --variant. A download is there because someone chose it, so its widest type opens. In a
 * remote folder that would be a guess, and the largest download. */
static bool open_unasked(const Opening *opening, const Folder *folder, const Offer *offer,
                         bool *is_settled, Error *error) {
    bool competes = offer_competes(offer);
    bool is_misled = !offer->has_rival && has_only_projectors(offer, folder);
    if (!is_misled && !offer->has_rival && is_in_one_inner_folder(offer, folder))
        return true;
    *is_settled = competes && opening->store->is_remote && !offer->has_rival;
    if (*is_settled)
        return ask_to_choose(opening, folder, &offer->models, error);
    if (competes)
        model_add_note(opening->model, "--variant chooses among %s",
                       describe(&opening->memory->scratch, &offer->models));
    *is_settled = is_misled && (competes || offer->models.count == 1);
    return !*is_settled || open_with_projector(opening, offer, vec_last(&offer->models), error);
}

bool open_if_variants(const Opening *opening, const Folder *folder, bool *is_settled,
                      Error *error) {
    const char *wanted = opening->options->variant;
    *is_settled = false;
    if (*opening->part->prefix || manifest_is_pipeline(folder) || (opening->adds_up && !wanted))
        return true;
    Offer offer = offer_find(&opening->memory->scratch, folder, wanted);
    bool applies = offer.models.count && !offer.has_namesake;
    bool ok = true;
    if (applies && wanted) {
        *is_settled = true;
        ok = open_wanted(opening, folder, &offer, error);
    } else if (applies) {
        ok = open_unasked(opening, folder, &offer, is_settled, error);
    }
    offer_free(&offer);
    return ok;
}

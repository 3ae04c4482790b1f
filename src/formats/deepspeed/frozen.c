/* Finds the frozen parameters of stage 3, of which each rank's model file has a fragment. */
#include "base/number.h"
#include "formats/deepspeed/zero.h"

static bool read_fragment(Zero *zero, Archive *archive, Pickled *const *entry, int rank,
                          Error *error) {
    int index = map_get(&zero->parameter_names, pickle_text(entry[0]));
    ZeroParameter *parameter = index == NONE ? NULL : &zero->parameters.items[index];
    if (!parameter || parameter->group != NONE || parameter->count == NONE)
        return true;
    const DType *dtype;
    Bytes *hand = zero_flat_tensor(archive, entry[1], &dtype, error);
    if (!hand)
        return fail_in(error, "'%s'", parameter->name);
    Deal *deal = &parameter->deal;
    if (!deal->hands) {
        parameter->dtype = dtype;
        *deal = (Deal){.hands = arena_array(archive->arena, Bytes *, zero->ranks),
                       .ranks = zero->ranks,
                       .share = hand->size,
                       .size = dtype_bytes(dtype, parameter->count)};
    }
    if (dtype != parameter->dtype || hand->size != deal->share)
        return fail_damaged(error, "its share of '%s' is unlike those of the other ranks",
                            parameter->name);
    deal->hands[rank] = hand;
    return true;
}

static bool read_fragments(Zero *zero, Archive *archive, int rank, Error *error) {
    const Pickled *fragments = pickle_field(archive->pickle.root, "frozen_param_fragments");
    if (!pickle_is(fragments, PICKLE_DICT))
        return fail_damaged(error, "it lacks its share of the frozen parameters");
    for (int at = 0; at < fragments->count; at += 2)
        if (!read_fragment(zero, archive, fragments->items + at, rank, error))
            return false;
    return true;
}

/* A file that has nothing to add is only seen to be a whole archive. */
static bool read_rank(Zero *zero, const char *path, int rank, bool has_frozen, Error *error) {
    if (rank == zero->state_rank)
        return !has_frozen || read_fragments(zero, &zero->state, rank, error);
    Archive archive;
    bool ok = zero_open_file(zero, path, &archive, error);
    if (ok && has_frozen)
        ok = archive_open(&archive, "data", error) && read_fragments(zero, &archive, rank, error);
    else if (ok)
        ok = archive_open_zip(&archive, error);
    if (ok)
        vec_push(&zero->load.model->spares, {path, SPARE_TRAINING_STATE});
    archive_close(&archive);
    return ok;
}

bool zero_place_frozen(Zero *zero, Error *error) {
    int64_t frozen = 0;
    for (int i = 0; i < zero->parameters.count; i++)
        if (zero->parameters.items[i].group == NONE)
            frozen++;
    if (frozen * zero->ranks > MOST_SHARES)
        return fail(error, "its ranks and frozen parameters make more than the limit of %s shares",
                    number_grouped(MOST_SHARES).text);
    const char **paths = zero_list_ranks(zero, ZERO_MODEL);
    for (int rank = 0; rank < zero->ranks; rank++) {
        if (paths[rank] && !read_rank(zero, paths[rank], rank, frozen, error))
            load_report_unread(zero->load.model, paths[rank], error);
        if (!progress_step(zero->load.progress, 0, error))
            return false;
    }
    return true;
}

/* Finds the trained parameters among the master weights in the optimizer's files. */
#include "base/number.h"
#include "formats/deepspeed/zero.h"

/* A flat vector, as the ranks hold it. */
typedef struct {
    Bytes **hands;
    const DType *dtype;
    int64_t share; /* in elements */
} Vector;

typedef struct {
    Zero *zero;
    Vector *vectors;
    int count;
    int ranks_read;
    int64_t **paddings; /* after each parameter of each group; NULL if there are none */
    int *padding_counts;
} Masters;

static const Pickled *optimizer_of(const Archive *archive) {
    return pickle_field(archive->pickle.root, "optimizer_state_dict");
}

/* One number, or one for each group, of which those of experts are lower. 0 if it is damaged. */
static int count_ranks(const Pickled *count) {
    int64_t most = 0;
    pickle_int(count, &most);
    for (int i = 0; pickle_item(count, i); i++) {
        int64_t number = 0;
        pickle_int(count->items[i], &number);
        most = MAX(most, number);
    }
    return most > 0 && most <= LIMIT_FILES ? (int)most : 0;
}

/* Asks the first optimizer that can be read. A job's size is only the last resort, since it may
 * keep several copies of the weights. */
static bool find_rank_count(Zero *zero, Error *error) {
    for (int i = 0; i < zero->file_count && !zero->ranks; i++) {
        if (zero->files[i].name.content != ZERO_OPTIMIZER)
            continue;
        Arena arena = {0};
        Archive archive = {&arena, store_open(zero->load.store, zero->files[i].path, error),
                           .progress = zero->load.progress};
        if (archive.bytes && archive_open(&archive, "data", error))
            zero->ranks = count_ranks(pickle_field(optimizer_of(&archive), "partition_count"));
        bool has_expert_groups = pickle_field(optimizer_of(&archive), "ds_zero_partition_groups");
        archive_close(&archive);
        arena_free(&arena);
        if (has_expert_groups)
            return fail(error, "a DeepSpeed ZeRO-3 checkpoint with expert parallelism, which is "
                               "not supported; convert it with ds_to_universal.py");
    }
    if (!zero->ranks)
        zero->ranks = count_ranks(pickle_field(zero->state.pickle.root, "dp_world_size"));
    return zero->ranks || fail_damaged(error, "it does not say how many ranks saved it");
}

static void read_paddings(Masters *masters, const Pickled *groups) {
    Arena *scratch = &masters->zero->scratch;
    int64_t room = masters->zero->parameters.count;
    masters->paddings = arena_array(scratch, int64_t *, masters->count);
    masters->padding_counts = arena_array(scratch, int, masters->count);
    for (int group = 0; group < masters->count; group++) {
        const Pickled *list = pickle_item(groups, group);
        int count = pickle_item(list, 0) ? (int)MIN(list->count, room) : 0;
        room -= count;
        masters->paddings[group] = arena_array(scratch, int64_t, count);
        masters->padding_counts[group] =
            pickle_ints(list, masters->paddings[group], count) == count ? count : 0;
    }
}

/* The first rank that is read says what there is. */
static bool start_vectors(Masters *masters, const Pickled *optimizer, int count, Error *error) {
    Zero *zero = masters->zero;
    if ((int64_t)count * zero->ranks > MOST_SHARES)
        return fail(error, "its ranks and groups make more than the limit of %s shares",
                    number_grouped(MOST_SHARES).text);
    masters->count = count;
    masters->vectors = arena_array(&zero->scratch, Vector, count);
    for (int i = 0; i < count; i++)
        masters->vectors[i].hands = arena_array(&zero->load.model->arena, Bytes *, zero->ranks);
    read_paddings(masters, pickle_field(optimizer, "param_alignment_paddings"));
    return true;
}

/* Stages 1 and 2 save a share without the padding at the vector's end, unless the optimizer is the
 * one for bf16, which records no stage. */
static int64_t padding_left_off(const Pickled *optimizer, int group) {
    int64_t padding = 0;
    if (pickle_field(optimizer, "zero_stage"))
        pickle_int(pickle_item(pickle_field(optimizer, "group_paddings"), group), &padding);
    return MAX(padding, 0);
}

static bool read_share(Masters *masters, Archive *archive, const Pickled *value, int group,
                       int rank, Error *error) {
    Vector *vector = &masters->vectors[group];
    const DType *dtype;
    Bytes *hand = zero_flat_tensor(archive, value, &dtype, error);
    if (!hand)
        return false;
    int64_t count = hand->size / dtype->block_bytes;
    if (!vector->dtype) {
        vector->dtype = dtype;
        vector->share =
            rank ? capped_add(count, padding_left_off(optimizer_of(archive), group)) : count;
    }
    bool may_be_shorter = !zero_is_stage_3(masters->zero);
    bool fits = count == vector->share || (may_be_shorter && count < vector->share);
    if (dtype != vector->dtype || !fits)
        return fail_damaged(error, "its share of the weights is unlike those of the other ranks");
    vector->hands[rank] = hand;
    return true;
}

static bool read_rank(Masters *masters, Archive *archive, int rank, Error *error) {
    Zero *zero = masters->zero;
    const Pickled *optimizer = optimizer_of(archive);
    const Pickled *shares = pickle_field(
        optimizer, zero_is_stage_3(zero) ? "fp32_flat_groups" : "single_partition_of_fp32_groups");
    if (!pickle_is(shares, PICKLE_LIST))
        return fail(error, "it holds no master weights");
    bool is_of_this_run = count_ranks(pickle_field(optimizer, "partition_count")) == zero->ranks &&
                          (!masters->vectors || shares->count == masters->count);
    if (!is_of_this_run)
        return fail_damaged(error, "it is of another run than the files of the other ranks");
    if (!masters->vectors && !start_vectors(masters, optimizer, shares->count, error))
        return false;
    for (int group = 0; group < masters->count; group++)
        if (!read_share(masters, archive, shares->items[group], group, rank, error))
            return false;
    masters->ranks_read++;
    return true;
}

/* A file that is wrong in one share is trusted for none. */
static bool read_file(Masters *masters, const char *path, int rank, Error *error) {
    Archive archive;
    bool ok = zero_open_file(masters->zero, path, &archive, error) &&
              archive_open(&archive, "data", error) && read_rank(masters, &archive, rank, error);
    archive_close(&archive);
    for (int group = 0; !ok && group < masters->count; group++)
        masters->vectors[group].hands[rank] = NULL;
    return ok;
}

static bool read_ranks(Masters *masters, Error *error) {
    Zero *zero = masters->zero;
    Model *model = zero->load.model;
    const char **paths = zero_list_ranks(zero, ZERO_OPTIMIZER);
    progress_start(zero->load.progress, zero->ranks);
    for (int rank = 0; rank < zero->ranks; rank++) {
        if (!paths[rank])
            continue;
        if (read_file(masters, paths[rank], rank, error))
            vec_push(&model->spares, {paths[rank], SPARE_TRAINING_STATE});
        else
            load_report_unread(model, paths[rank], error);
        if (!progress_step(zero->load.progress, 1, error))
            return false;
    }
    return true;
}

/* Offsets and sizes are in elements. */
static void deal(const Masters *masters, ZeroParameter *parameter, const Vector *vector,
                 int64_t offset, int64_t share, int64_t start) {
    const DType *dtype = vector->dtype ? vector->dtype : DTYPE(F32);
    int64_t size = dtype->block_bytes;
    parameter->dtype = dtype;
    parameter->deal = (Deal){
        vector->hands,           masters->zero->ranks,    capped_mul(offset, size),
        capped_mul(share, size), capped_mul(start, size), capped_mul(parameter->count, size)};
}

/* Whether the vector is as long as its parameters, but for padding to twice the ranks. Without all
 * of its shares that cannot be told. */
static bool is_used_up(const Masters *masters, const Vector *vector, int64_t used) {
    int ranks = masters->zero->ranks;
    if (masters->ranks_read < ranks)
        return true;
    int64_t count = 0;
    for (int rank = 0; rank < ranks; rank++)
        count = capped_add(count, vector->hands[rank]->size / vector->dtype->block_bytes);
    return count >= used &&
           ceil_div(count, 2 * (int64_t)ranks) == ceil_div(used, 2 * (int64_t)ranks);
}

/* The trained parameters come first, by group. */
static bool deal_vectors(Masters *masters) {
    Zero *zero = masters->zero;
    int next = 0;
    for (int group = 0; group < masters->count; group++) {
        const Vector *vector = &masters->vectors[group];
        int64_t start = 0;
        for (int place = 0; next < zero->parameters.count; place++, next++) {
            ZeroParameter *parameter = &zero->parameters.items[next];
            if (parameter->group != group)
                break;
            if (parameter->count == NONE)
                return false;
            deal(masters, parameter, vector, 0, vector->share, start);
            start = capped_add(start, parameter->count);
            if (place < masters->padding_counts[group])
                start = capped_add(start, MAX(masters->paddings[group][place], 0));
        }
        if (!is_used_up(masters, vector, start))
            return false;
    }
    return next == zero->parameters.count || zero->parameters.items[next].group == NONE;
}

/* A large group is cut into several vectors, between its parameters. */
static bool deal_parameters(Masters *masters) {
    Zero *zero = masters->zero;
    const Vector *vector = masters->vectors;
    const Vector *last = vector + masters->count - 1;
    int64_t offset = 0;
    for (int i = 0; i < zero->parameters.count && zero->parameters.items[i].group != NONE; i++) {
        ZeroParameter *parameter = &zero->parameters.items[i];
        int64_t share = ceil_div(parameter->count, zero->ranks);
        for (; share && offset == vector->share && vector < last; vector++)
            offset = 0;
        if (parameter->count == NONE || share > vector->share - offset)
            return false;
        deal(masters, parameter, vector, offset, share, 0);
        offset += share;
    }
    for (; offset == vector->share && vector < last; vector++)
        offset = 0;
    return offset == vector->share;
}

bool zero_place_trained(Zero *zero, Error *error) {
    Masters masters = {.zero = zero};
    if (!find_rank_count(zero, error) || !read_ranks(&masters, error))
        return false;
    if (!masters.ranks_read || !masters.count)
        return true;
    if (zero_is_stage_3(zero) ? deal_parameters(&masters) : deal_vectors(&masters))
        return true;
    model_add_problem(zero->load.model,
                      "%s: its parameters do not add up to the master weights in the ranks' files",
                      zero->load.bytes->name);
    for (int i = 0; i < zero->parameters.count; i++)
        zero->parameters.items[i].deal.hands = NULL;
    return true;
}

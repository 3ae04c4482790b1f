/* A DeepSpeed checkpoint, from its folder to the slices of its model. */
#include "base/number.h"
#include "formats/deepspeed/deepspeed.h"
#include "formats/deepspeed/zero.h"
#include "formats/formats.h"
#include "formats/torch/torch.h"

typedef VEC(ZeroFile) ZeroFiles;

enum { PART_LISTING_BYTES = 4096 }; /* in the file of one expert or layer */

static bool recognise(const Load *load) {
    const char *name = text_after_last(load->bytes->name, '/');
    return load->stands_for_folder && zero_name_parse(name).content != ZERO_OTHER;
}

static int64_t count_elements(const Pickled *shape) {
    int64_t axes[LIMIT_RANK];
    int rank = pickle_ints(shape, axes, LIMIT_RANK);
    Array array = {0};
    return array_borrow_shape(&array, axes, rank, &(Error){0}) ? array.count : NONE;
}

static bool add_parameters(Zero *zero, const Pickled *shapes, int group, Error *error) {
    for (int at = 0; pickle_is(shapes, PICKLE_DICT) && at < shapes->count; at += 2) {
        const char *name = pickle_text(shapes->items[at]);
        const Pickled *shape = shapes->items[at + 1];
        int *index = map_at(&zero->parameter_names, name);
        if (*index != NONE)
            return fail_damaged(error, "it lists the parameter '%s' twice", name);
        *index = zero->parameters.count;
        vec_push(&zero->parameters, {name, shape, count_elements(shape), group,
                                     .dtype = group == NONE ? NULL : DTYPE(F32)});
    }
    return true;
}

static bool list_parameters(Zero *zero, Error *error) {
    const Pickled *root = zero->state.pickle.root;
    const Pickled *groups = pickle_field(root, "param_shapes");
    for (int group = 0; pickle_item(groups, group); group++)
        if (!add_parameters(zero, groups->items[group], group, error))
            return false;
    return add_parameters(zero, pickle_field(root, "frozen_param_shapes"), NONE, error);
}

static bool has_file(const Zero *zero, ZeroContent content) {
    for (int i = 0; i < zero->file_count; i++)
        if (zero->files[i].name.content == content)
            return true;
    return false;
}

static bool open_state(Zero *zero, Error *error) {
    const ZeroFile *file = NULL;
    for (int i = 0; i < zero->file_count && !file; i++)
        if (zero->files[i].name.content == ZERO_MODEL)
            file = &zero->files[i];
    if (!file)
        return fail_as(
            error, ERROR_MISSING,
            "one shard of a DeepSpeed checkpoint, whose *mp_rank_%02d_model_states.pt is "
            "missing; only that has the names and shapes",
            zero->slice);
    zero->state_rank = file->name.rank;
    Load *load = &zero->load;
    bool ok = zero_start_load(zero, file->path, load, error);
    zero->state = (Archive){&load->model->arena, load->bytes, .progress = load->progress};
    if (!ok || !archive_open(&zero->state, "data", error))
        return fail_in(error, "%s", file->path);
    archive_record_imports(&zero->state, load->model, load->file);
    return pickle_is(zero->state.pickle.root, PICKLE_DICT) ||
           fail(error, "%s: not the state of a DeepSpeed engine", file->path);
}

/* Of those that have files of their own. */
static int64_t count_experts(const Zero *zero) {
    const Pickled *layers = pickle_field(zero->state.pickle.root, "num_experts");
    int64_t sum = 0;
    for (int i = 0; !zero_is_stage_3(zero) && pickle_item(layers, i); i++) {
        int64_t count = 0;
        pickle_int(layers->items[i], &count);
        sum = capped_add(sum, MAX(count, 0));
    }
    return sum;
}

/* Before stage 3 the state dict has all the weights too, as the model ran with them. They serve
 * where the master weights cannot be named: with experts, whose names are each rank's own. */
static bool add_experts_and_state(Zero *zero, Error *error) {
    Model *model = zero->load.model;
    for (int i = 0; i < zero->file_count; i++)
        if (zero->files[i].name.content == ZERO_EXPERT)
            formats_expect_header(zero->load.store, zero->files[i].path, PART_LISTING_BYTES);
    int experts = 0;
    for (int i = 0; i < zero->file_count; i++) {
        const ZeroFile *file = &zero->files[i];
        bool is_state = file->name.content == ZERO_EXPERT_OPTIMIZER ||
                        (file->name.content == ZERO_OPTIMIZER && !zero->uses_masters);
        if (is_state)
            vec_push(&model->spares, {file->path, SPARE_TRAINING_STATE});
        if (file->name.content != ZERO_EXPERT)
            continue;
        experts++;
        Load load;
        if (!zero_start_load(zero, file->path, &load, error) ||
            !torch_load_beside(&load, "", error))
            load_report_unread(model, file->path, error);
        if (!progress_step(zero->load.progress, 0, error))
            return false;
    }
    if (experts < count_experts(zero))
        model_add_problem(model, "%s: the files of %s are missing", zero->folder,
                          number_counted(count_experts(zero) - experts, "expert").text);
    if (!zero->uses_masters && has_file(zero, ZERO_OPTIMIZER))
        model_add_note(model,
                       "%s: the weights are those that the model ran with, not the "
                       "optimizer's master copies",
                       zero->folder);
    return true;
}

static bool read_slice(Zero *zero, Error *error) {
    if (!open_state(zero, error) || !list_parameters(zero, error))
        return false;
    const Pickled *root = zero->state.pickle.root;
    bool names_masters = pickle_item(pickle_field(root, "param_shapes"), 0) &&
                         !has_file(zero, ZERO_EXPERT) && !pickle_field(root, "num_experts");
    zero->uses_masters = zero_is_stage_3(zero) || (names_masters && has_file(zero, ZERO_OPTIMIZER));
    if (zero->uses_masters && !zero_place_trained(zero, error))
        return false;
    if (zero_is_stage_3(zero) && !zero_place_frozen(zero, error))
        return false;
    if (!zero_add_tensors(zero, error))
        return false;
    torch_describe_pickle(&zero->load, &zero->state);
    return add_experts_and_state(zero, error);
}

/* Raises `*slices` to the number that the job had. */
static bool load_slice(Zero zero, int64_t *slices, Error *error) {
    bool ok = read_slice(&zero, error);
    int64_t recorded = 0;
    pickle_int(pickle_field(zero.state.pickle.root, "mp_world_size"), &recorded);
    *slices = MAX(*slices, recorded);
    archive_close(&zero.state);
    vec_free(&zero.parameters);
    map_free(&zero.parameter_names);
    arena_free(&zero.scratch);
    return ok;
}

static int by_slice(const void *a, const void *b) {
    const ZeroName *first = &((const ZeroFile *)a)->name;
    const ZeroName *second = &((const ZeroFile *)b)->name;
    if (first->slice != second->slice)
        return COMPARE(first->slice, second->slice);
    if (first->rank != second->rank)
        return COMPARE(first->rank, second->rank);
    return text_compare_naturally(((const ZeroFile *)a)->path, ((const ZeroFile *)b)->path);
}

static ZeroFiles list_files(Load *load, const char *folder, FolderListing listing) {
    ZeroFiles files = {0};
    for (int i = 0; i < listing.count; i++) {
        const char *name = listing.items[i].name;
        if (zero_name_parse(name).content != ZERO_OTHER)
            vec_push(&files, {zero_name_parse(name), path_join(&load->model->arena, folder, name)});
    }
    if (files.count)
        qsort(files.items, files.count, sizeof *files.items, by_slice);
    return files;
}

/* Without master weights, a pipeline's are only in the files of its layers. */
static bool load_layers(Load *load, const char *folder, Error *error) {
    Arena *arena = &load->model->arena;
    FolderListing listing;
    store_list(load->store, folder, &listing, error);
    for (int i = 0; i < listing.count; i++)
        if (zero_names_layer(listing.items[i].name))
            formats_expect_header(load->store, path_join(arena, folder, listing.items[i].name),
                                  PART_LISTING_BYTES);
    for (int i = 0; i < listing.count; i++) {
        const char *name = listing.items[i].name;
        if (!zero_names_layer(name))
            continue;
        const char *path = path_join(arena, folder, name);
        const char *stem = arena_substring(arena, name, strrchr(name, '.') - name);
        Load layer;
        if (!load_open_beside(load, path, &layer, error) || !torch_load_beside(&layer, stem, error))
            load_report_unread(load->model, path, error);
        if (!progress_step(load->progress, 0, error))
            return false;
    }
    return true;
}

/* Nothing says how the slices of a model fit together, so each is a part of its own. */
static bool load_slices(Load *load, const char *folder, const ZeroFiles *files, Error *error) {
    Model *model = load->model;
    bool has_several = files->items[0].name.slice != vec_last(files)->name.slice;
    int first_tensor = model_tensor_count(model);
    int64_t slices = 0;
    int found = 0;
    for (int first = 0, end = 0; first < files->count; first = end, found++) {
        int slice = files->items[first].name.slice;
        while (end < files->count && files->items[end].name.slice == slice)
            end++;
        Zero zero = {*load, load, folder, slice, files->items + first, .file_count = end - first};
        if (has_several)
            zero.load.part = model_add_part(model, load->part,
                                            arena_printf(&model->arena, "mp_rank_%02d", slice));
        if (load_slice(zero, &slices, error))
            continue;
        if (!has_several || error->kind == ERROR_CANCELLED)
            return false;
        model_add_problem(model, "%s: %s", folder, error->text);
    }
    if (model_tensor_count(model) == first_tensor && !load_layers(load, folder, error))
        return false;
    if (has_several || slices > 1)
        torch_doubt_slices(load, folder, MAX(slices, found),
                           model_tensor_count(model) - first_tensor);
    return true;
}

static bool load_folder(Load *load, Error *error) {
    const char *folder = path_folder(&load->model->arena, load->bytes->name);
    FolderListing listing;
    if (!store_list(load->store, folder, &listing, error))
        return false;
    ZeroFiles files = list_files(load, folder, listing);
    bool ok = files.count ? load_slices(load, folder, &files, error)
                          : fail_as(error, ERROR_MISSING, "it is not listed in its folder");
    vec_free(&files);
    return ok;
}

const Format format_deepspeed = {"DeepSpeed", recognise, load_folder};

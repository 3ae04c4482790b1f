/* Files that open as ordinary checkpoints, but hold only a share of their model. */
#include "base/number.h"
#include "formats/torch/walk.h"

void torch_doubt_slices(Load *load, const char *path, int64_t slices, int tensors) {
    model_add_doubt(load->model, DOUBT_ASSUMED, tensors,
                    "%s: the model is cut into %s by tensor, pipeline or expert parallelism, which "
                    "are not joined: shapes are those of a slice, and what several slices hold is "
                    "counted in each",
                    path, number_counted(slices, "slice").text);
}

static int64_t read_count(const Pickled *record, const char *key) {
    int64_t count = 1;
    pickle_int(pickle_field(record, key), &count);
    return CLAMP(count, 1, LIMIT_FILES);
}

/* Megatron's older layout has a folder for each slice: mp_rank_00, or mp_rank_00_000. */
static int64_t count_slice_folders(Load *load) {
    Arena *arena = &load->model->arena;
    const char *folder = path_folder(arena, load->bytes->name);
    FolderListing listing;
    if (!text_starts(text_after_last(folder, '/'), "mp_rank_") ||
        !store_list(load->store, path_folder(arena, folder), &listing, &(Error){0}))
        return 1;
    int64_t count = 0;
    for (int i = 0; i < listing.count; i++)
        if (listing.items[i].kind == ENTRY_FOLDER && text_starts(listing.items[i].name, "mp_rank_"))
            count++;
    return count;
}

static int64_t count_slices(Load *load, const Pickled *root) {
    static const char *const sizes[] = {"tensor_model_parallel_size",
                                        "pipeline_model_parallel_size",
                                        "expert_model_parallel_size", NULL};
    const Pickled *arguments = pickle_attributes(pickle_field(root, "args"));
    int64_t slices = 1;
    for (int at = 0; pickle_field(root, "checkpoint_version") && arguments && at < arguments->count;
         at += 2) {
        int64_t size;
        if (text_index(pickle_text(arguments->items[at]), sizes) != NONE &&
            pickle_int(arguments->items[at + 1], &size))
            slices = capped_mul(slices, MAX(size, 1));
    }
    if (pickle_field(root, "ds_version"))
        slices = MAX(slices, read_count(root, "mp_world_size"));
    return MAX(slices, count_slice_folders(load));
}

static bool is_zero_stage_3(const Load *load, const Pickled *root) {
    const Pickled *zero = pickle_field(pickle_field(root, "ds_config"), "zero_optimization");
    return pickle_field(root, "module") &&
           (read_count(zero, "stage") == 3 ||
            text_starts(text_after_last(load->bytes->name, '/'), "zero_pp_rank_"));
}

void torch_doubt_share(Load *load, const Pickled *root, int first_tensor) {
    Model *model = load->model;
    const char *path = load->bytes->name;
    int tensors = model_tensor_count(model) - first_tensor;
    if (!tensors)
        return;
    if (is_zero_stage_3(load, root)) {
        model_add_doubt(model, DOUBT_LEFT_OUT, (int)read_count(root, "dp_world_size"),
                        "%s: under ZeRO-3 the weights are in the ranks' *_optim_states.pt; open "
                        "the folder that has them",
                        path);
    } else if (pickle_field(pickle_field(root, "optimizer_state_dict"), "partition_count")) {
        model_add_note(model,
                       "%s: one rank's share of a ZeRO optimizer; its folder opens as the "
                       "model",
                       path);
    } else if (count_slices(load, root) > 1) {
        torch_doubt_slices(load, path, count_slices(load, root), tensors);
    } else if (pickle_field(root, "ds_version") &&
               pickle_item(pickle_field(root, "param_shapes"), 0)) {
        model_add_note(
            model,
            "%s: these are the weights that the model ran with; ZeRO's master weights are in *_optim_states.pt",
            path);
    }
}

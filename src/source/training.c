#include "source/training.h"

#include "source/source.h"

#define LOG "trainer_state.json"

/* Of transformers' Trainer and of Accelerate. */
static const char *const side_files[] = {LOG, "training_args.bin", "random_states_*.pkl",
                                         "custom_checkpoint_*.pkl"};

typedef struct {
    Store *store;
    Arena *arena;
    Map seen; /* files and folders */
    Messages paths;
} Listing;

static bool is_new(Listing *listing, const char *path) {
    int *seen = map_at(&listing->seen, path_simplify(listing->arena, path));
    bool is_first = *seen == NONE;
    *seen = 0;
    return is_first;
}

/* False if it has none. */
static bool add_side_files(Listing *listing, const char *folder) {
    FolderListing entries;
    bool found = false;
    store_list(listing->store, folder, &entries, &(Error){0});
    for (int i = 0; i < entries.count; i++) {
        const char *name = entries.items[i].name;
        for (int row = 0; row < COUNT_OF(side_files); row++) {
            bool fits = text_glob_path(side_files[row], name) &&
                        text_ends(name, strrchr(side_files[row], '.'));
            if (!fits)
                continue;
            const char *path = path_join(listing->arena, folder, name);
            if (is_new(listing, path))
                vec_push(&listing->paths, path);
            found = true;
        }
    }
    return found;
}

static void search_folders(Listing *listing, const Model *model) {
    bool is_folder = store_has_folder(listing->store, model->source);
    bool is_download = !store_has(listing->store, model->source) && listing->paths.count;
    bool found = false;
    for (int i = 0; (is_folder || is_download) && i < model->files.count; i++) {
        const char *folder = path_folder(listing->arena, model->files.items[i].path);
        if (is_new(listing, folder) && add_side_files(listing, folder))
            found = true;
    }
    if (is_folder && !found) /* sharded weights lie in a folder of their own */
        add_side_files(listing, model->source);
}

Messages training_list_files(const Model *model, Arena *arena) {
    if (!model->store || model_is_live(model))
        return (Messages){0};
    Arena scratch = {0};
    Listing listing = {source_other_store(model, &scratch), .arena = arena};
    for (int i = 0; i < model->spares.count; i++) {
        const SpareFile *spare = &model->spares.items[i];
        if (spare->reason == SPARE_TRAINING_STATE && is_new(&listing, spare->path))
            vec_push(&listing.paths, spare->path);
    }
    /* Not before: DeepSpeed's weights come from the files that also hold its optimizer's state. */
    for (int i = 0; i < model->files.count; i++)
        is_new(&listing, model->files.items[i].path);
    search_folders(&listing, model);
    map_free(&listing.seen);
    arena_free(&scratch);
    return listing.paths;
}

bool training_is_log(const char *path) {
    return text_equal(text_after_last(path, '/'), LOG);
}

const Meta *training_read_log(const Model *model, const char *path, Arena *arena, Error *error) {
    Arena scratch = {0};
    Bytes *bytes = store_open(source_other_store(model, &scratch), path, error);
    const cJSON *json = bytes ? json_read(&scratch, bytes, 0, bytes->size, error) : NULL;
    const Meta *log = json ? meta_add_json(arena, &(Meta){0}, NULL, json) : NULL;
    arena_free(&scratch);
    return log;
}

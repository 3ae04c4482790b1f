/* Opens the folder of a saved run. */
#include "base/number.h"
#include "model/document/document.h"
#include "source/run/checkpoints.h"
#include "source/run/saved_parts.h"

#define BREAK_PREFIX "break-"

typedef VEC(SnapshotFile) SnapshotFiles;

static bool take_number(const char **text, int64_t *number) {
    enum { MOST_DIGITS = 18 };
    size_t digits = strspn(*text, "0123456789");
    if (!digits || digits > MOST_DIGITS)
        return false;
    *number = strtoll(*text, NULL, 10);
    *text += digits;
    return true;
}

static bool read_name(const char *name, SnapshotFile *file) {
    if (!text_starts(name, SAVED_SNAPSHOT_PREFIX))
        return false;
    const char *rest = name + strlen(SAVED_SNAPSHOT_PREFIX);
    if (!take_number(&rest, &file->step))
        return false;
    file->serial = 1;
    const char *after_dot = rest + 1;
    if (*rest == '.' && take_number(&after_dot, &file->serial))
        rest = after_dot;
    return rest == strrchr(name, '.') && formats_preference(name) != NONE;
}

static int by_step(const void *left, const void *right) {
    const SnapshotFile *a = left, *b = right;
    return a->step != b->step ? COMPARE(a->step, b->step) : COMPARE(a->serial, b->serial);
}

static FolderListing list(const Opening *opening, const char *folder) {
    FolderListing listing;
    store_list(opening->store, folder, &listing, &(Error){0});
    return listing;
}

static SnapshotFiles list_snapshots(const Opening *opening, const char *folder) {
    FolderListing listing = list(opening, folder);
    SnapshotFiles files = {0};
    for (const FolderEntry *entry = listing.items; entry < vec_end(&listing); entry++) {
        SnapshotFile file;
        if (entry->kind == ENTRY_FOLDER || !read_name(entry->name, &file))
            continue;
        file.path = opening_join(opening, folder, entry->name);
        vec_push(&files, file);
    }
    if (files.count)
        qsort(files.items, files.count, sizeof *files.items, by_step);
    return files;
}

static bool has_file(const Opening *opening, const char *folder, const char *name) {
    return listing_find(list(opening, folder), name);
}

/* NULL if the folder has none, or another program's file of that name. */
static const cJSON *read_mark(const Opening *opening, const char *folder) {
    enum { MOST_BYTES = 1 << 20 };
    const FolderEntry *entry = listing_find(list(opening, folder), SAVED_MARK);
    if (!entry || entry->kind != ENTRY_FILE || entry->size > MOST_BYTES)
        return NULL;
    const cJSON *mark = read_json(opening, opening_join(opening, folder, SAVED_MARK), &(Error){0});
    return json_get(mark, SAVED_VERSION_KEY) ? mark : NULL;
}

static bool is_of_rank(const FolderEntry *entry) {
    return entry->kind == ENTRY_FOLDER && text_starts(entry->name, SAVED_RANK_PREFIX);
}

static bool is_of_run(const char *name) {
    return text_starts(name, BREAK_PREFIX) || read_name(name, &(SnapshotFile){0});
}

/* The paths of files and folders with weights, such as a trainer's checkpoints. Free the list. */
static Messages list_other_weights(Walk walk) {
    const Folder *top = walk.items[0];
    Messages paths = {0};
    walk_seek(walk, ROLE_WEIGHTS);
    for (const WeightsFile *file = top->files.items; file < vec_end(&top->files); file++)
        if (folder_offers(top, file) && !is_of_run(file->entry->name))
            vec_push(&paths, file->path);
    for (int i = 0; i < top->inner_count; i++)
        if (top->inner[i]->nearest != NONE && !text_starts(top->inner[i]->name, SAVED_RANK_PREFIX))
            vec_push(&paths, top->inner[i]->path);
    return paths;
}

static const char *find_lowest_rank(const Opening *opening, Walk walk) {
    const Folder *top = walk.items[0];
    for (int i = 0; i < top->inner_count; i++) {
        const Folder *inner = top->inner[i];
        if (!text_starts(inner->name, SAVED_RANK_PREFIX) || inner->failure)
            continue;
        return read_mark(opening, inner->path) ? inner->path : NULL;
    }
    return NULL;
}

/* What the run wrote is no checkpoint, although it has a step in its name. */
static void drop_own_files(Walk walk) {
    Folder *top = walk.items[0];
    int kept = 0;
    for (int i = 0; i < top->files.count; i++)
        if (!read_name(top->files.items[i].entry->name, &(SnapshotFile){0}))
            top->files.items[kept++] = top->files.items[i];
    top->files.count = kept;
    walk_seek(walk, ROLE_WEIGHTS);
}

/* One save must not hide a trainer's checkpoints, so there a snapshot has to be asked for. */
static bool yields_to_checkpoints(const Opening *opening, Walk walk, const SnapshotFiles *files) {
    const SourceOptions *options = opening->options;
    drop_own_files(walk);
    Checkpoints checkpoints = checkpoints_list(&opening->memory->scratch, walk.items[0]);
    bool is_asked_for = false;
    for (int i = 0; options->has_step && i < files->count; i++)
        is_asked_for |= files->items[i].step == options->step;
    for (int i = 0; i < checkpoints.count; i++)
        is_asked_for &= checkpoints.items[i].step != options->step;
    if (!checkpoints.count || is_asked_for)
        return false;
    model_add_doubt(opening->model, DOUBT_LEFT_OUT, files->count,
                    "%s has tensors that were saved from the process; name it to open it",
                    vec_last(files)->path);
    opening->model->doubts.of_other_steps += files->count;
    opening->model->saved_beside = arena_string(&opening->model->arena, vec_last(files)->path);
    return true;
}

const char *saved_find_run(const Opening *opening, Walk walk) {
    const char *top = walk.items[0]->path;
    if (*opening->part->prefix)
        return NULL;
    const char *folder = read_mark(opening, top) ? top : find_lowest_rank(opening, walk);
    if (!folder)
        return NULL;
    SnapshotFiles files = folder == top ? list_snapshots(opening, top) : (SnapshotFiles){0};
    Messages others = list_other_weights(walk);
    bool is_run = !others.count || (files.count && !yields_to_checkpoints(opening, walk, &files));
    for (int i = 0; is_run && i < others.count; i++)
        model_add_doubt(opening->model, DOUBT_LEFT_OUT, 1,
                        "%s is in the folder too, beside the saved run; name it to open it",
                        others.items[i]);
    vec_free(&others);
    vec_free(&files);
    return is_run ? folder : NULL;
}

int64_t saved_step_of_file(const Opening *opening, const char *path) {
    SnapshotFile file;
    if (opening->options->alone || !read_name(text_after_last(path, '/'), &file))
        return NONE;
    const char *folder = path_folder(&opening->memory->scratch, path);
    bool may_be_run = store_has(opening->store, opening_join(opening, folder, SAVED_MARK));
    return may_be_run && read_mark(opening, folder) ? file.step : NONE;
}

void saved_offer_log(const Opening *opening, const char *folder) {
    if (!read_mark(opening, folder))
        return;
    FolderListing listing = list(opening, folder);
    if (listing_find(listing, SAVED_STEPS))
        opening->model->run_log = opening_join(opening, folder, SAVED_STEPS);
    for (const FolderEntry *entry = listing.items; entry < vec_end(&listing); entry++)
        if (text_starts(entry->name, BREAK_PREFIX) && text_ends(entry->name, ".json"))
            model_add_note(opening->model, "the report of a break: tenscope %s",
                           opening_join(opening, folder, entry->name));
}

/* The file is not one of the model's: a run that goes on replaces it, which changes no value. */
static bool read_structure(const Opening *opening, const char *folder, Error *error) {
    Model *model = opening->model;
    if (!has_file(opening, folder, SAVED_MODEL)) {
        model_add_note(model, "it has no " SAVED_MODEL ", so the model's structure is not known");
        return true;
    }
    const char *path = opening_join(opening, folder, SAVED_MODEL);
    const cJSON *document = read_json(opening, path, error);
    return (document && document_read(model, document, error)) || fail_in(error, "%s", path);
}

static void note_other_ranks(const Opening *opening, const char *folder) {
    FolderListing listing = list(opening, folder);
    int ranks = 0;
    for (const FolderEntry *entry = listing.items; entry < vec_end(&listing); entry++) {
        if (is_of_rank(entry))
            ranks++;
    }
    opening->model->other_ranks = ranks;
    if (ranks)
        model_add_note(opening->model,
                       "this is rank 0; the folders " SAVED_RANK_PREFIX "N in it have %s",
                       number_counted(ranks, "more rank").text);
}

/* Each step goes by the last of its files. */
static void add_snapshots(Model *model, const SnapshotFiles *files) {
    for (const SnapshotFile *file = files->items; file < vec_end(files); file++) {
        if (model->snapshots.count && vec_last(&model->snapshots)->step == file->step)
            model->snapshots.count--;
        vec_push(&model->snapshots, {file->step, file->path});
    }
}

/* A restart may not have come as far as the process before it, whose values are then stale. */
static int latest_snapshot(const Opening *opening, const cJSON *mark) {
    enum { MOST_TRIED = 64 };
    const Model *model = opening->model;
    int last = model->snapshots.count - 1;
    if (!cJSON_GetArraySize(json_get(mark, "earlier")))
        return last;
    for (int i = last; i >= 0 && i > last - MOST_TRIED; i--)
        if (saved_is_of_process(opening, model->snapshots.items[i].path, json_get(mark, "process")))
            return i;
    return last;
}

static bool choose_snapshot(const Opening *opening, const cJSON *mark, int64_t step, Error *error) {
    Model *model = opening->model;
    const SourceOptions *options = opening->options;
    if (options->has_step && (model->snapshots.count || !options->is_compared)) {
        model->snapshot = snapshot_asked_for(model, options, error);
        return model->snapshot != NONE;
    }
    model->snapshot = step == NONE ? latest_snapshot(opening, mark) : snapshot_find(model, step);
    return true;
}

static bool attach_snapshot(const Opening *opening, const SnapshotFiles *files, Error *error) {
    const Model *model = opening->model;
    int64_t step = model->snapshot == NONE ? NONE : model->snapshots.items[model->snapshot].step;
    const SnapshotFile *first = NULL;
    int count = 0;
    for (int i = files->count - 1; i >= 0; i--)
        if (files->items[i].step == step) {
            first = &files->items[i];
            count++;
        }
    return saved_attach_values(opening, first, count, error);
}

bool saved_open(const Opening *opening, const char *folder, int64_t step, Error *error) {
    Model *model = opening->model;
    const cJSON *mark = read_mark(opening, folder);
    int64_t version = json_int(mark, SAVED_VERSION_KEY, NONE);
    if (version < 1)
        return fail_damaged(error, "%s: its " SAVED_MARK " has no version", folder);
    if (version > SAVED_VERSION)
        return fail(error, "%s: a saved run of version %lld; this tenscope reads up to %d", folder,
                    (long long)version, SAVED_VERSION);
    set_format(opening, "saved run");
    saved_offer_log(opening, folder);
    SnapshotFiles files = list_snapshots(opening, folder);
    add_snapshots(model, &files);
    bool ok = choose_snapshot(opening, mark, step, error) &&
              read_structure(opening, folder, error) && attach_snapshot(opening, &files, error);
    vec_free(&files);
    if (!ok)
        return false;
    note_other_ranks(opening, folder);
    if (!opening->store->is_remote && !opening->archives)
        offer_tokenizer_of_process(opening);
    return true;
}

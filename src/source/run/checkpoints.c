#include "source/run/checkpoints.h"

#include "source/alternatives.h"
#include "source/run/run.h"

/* What a folder holds: its folders with weights, or else its files. */
typedef struct {
    Sibling *siblings;
    Checkpoint *places;
    int count;
} Candidates;

static Candidates make_room(Arena *arena, int count) {
    return (Candidates){arena_array(arena, Sibling, count), arena_array(arena, Checkpoint, count),
                        0};
}

static Candidates list_folders(Arena *arena, const Folder *folder) {
    Candidates all = make_room(arena, folder->inner_count);
    if (folder->whole && folder_is_step(folder)) /* those inside are its items */
        return all;
    for (int i = 0; i < folder->inner_count; i++) {
        Folder *inner = folder->inner[i];
        if (inner->nearest == NONE || names_training_state(inner->name))
            continue;
        all.siblings[all.count] =
            (Sibling){inner->name, .is_minor = !inner->has_model, .is_step = folder_is_step(inner)};
        all.places[all.count++] = (Checkpoint){.folder = inner};
    }
    alternatives_drop(all.siblings, all.count, true);
    return all;
}

static Candidates list_files(Arena *arena, Folder *folder) {
    Candidates all = make_room(arena, folder->files.count);
    for (int i = 0; i < folder->files.count; i++) {
        const WeightsFile *file = &folder->files.items[i];
        if (!folder_offers(folder, file) || file->contents == CONTENTS_ARRAY)
            continue;
        all.siblings[all.count] = (Sibling){.name = file->stem};
        all.places[all.count++] = (Checkpoint){.folder = folder, .file = file};
    }
    return all;
}

/* Of two at one step, the better format, then an index, then the later name. */
static int compare_places(int a, int b, void *context) {
    const Checkpoint *first = (const Checkpoint *)context + a;
    const Checkpoint *second = (const Checkpoint *)context + b;
    if (first->step != second->step)
        return COMPARE(first->step, second->step);
    if (first->file && first->file->preference != second->file->preference)
        return COMPARE(first->file->preference, second->file->preference);
    if (first->file && (first->file->form == INDEX) != (second->file->form == INDEX))
        return first->file->form == INDEX ? -1 : 1;
    return COMPARE(b, a);
}

static Checkpoints keep_steps(Arena *arena, Candidates all) {
    int64_t *steps = arena_array(arena, int64_t, all.count);
    alternatives_find_steps(all.siblings, all.count, steps);
    int *order = arena_array(arena, int, all.count);
    for (int i = 0; i < all.count; i++) {
        all.places[i].step = steps[i];
        order[i] = i;
    }
    sort_indices(order, all.count, compare_places, all.places);
    Checkpoints kept = {arena_array(arena, Checkpoint, all.count), 0};
    for (int i = 0; i < all.count; i++) {
        const Checkpoint *next = &all.places[order[i]];
        if (next->step != NONE && (!kept.count || next->step != kept.items[kept.count - 1].step))
            kept.items[kept.count++] = *next;
    }
    return kept;
}

static bool is_named_for_checkpoints(const Folder *folder) {
    static const char *const names[] = {"checkpoints", "checkpoint", "ckpt",
                                        "ckpts",       "snapshots",  NULL};
    return text_index(folder->name, names) != NONE;
}

/* The folder that is named for them, or else the one that the model is taken from. */
static Folder *find_way_down(const Folder *folder, Candidates folders) {
    Folder *way = NULL;
    int ways = 0;
    for (int i = 0; i < folders.count; i++) {
        if (is_named_for_checkpoints(folders.places[i].folder))
            return folders.places[i].folder;
        if (!folders.siblings[i].dropped) {
            way = folders.places[i].folder;
            ways++;
        }
    }
    return ways == 1 && !folder->has_own ? way : NULL;
}

/* Returns the folder that it ends in. */
static Folder *search(Arena *arena, Folder *folder, Checkpoints *found) {
    while (true) {
        Candidates folders = list_folders(arena, folder);
        *found = keep_steps(arena, folders);
        if (!found->count)
            *found = keep_steps(arena, list_files(arena, folder));
        Folder *way = found->count ? NULL : find_way_down(folder, folders);
        if (!way)
            return folder;
        folder = way;
    }
}

Checkpoints checkpoints_list(Arena *arena, Folder *top) {
    Checkpoints found;
    search(arena, top, &found);
    return found;
}

typedef struct {
    const Folder *folder;
    int64_t size;
} Log;

/* A log only grows, so the largest is the latest. False if the folder has none. */
static bool consider_log(const Folder *folder, Log *best) {
    const FolderEntry *entry = listing_find(folder->listing, TRAINING_LOG);
    if (!entry || entry->kind != ENTRY_FILE)
        return false;
    if (!best->folder || entry->size > best->size)
        *best = (Log){folder, entry->size};
    return true;
}

/* Of the last checkpoint that has some. */
static const char *find_metrics(const Opening *opening, Checkpoints found) {
    for (int i = found.count - 1; i >= 0; i--) {
        const Folder *folder = found.items[i].folder;
        const char *file = folder_is_step(folder) ? formats_folder_metrics(folder->listing) : NULL;
        if (file)
            return opening_join(opening, folder->path, file);
    }
    return NULL;
}

static const char *find_log(const Opening *opening, const Folder *folder, Checkpoints found) {
    Log best = {0};
    for (int i = found.count - 1; i >= 0; i--)
        if (consider_log(found.items[i].folder, &best))
            break;
    for (; folder; folder = folder->parent)
        consider_log(folder, &best);
    return best.folder ? opening_join(opening, best.folder->path, TRAINING_LOG)
                       : find_metrics(opening, found);
}

Checkpoints checkpoints_find(const Opening *opening, Folder *top) {
    Model *model = opening->model;
    Checkpoints found = {0};
    if (opening->adds_up || *opening->part->prefix)
        return found;
    const Folder *last = search(&opening->memory->scratch, top, &found);
    /* Beside a trainer's weights, the folder that `latest` names is the optimizer's copy of them.
     */
    if (found.count == 1 && last->has_own && formats_pointer_file(last->listing))
        found.count = 0;
    if (found.count)
        model->snapshot_kind = found.items->file ? SNAPSHOTS_FILES : SNAPSHOTS_FOLDERS;
    for (int i = 0; i < found.count; i++) {
        const Checkpoint *checkpoint = &found.items[i];
        const char *path = checkpoint->file ? checkpoint->file->path : checkpoint->folder->path;
        vec_push(&model->snapshots, {checkpoint->step, arena_string(&model->arena, path)});
    }
    model->run_log = find_log(opening, last, found);
    return found;
}

static bool was_opened(const Opening *opening, const char *path) {
    const Model *model = opening->model;
    for (int i = 0; i < model->files.count; i++)
        if (path_below(model->files.items[i].path, path))
            return true;
    for (int i = 0; i < opening->memory->followed.count; i++)
        if (path_below(opening->memory->followed.items[i], path))
            return true;
    return false;
}

void checkpoints_settle(const Opening *opening) {
    Model *model = opening->model;
    for (int i = model->snapshots.count - 1; i >= 0 && model->snapshot == NONE; i--)
        if (was_opened(opening, model->snapshots.items[i].path))
            model->snapshot = i;
    bool is_alone = model->snapshots.count == 1 && model->snapshot == 0;
    if (is_alone && !model->run_log && !opening->options->has_step) { /* a name, but no run */
        model->snapshots.count = 0;
        model->snapshot = NONE;
        model->snapshot_kind = SNAPSHOTS_SAVED;
    }
}

const Snapshot *checkpoints_around(const Model *model, const char *path) {
    for (int i = 0; i < model->snapshots.count; i++)
        if (path_below(path, model->snapshots.items[i].path))
            return &model->snapshots.items[i];
    return NULL;
}

const char *checkpoints_fault_of_last(const Model *model, const Error *failure) {
    int last = model->snapshots.count - 1;
    if (!source_has_checkpoints(model) || last < 1)
        return NULL;
    if (!failure)
        return model->snapshot == last && model->problems.count ? model->problems.items[0] : NULL;
    const char *path = model->snapshots.items[last].path;
    bool names_last = text_starts(failure->text, path) && strchr("/:", failure->text[strlen(path)]);
    return names_last && snapshot_is_at_fault(model, failure) ? failure->text : NULL;
}

const char *checkpoints_interrupted(const Model *model) {
    for (int i = 0; i < model->notes.count; i++)
        if (text_ends(model->notes.items[i], INTERRUPTED_SAVE))
            return model->notes.items[i];
    return NULL;
}

void checkpoints_note_unfinished(Model *model, const char *fault) {
    model->unfinished = arena_string(&model->arena, fault);
    Doubt doubt = {DOUBT_LEFT_OUT, 0,
                   arena_printf(&model->arena,
                                "this is step %lld, since the last checkpoint is incomplete: %s",
                                (long long)model->snapshots.items[model->snapshot].step, fault)};
    model_add_note(model, "%s", doubt.text);
    /* Its files are counted already. A command tells only the first doubt. */
    vec_push(&model->doubts.list, doubt);
    Doubt *doubts = model->doubts.list.items;
    memmove(doubts + 1, doubts, (model->doubts.list.count - 1) * sizeof doubt);
    doubts[0] = doubt;
}

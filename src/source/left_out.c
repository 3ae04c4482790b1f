/* Names the weights that a folder has besides the model. It goes by the files that were opened, so
 * no rule of choice can pass one over in silence. */
#include "base/number.h"
#include "formats/refusals.h"
#include "source/alternatives.h"
#include "source/manifest.h"
#include "source/run/checkpoints.h"

typedef struct {
    const Opening *opening;
    Arena *scratch;
    const char *top;
    Map opened;     /* by path */
    Map identities; /* of those */
    Text state;     /* the names of the training state */
    struct {        /* the run's other checkpoints, which are told of together */
        const Snapshot *first, *last;
        const char *text; /* of the first's doubt */
    } others;
} Review;

/* Files that are left out together. */
typedef struct {
    const WeightsFile *first; /* the index, if there is one */
    int count;                /* without that */
} Group;

static bool was_opened(const Review *review, const char *path) {
    return map_get(&review->opened, path_simplify(review->scratch, path)) != NONE;
}

static void add_opened(Review *review, const char *path) {
    *map_at(&review->opened, path_simplify(review->scratch, path)) = 0;
}

static int *identity_at(Review *review, const FolderEntry *entry) {
    return map_entry(&review->identities, 0, (const char *)&entry->identity,
                     sizeof entry->identity);
}

static bool opened_as_whole(const Review *review, const Folder *folder) {
    const char *whole = formats_folder_file(folder->listing);
    return whole && was_opened(review, path_join(review->scratch, folder->path, whole));
}

static void find_use(Review *review, Folder *folder) {
    if (opened_as_whole(review, folder))
        folder->in_use = true;
    for (int i = 0; i < folder->files.count; i++) {
        const WeightsFile *file = &folder->files.items[i];
        if (!was_opened(review, file->path))
            continue;
        folder->in_use = true;
        if (file->entry->identity)
            *identity_at(review, file->entry) = 0;
    }
    if (folder->in_use && folder->parent)
        folder->parent->in_use = true;
}

static void add_spare(const Review *review, const char *path, SpareReason reason) {
    Model *model = review->opening->model;
    vec_push(&model->spares, {arena_string(&model->arena, path), reason});
}

static const char *path_inside(const Review *review, const char *path) {
    const char *inside = path + (text_starts(path, review->top) ? strlen(review->top) : 0);
    return inside + strspn(inside, "/");
}

static void mention_state(Review *review, const char *path) {
    text_addf(&review->state, "%s%s", review->state.length ? ", " : "", path_inside(review, path));
}

static const Snapshot *other_checkpoint_around(const Model *model, const char *path) {
    const Snapshot *snapshot = checkpoints_around(model, path);
    return snapshot && snapshot - model->snapshots.items != model->snapshot ? snapshot : NULL;
}

/* Once a variant is chosen, no figure lacks the others. */
static bool is_other_variant(const Review *review, const char *path) {
    return review->opening->options->variant && !checkpoints_around(review->opening->model, path) &&
           alternatives_find_type(review->scratch, path_inside(review, path)).length;
}

/* Each is a doubt of its own, for JSON, but they share one note. */
static void add_checkpoint(Review *review, const Snapshot *snapshot, const char *path, int count) {
    Model *model = review->opening->model;
    const char *text = arena_printf(
        review->scratch, "%s is in the folder too; name it to open it, or use --step %lld", path,
        (long long)snapshot->step);
    doubts_add(&model->doubts, &model->arena, DOUBT_LEFT_OUT, count, "%s", text);
    model->doubts.of_other_steps += count;
    if (!review->others.first || snapshot < review->others.first) {
        review->others.first = snapshot;
        review->others.text = text;
    }
    if (!review->others.last || snapshot > review->others.last)
        review->others.last = snapshot;
}

static void note_checkpoints(const Review *review) {
    Model *model = review->opening->model;
    const Snapshot *first = review->others.first;
    const Snapshot *last = review->others.last;
    if (first != last)
        model_add_note(model,
                       "%s has other checkpoints too, of steps %lld to %lld; --step opens one",
                       review->top, (long long)first->step, (long long)last->step);
    else if (first)
        model_add_note(model, "%s", review->others.text);
}

static void add_alternative(Review *review, const char *path, int count) {
    add_spare(review, path, SPARE_ALTERNATIVE);
    Model *model = review->opening->model;
    if (is_other_variant(review, path)) {
        model_add_note(model, "%s is another variant", path_inside(review, path));
        return;
    }
    const Snapshot *snapshot = other_checkpoint_around(model, path);
    if (snapshot) {
        add_checkpoint(review, snapshot, path, count);
        return;
    }
    bool is_final = review->opening->options->has_step && model->snapshot != NONE &&
                    !checkpoints_around(model, path);
    if (is_final)
        model->doubts.of_other_steps += count;
    model_add_doubt(model, DOUBT_LEFT_OUT, count, "%s is in the folder too; name it to open it",
                    path);
}

static void add_foreign(const Review *review, const char *path, int count) {
    model_add_doubt(review->opening->model, DOUBT_LEFT_OUT, count,
                    "%s is in the folder too, in a format that is not read", path);
}

/* PyTorch's optimizer.pt is no state of a model that JAX or Keras saved. */
static bool is_own_state(const Folder *folder, const WeightsFile *file) {
    bool is_of_usual_format =
        file->preference != NONE && !formats_is_second_choice(file->preference);
    bool is_model_apart = folder->sought & (ROLE_STEP | ROLE_SECOND);
    return file->role == ROLE_STATE && !(is_of_usual_format && is_model_apart);
}

static void name_group(Review *review, const Folder *folder, Group group, bool is_state) {
    Model *model = review->opening->model;
    const WeightsFile *file = group.first;
    if (is_state || is_own_state(folder, file)) {
        if (!is_state && !folder->in_use) /* it is another checkpoint's */
            return;
        add_spare(review, file->path, SPARE_TRAINING_STATE);
        if (!text_equal(file->entry->name, TRAINING_LOG)) /* which has no tensors to show */
            mention_state(review, file->path);
    } else if (file->role == ROLE_FOREIGN) {
        add_foreign(review, file->path, group.count);
    } else if (file->role == ROLE_UNFINISHED) {
        model_add_doubt(model, DOUBT_LEFT_OUT, group.count,
                        "%s is in the folder too: an unfinished download", file->path);
    } else if (!group.count) {
        model_add_note(model, "%s is in the folder too, and is not followed", file->path);
    } else if (file->form == ONE_FILE && group.count > 1) {
        add_spare(review, file->path, SPARE_ALTERNATIVE);
        model_add_doubt(model, DOUBT_LEFT_OUT, group.count,
                        "%s and %s are in the folder too; name one to open it", file->path,
                        number_counted(group.count - 1, "more array").text);
    } else {
        add_alternative(review, file->path, group.count);
    }
}

/* A whole file is apart from the shards of its name. Loose arrays come in thousands. */
static const char *group_of(const WeightsFile *file) {
    if (file->form != ONE_FILE)
        return file->set;
    return file->role == ROLE_WEIGHTS && file->contents == CONTENTS_ARRAY ? "" : file->entry->name;
}

static void name_files(Review *review, const Folder *folder, bool is_state) {
    VEC(Group) groups = {0};
    Map numbers = {0};
    for (int i = 0; i < folder->files.count; i++) {
        const WeightsFile *file = &folder->files.items[i];
        if (file->is_stale || was_opened(review, file->path))
            continue;
        if (*identity_at(review, file->entry) != NONE) {
            add_spare(review, file->path, SPARE_ALTERNATIVE);
            model_add_note(review->opening->model, "%s is another name of a file that is open",
                           file->path);
            continue;
        }
        int *number = map_at(&numbers, group_of(file));
        if (*number == NONE || !groups.items) {
            *number = groups.count;
            vec_push(&groups, {file, 0});
        }
        if (file->form == INDEX)
            groups.items[*number].first = file;
        else
            groups.items[*number].count++;
    }
    for (int i = 0; i < groups.count; i++)
        name_group(review, folder, groups.items[i], is_state);
    map_free(&numbers);
    vec_free(&groups);
}

static int count_weights(const Folder *folder) {
    int count = 0;
    for (int i = 0; i < folder->listing.count; i++) {
        const char *name = folder->listing.items[i].name;
        if (formats_is_piece(name) || formats_preference(name) != NONE)
            count++;
    }
    return MAX(count, 1);
}

/* The files of ranks open one by one, and a distributed checkpoint only as a whole. */
static void add_state_folder(Review *review, const Folder *folder) {
    int before = review->opening->model->spares.count;
    for (int i = 0; i < folder->files.count; i++)
        if (folder->files.items[i].role == ROLE_STATE)
            add_spare(review, folder->files.items[i].path, SPARE_TRAINING_STATE);
    if (review->opening->model->spares.count == before)
        add_spare(review, folder->path, SPARE_TRAINING_STATE);
    mention_state(review, folder->path);
}

/* A step, or a group of arrays, finds the folders of its arrays itself. */
static bool is_array_of_open_model(const Folder *folder) {
    if (formats_folder_rank(folder->listing) != FOLDER_ARRAYS)
        return false;
    for (const Folder *above = folder->parent; above; above = above->parent)
        if (above->whole && above->in_use && above->sought & (ROLE_STEP | ROLE_ARRAYS))
            return true;
    return false;
}

static void name_in(Review *review, const Folder *folder, bool is_state) {
    if (is_array_of_open_model(folder))
        return;
    if (folder->is_unfinished && !folder->in_use) {
        model_add_note(review->opening->model, "%s is in the folder too: " INTERRUPTED_SAVE,
                       folder->path);
        return;
    }
    if (formats_folder_file(folder->listing) && !folder->in_use) {
        if (is_state)
            add_state_folder(review, folder);
        else
            add_alternative(review, folder->path, count_weights(folder));
        return;
    }
    if (!folder->in_use && !folder->has_own && !is_state && refusal_of_folder(folder->listing)) {
        add_foreign(review, folder->path, 1);
        return;
    }
    name_files(review, folder, is_state);
    if (formats_own_folders(folder->listing) && !opened_as_whole(review, folder))
        add_alternative(
            review, path_join(review->scratch, folder->path, formats_folder_file(folder->listing)),
            1);
    /* Beside a trainer's weights, the folder that `latest` names has the optimizer's copy. */
    bool may_point = folder->in_use && folder->inner_count && !manifest_holds_revisions(folder);
    const char *current = may_point ? manifest_current(review->opening, folder) : NULL;
    for (int i = 0; i < folder->inner_count; i++) {
        const Folder *inner = folder->inner[i];
        const Model *model = review->opening->model;
        bool is_current = text_equal(inner->name, current) &&
                          (model->snapshot == NONE || !other_checkpoint_around(model, inner->path));
        bool holds_state = !inner->in_use && (names_training_state(inner->name) || is_current);
        if (is_state || folder->in_use || !holds_state)
            name_in(review, inner, is_state || holds_state);
    }
}

/* Beside weights that are the model, a folder that is too large to search is a data set. */
static void name_unsearched(const Opening *opening, Walk walk) {
    const Folder *first = NULL;
    int count = 0;
    for (int i = walk.count - 1; i >= 0; i--) {
        const Folder *folder = walk.items[i];
        bool is_a_problem = folder->has_own && folder->parent && !folder->parent->has_own;
        if (folder->failure && !is_a_problem) {
            first = folder;
            count++;
        }
    }
    if (!first)
        return;
    Error text;
    error_set(&text, "%s; %s not searched for weights", first->failure->text,
              count == 1 ? "it was" : "it and other folders were");
    if (walk.items[0]->has_own)
        model_add_note(opening->model, "%s", text.text);
    else
        model_add_doubt(opening->model, DOUBT_LEFT_OUT, 1, "%s", text.text);
}

void name_left_out(const Opening *opening, Walk walk) {
    Model *model = opening->model;
    const Memory *memory = opening->memory;
    Review review = {
        .opening = opening, .scratch = &opening->memory->scratch, .top = walk.items[0]->path};
    for (int i = 0; i < model->files.count; i++)
        add_opened(&review, model->files.items[i].path);
    for (int i = 0; i < memory->followed.count; i++)
        add_opened(&review, memory->followed.items[i]);
    for (int i = walk.count - 1; i >= 0; i--)
        find_use(&review, walk.items[i]);
    name_in(&review, walk.items[0], false);
    note_checkpoints(&review);
    if (review.state.length)
        model_add_note(model, "%s has training state too, which is no part of the model: %s",
                       walk.items[0]->path, review.state.data);
    name_unsearched(opening, walk);
    map_free(&review.opened);
    map_free(&review.identities);
    text_free(&review.state);
}

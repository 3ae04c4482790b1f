/* Chooses what to open in a folder. Names choose the files; content still decides their format. */
#include "formats/numbering.h"
#include "source/opening.h"

#include <dirent.h>
#include <errno.h>
#include <uv.h>

enum { DEEPEST_FOLDER = 2 };

/* In order of preference. */
static const char *const extensions[] = {".safetensors", ".bin",  ".pt",   ".pth", ".ckpt",
                                         ".pt2",         ".gguf", ".onnx", ".npz", ".npy"};
static const char *const usual_stems[] = {
    "model", "diffusion_pytorch_model", "pytorch_model", "adapter_model", "consolidated", NULL};

/* A set of weights, such as model.fp16.safetensors or all of model-*-of-*.bin. */
typedef struct {
    const char *name, *stem, *variant;
    int extension;
    enum { ONE_FILE, NUMBERED_PART, INDEX } form;
} Weights;

typedef VEC(Weights) WeightsList;

static int by_natural_order(const void *a, const void *b) {
    return text_compare_naturally(*(const char *const *)a, *(const char *const *)b);
}

bool list_folder(Model *model, const char *folder, Names *names, Error *error) {
    DIR *entries = opendir(folder);
    if (!entries)
        return fail(error, "%s: %s", folder, uv_strerror(-errno));
    for (struct dirent *entry; (entry = readdir(entries));)
        if (entry->d_name[0] != '.')
            vec_push(names, arena_string(&model->arena, entry->d_name));
    closedir(entries);
    if (names->items)
        qsort((void *)names->items, names->count, sizeof *names->items, by_natural_order);
    return true;
}

/* Cuts "-00001-of-00002" out of a name. False if it has no such thing. */
static bool remove_numbering(char *name) {
    Numbering numbering;
    if (!numbering_parse(name, &numbering))
        return false;
    const char *rest = strchrnul(numbering.suffix, '.');
    memmove(name + MAX(numbering.stem_length - 1, 0), rest, strlen(rest) + 1);
    return true;
}

static bool parse_name(Arena *arena, const char *name, Weights *weights) {
    char *stem = arena_string(arena, name), *index = strstr(stem, ".index.");
    *weights = (Weights){.name = name, .stem = stem};
    if (index && text_ends(name, ".json")) { /* model.safetensors.index.fp16.json */
        *strrchr(stem, '.') = '\0';
        *index = '\0';
        weights->variant = index[strlen(".index")] ? index + strlen(".index.") : NULL;
        weights->form = INDEX;
    } else if (remove_numbering(stem)) {
        weights->form = NUMBERED_PART;
    }
    while (weights->extension < COUNT_OF(extensions) &&
           !text_ends(stem, extensions[weights->extension]))
        weights->extension++;
    if (weights->extension == COUNT_OF(extensions) || text_equal(name, "training_args.bin"))
        return false;
    *strrchr(stem, '.') = '\0';
    /* consolidated.01.pth is no variant, but one rank's share of the model. */
    char *dot = strchr(stem, '.');
    if (dot && dot[1 + strspn(dot + 1, "0123456789")] &&
        text_index(arena_substring(arena, stem, dot - stem), usual_stems) != NONE) {
        *dot = '\0';
        weights->variant = dot + 1;
    }
    return true;
}

static void note_unopened(Model *model, const char *folder, const Weights *weights) {
    model_add_note(model, "%s is in the folder too; name it to open it",
                   path_join(&model->arena, folder, weights->name));
}

/* Of two files of one set, the one to open. An index stands for its shards. One that does not know
 * the whole file beside it is left from an earlier save, and transformers ignores it too. */
static Weights choose_file(Model *model, const char *folder, Weights a, Weights b) {
    if (a.form != ONE_FILE && b.form != ONE_FILE)
        return b.form == INDEX ? b : a;
    Weights whole = a.form == ONE_FILE ? a : b, other = a.form == ONE_FILE ? b : a;
    if (other.form == INDEX &&
        index_lists(model, path_join(&model->arena, folder, other.name), whole.name))
        return other;
    note_unopened(model, folder, &other);
    return whole;
}

/* Lists each set once. */
static void find_weights(Model *model, const char *folder, const Names *names, WeightsList *list) {
    Map seen = {0};
    for (int i = 0; i < names->count; i++) {
        Weights weights;
        if (!parse_name(&model->arena, names->items[i], &weights))
            continue;
        int *at =
            map_at(&seen, arena_printf(&model->arena, "%s/%s/%d", weights.stem,
                                       weights.variant ? weights.variant : "", weights.extension));
        if (*at == NONE) {
            *at = list->count;
            vec_push(list, weights);
        } else if (list->items) {
            list->items[*at] = choose_file(model, folder, list->items[*at], weights);
        }
    }
    map_free(&seen);
}

/* Lower is better. Sets that are equally good open side by side. */
static int preference(const Weights *weights, const char *variant) {
    int stem = text_index(weights->stem, usual_stems);
    int other_variant = text_equal(weights->variant, variant) ? 0 : weights->variant ? 2 : 1;
    return other_variant << 12 | (stem == NONE) << 8 | weights->extension << 4 | MAX(stem, 0);
}

static Opening opening_within(const Opening *outer, const char *name) {
    Opening inner = *outer;
    inner.part = model_add_part(outer->model, outer->part, name);
    return inner;
}

static bool open_side_by_side(const Opening *opening, const char *folder, const WeightsList *list,
                              int best, Error *error) {
    Model *model = opening->model;
    bool any = false;
    for (int i = 0; i < list->count; i++) {
        const Weights *weights = &list->items[i];
        if (preference(weights, opening->options->variant) != best)
            continue;
        Opening inner = opening_within(opening, weights->stem);
        if (open_weights(&inner, path_join(&model->arena, folder, weights->name), error))
            any = true;
        else
            model_add_problem(model, "%s", error->text);
        if (!progress_step(opening->progress, 0, error))
            return false;
    }
    return any;
}

static bool open_best(const Opening *opening, const char *folder, const WeightsList *list,
                      Error *error) {
    Model *model = opening->model;
    const char *variant = opening->options->variant;
    const Weights *best = list->items;
    for (int i = 1; i < list->count; i++)
        if (preference(&list->items[i], variant) < preference(best, variant))
            best = &list->items[i];
    if (variant && !text_equal(best->variant, variant) && !*opening->part->prefix)
        return fail(error, "%s: no weights of variant '%s'; it has %s", folder, variant,
                    best->name);
    int equals = 0;
    for (int i = 0; i < list->count; i++)
        equals += preference(&list->items[i], variant) == preference(best, variant);
    bool several = equals > 1 && text_index(best->stem, usual_stems) == NONE;
    for (int i = 0; i < list->count; i++)
        if (several ? preference(&list->items[i], variant) != preference(best, variant)
                    : &list->items[i] != best)
            note_unopened(model, folder, &list->items[i]);
    if (several)
        return open_side_by_side(opening, folder, list, preference(best, variant), error);
    return open_weights(opening, path_join(&model->arena, folder, best->name), error);
}

typedef enum { FOUND_NOTHING, FOUND_OPENED, FOUND_FAILED } Found;

static Found open_at_depth(const Opening *opening, const char *folder, int depth, Error *error);

/* The file that makes a folder a distributed checkpoint, or NULL. */
static const char *distributed_metadata(Model *model, const char *folder) {
    const char *path = path_join(&model->arena, folder, ".metadata");
    return path_exists(path) && !path_is_folder(path) ? path : NULL;
}

/* True also for a folder that cannot be listed, so that opening it says why. */
static bool holds_weights(Model *model, const char *folder, int depth) {
    if (!path_is_folder(folder))
        return false;
    Names names = {0};
    bool found =
        distributed_metadata(model, folder) || !list_folder(model, folder, &names, &(Error){0});
    for (int i = 0; i < names.count && !found; i++)
        found = parse_name(&model->arena, names.items[i], &(Weights){0}) ||
                (depth < DEEPEST_FOLDER &&
                 holds_weights(model, path_join(&model->arena, folder, names.items[i]), depth + 1));
    vec_free(&names);
    return found;
}

/* Each folder that holds weights becomes a module. Outside a pipeline, an only one is the model. */
static Found open_subfolders(const Opening *opening, const char *folder, const Names *names,
                             bool pipeline, int depth, Error *error) {
    Model *model = opening->model;
    Names parts = {0};
    for (int i = 0; i < names->count; i++)
        if (holds_weights(model, path_join(&model->arena, folder, names->items[i]), depth + 1))
            vec_push(&parts, names->items[i]);
    bool only = parts.count == 1 && !pipeline;
    Found found = FOUND_NOTHING;
    for (int i = 0; i < parts.count; i++) {
        Opening inner = only ? *opening : opening_within(opening, parts.items[i]);
        Found inside = open_at_depth(&inner, path_join(&model->arena, folder, parts.items[i]),
                                     depth + 1, error);
        if (inside == FOUND_FAILED && !only)
            model_add_problem(model, "%s", error->text);
        if (inside != FOUND_NOTHING && found != FOUND_OPENED)
            found = inside;
    }
    vec_free(&parts);
    return found;
}

static Found open_at_depth(const Opening *opening, const char *folder, int depth, Error *error) {
    Model *model = opening->model;
    const char *distributed = distributed_metadata(model, folder);
    if (distributed)
        return open_one_file(opening, distributed, error) ? FOUND_OPENED : FOUND_FAILED;
    Names names = {0};
    WeightsList list = {0};
    Found found = list_folder(model, folder, &names, error) ? FOUND_NOTHING : FOUND_FAILED;
    find_weights(model, folder, &names, &list);
    bool pipeline = path_exists(path_join(&model->arena, folder, "model_index.json"));
    if ((pipeline || !list.count) && names.count && depth < DEEPEST_FOLDER)
        found = open_subfolders(opening, folder, &names, pipeline, depth, error);
    if (found == FOUND_NOTHING && list.count)
        found = open_best(opening, folder, &list, error) ? FOUND_OPENED : FOUND_FAILED;
    if (found == FOUND_OPENED)
        read_config(opening, folder);
    vec_free(&names);
    vec_free(&list);
    return found;
}

/* A download cache keeps a model in snapshots/REVISION, and names the revision in refs/main. */
static const char *current_snapshot(Model *model, const char *folder) {
    const char *snapshots = path_join(&model->arena, folder, "snapshots");
    if (!path_is_folder(snapshots))
        return folder;
    Error ignored;
    Names names = {0};
    list_folder(model, snapshots, &names, &ignored);
    char revision[128] = "";
    Bytes *ref = file_open(model->pool, path_join(&model->arena, folder, "refs/main"), &ignored);
    if (ref)
        bytes_read(ref, 0, revision, MIN(ref->size, (int64_t)sizeof revision - 1), &ignored);
    for (int i = 0; i < names.count; i++)
        if (names.count == 1 || text_starts(revision, names.items[i]))
            folder = path_join(&model->arena, snapshots, names.items[i]);
    vec_free(&names);
    return folder;
}

bool open_folder(const Opening *opening, const char *folder, Error *error) {
    Found found = open_at_depth(opening, current_snapshot(opening->model, folder), 0, error);
    if (found == FOUND_NOTHING)
        return fail(error, "%s: no weights in this folder; name a file to open it", folder);
    return found == FOUND_OPENED;
}

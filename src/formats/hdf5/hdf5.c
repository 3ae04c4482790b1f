/* A plain HDF5 file as a model: groups are modules, datasets are tensors, and attributes are
 * metadata. */
#include "formats/hdf5/file.h"

#include "base/number.h"
#include "formats/numpy/npy.h"
#include "formats/strings.h"

/* A soft link waits until the walk is over, so that its dataset is listed first by its own name. */
typedef struct {
    Hdf5Object *group;
    const Hdf5Link *link;
    const char *path;
} SoftLink;

typedef struct {
    Load *load;
    Hdf5 *file;
    Text path; /* as HDF5 writes it, but empty for the root */
    Text name; /* of a tensor */
    Meta *attributes, *links;
    VEC(SoftLink) soft_links;
    int lost; /* objects that a file which is cut short does not hold whole */
} Walk;

static const char *path_of(const Walk *walk) {
    return walk->path.length ? walk->path.data : "/";
}

/* Damage to one object leaves the others to show. False when the walk cannot go on. */
static bool report(Walk *walk, Error *error) {
    Model *model = walk->load->model;
    if (error->kind == ERROR_CANCELLED || !walk->file->input.budget ||
        model_tensor_count(model) >= LIMIT_TENSORS)
        return false;
    if (error->kind == ERROR_DAMAGED && is_cut(walk->file))
        walk->lost++;
    else
        model_add_problem(model, "%s: %s: %s", walk->load->bytes->name, path_of(walk), error->text);
    return true;
}

static Meta *section(const Walk *walk, Meta **group, const char *key) {
    if (!*group)
        *group = meta_group(&walk->load->model->arena, walk->load->part->metadata, key);
    return *group;
}

static bool add_attributes(Walk *walk, Hdf5Object *object, Error *error) {
    Arena *arena = &walk->load->model->arena;
    Meta found = {0};
    bool ok = hdf5_add_attributes(walk->file, object, arena, &found, error);
    if (found.count) {
        Meta *parent = section(walk, &walk->attributes, "attributes");
        Meta *group = meta_add(arena, parent, path_of(walk), META_GROUP, NULL);
        group->first = found.first;
        group->last = found.last;
        group->count = found.count;
    }
    return ok || report(walk, error);
}

static void add_link(Walk *walk, const char *target) {
    meta_add(&walk->load->model->arena, section(walk, &walk->links, "links"), path_of(walk),
             META_TEXT, target);
}

static bool add_dataset(Walk *walk, Hdf5Object *dataset, Error *error) {
    text_clear(&walk->name);
    text_add(&walk->name, walk->path.data + 1);
    strings_replace(walk->name.data, '/', '.');
    Tensor *tensor = hdf5_add_tensor(walk->file, walk->load, dataset, walk->name.data, error);
    if (!tensor)
        return report(walk, error);
    bool is_weight = tensor_form(tensor)->dtype->decode && npy_named_like_a_weight(walk->name.data);
    tensor->kind = is_weight ? KIND_UNRECORDED : KIND_ARRAY;
    tensor->kind_guessed = true;
    return true;
}

static bool walk_object(Walk *walk, Hdf5Object *object, int depth, Error *error);

static bool walk_link(Walk *walk, Hdf5Object *group, const Hdf5Link *link, int depth,
                      Error *error) {
    Hdf5Input *input = &walk->file->input;
    if (!h5_spend(input, (int64_t)walk->path.length, error))
        return false;
    if (!link->target) {
        Hdf5Object *object = hdf5_follow(walk->file, group, link, error);
        return object ? walk_object(walk, object, depth + 1, error) : report(walk, error);
    }
    add_link(walk, link->target);
    if (link->is_external)
        model_add_doubt(walk->load->model, DOUBT_LEFT_OUT, 1,
                        "%s: %s is a link to %s, which is not followed; open that file",
                        walk->load->bytes->name, path_of(walk), link->target);
    else
        vec_push(&walk->soft_links,
                 (SoftLink){group, link, arena_string(&input->arena, path_of(walk))});
    return true;
}

static bool walk_group(Walk *walk, Hdf5Object *group, int depth, Error *error) {
    if (depth == LIMIT_NESTING) {
        error_set(error, "over the limit of %d levels of groups", LIMIT_NESTING);
        return report(walk, error);
    }
    Hdf5Links links;
    if (!hdf5_list(walk->file, group, &links, error))
        return depth && report(walk, error);
    size_t length = walk->path.length;
    for (int i = 0; i < links.count; i++) {
        text_add(&walk->path, "/");
        text_add(&walk->path, links.items[i].name);
        if (!walk_link(walk, group, &links.items[i], depth, error))
            return false;
        text_truncate(&walk->path, length);
    }
    return true;
}

/* A group with several names is listed under the first, since links can form cycles. */
static bool walk_object(Walk *walk, Hdf5Object *object, int depth, Error *error) {
    if (object->kind == HDF5_DATASET && !add_dataset(walk, object, error))
        return false;
    if (object->first_path) {
        add_link(walk, object->first_path);
        return h5_spend(&walk->file->input, (int64_t)strlen(object->first_path), error);
    }
    object->first_path = arena_string(&walk->file->input.arena, path_of(walk));
    return add_attributes(walk, object, error) &&
           (object->kind != HDF5_GROUP || walk_group(walk, object, depth, error));
}

static bool add_soft_link(Walk *walk, const SoftLink *soft, Error *error) {
    text_clear(&walk->path);
    text_add(&walk->path, soft->path);
    Hdf5Object *object = hdf5_follow(walk->file, soft->group, soft->link, error);
    if (object)
        return object->kind != HDF5_DATASET || add_dataset(walk, object, error);
    if (error->kind != ERROR_MISSING)
        return report(walk, error);
    model_add_note(walk->load->model, "%s: the link %s leads nowhere: %s", walk->load->bytes->name,
                   soft->path, error->text);
    return true;
}

static void conclude(const Walk *walk) {
    Load *load = walk->load;
    hdf5_report_faults(walk->file, load->model);
    if (walk->lost)
        model_add_problem(load->model, "%s: %s cannot be listed in full, so the totals are too low",
                          load->bytes->name, number_counted(walk->lost, "object").text);
    if (text_starts(load->head, "MATLAB"))
        model_add_note(load->model, "%s: MATLAB stores each matrix with its axes reversed",
                       load->bytes->name);
}

static bool load_hdf5(Load *load, Error *error) {
    Walk walk = {load, .file = hdf5_open(load->bytes, &load->model->arena, error)};
    if (!walk.file)
        return false;
    bool ok = walk_object(&walk, walk.file->root, 0, error);
    for (int i = 0; ok && i < walk.soft_links.count; i++)
        ok = add_soft_link(&walk, &walk.soft_links.items[i], error);
    if (ok)
        conclude(&walk);
    else
        hdf5_blame_cut(walk.file, error);
    hdf5_close(walk.file);
    text_free(&walk.path);
    text_free(&walk.name);
    vec_free(&walk.soft_links);
    return ok;
}

const Format format_hdf5 = {"hdf5", hdf5_recognise, load_hdf5};

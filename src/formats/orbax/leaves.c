/* Makes tensors and metadata of a tree's leaves. */
#include "architecture/pytree.h"
#include "base/number.h"
#include "formats/orbax/aggregate.h"
#include "formats/orbax/names.h"
#include "formats/orbax/remarks.h"
#include "formats/orbax/zarr.h"
#include "formats/strings.h"

enum { MOST_NUMBERS = 64 }; /* scalars that are read at once, to be shown as metadata too */

typedef struct {
    const Tree *tree;
    Load *load;
    const char *prefix;
    Meta *metadata;
    Arena scratch;
    Remarks remarks;
    Text path, note;
    Map seen; /* keys */
    int numbers, custom, filled;
} Adding;

static ZarrArray array_of(const Tree *tree, const Leaf *leaf) {
    return (ZarrArray){leaf->key, tree->zarr_version, .has_all_chunks = tree->has_all_chunks};
}

static bool may_have_array(const Leaf *leaf) {
    return leaf->kind == LEAF_ARRAY || leaf->kind == LEAF_SCALAR || leaf->kind == LEAF_CUSTOM;
}

static Tensor *add_tensor(Adding *adding, const Leaf *leaf, Error *error) {
    text_clear(&adding->path);
    text_add(&adding->path, adding->load->part->prefix);
    text_add(&adding->path, adding->prefix);
    bool is_named_by_folder = !*leaf->key && adding->path.length;
    if (is_named_by_folder) /* as one of several, whose prefix is that name */
        text_truncate(&adding->path, adding->path.length - 1);
    else
        text_add(&adding->path, *leaf->path ? leaf->path : "array");
    return pytree_add_leaf(adding->load->model, adding->path.data, error);
}

static void add_number(Adding *adding, const Leaf *leaf, const Array *array) {
    _Alignas(double) uint8_t value[REPR_LARGEST];
    if (array->rank || !array->reader || adding->numbers++ >= MOST_NUMBERS ||
        !array_read_run(array, 0, 1, value, &(Error){0}))
        return;
    Text text = {0};
    MetaKind kind = strings_add_value(&text, array->dtype->repr, value);
    meta_add(&adding->load->model->arena, adding->metadata, leaf->path, kind, text.data);
    text_free(&text);
}

static const char *write_note(Adding *adding, const Leaf *leaf, const ZarrArray *zarr) {
    Text *note = &adding->note;
    text_clear(note);
    if (zarr->chunks > 1)
        text_addf(note, "joined from %s chunks", number_grouped(zarr->chunks).text);
    if (zarr->filled)
        text_addf(note, "%s%s not stored, and read as the fill value", note->length ? "; " : "",
                  number_counted(zarr->filled, "chunk").text);
    remarks_add(&adding->remarks, leaf->key, zarr->chunks, &zarr->traits.array, note);
    return note->length ? note->data : NULL;
}

static bool add_array(Adding *adding, const Leaf *leaf, Error *error) {
    const Tree *tree = adding->tree;
    Model *model = adding->load->model;
    ZarrArray zarr = array_of(tree, leaf);
    Error fault;
    if (!zarr_open(tree->shelf, adding->load, &zarr, &adding->scratch, &fault)) {
        if (leaf->kind == LEAF_CUSTOM && fault.kind == ERROR_MISSING) {
            adding->custom++;
            return true;
        }
        model_add_problem(model, "%s: '%s': %s", tree->folder, leaf->path, fault.text);
        zarr.traits.array.absence = model_intern(model, fault.text);
    }
    Tensor *tensor = add_tensor(adding, leaf, error);
    if (!tensor)
        return false;
    zarr.traits.note = write_note(adding, leaf, &zarr);
    tensor_describe(tensor, &zarr.traits);
    tensor->file = zarr.file == NONE ? tree->file : zarr.file;
    if (zarr.filled)
        adding->filled++;
    if (leaf->kind == LEAF_SCALAR ||
        remarks_key_kind(&adding->remarks, leaf->key, &zarr.traits.array))
        tensor->kind = KIND_ARRAY;
    if (leaf->kind == LEAF_SCALAR)
        add_number(adding, leaf, &zarr.traits.array);
    return true;
}

static void add_strings(Adding *adding) {
    const Tree *tree = adding->tree;
    const cJSON *strings = folder_read_json(adding->load, tree->folder, tree->listing,
                                            "_strings.json", &adding->scratch);
    for (const cJSON *item = cJSON_IsObject(strings) ? strings->child : NULL; item;
         item = item->next)
        meta_add_json(&adding->load->model->arena, adding->metadata, item->string, item);
}

/* Without _METADATA, only the placeholders in that file tell how many arrays there should be. */
static void tell_of_lacking(const Adding *adding, const Model *others) {
    const Tree *tree = adding->tree;
    int lacking = (int)doubts_count(&others->doubts, DOUBT_LEFT_OUT) - tree->leaves.count;
    if (!tree->is_listed && lacking > 0)
        model_add_doubt(adding->load->model, DOUBT_LEFT_OUT, lacking,
                        "%s refers to %s with no array in its folder", others->source,
                        number_counted(lacking, "value").text);
}

static bool add_aggregated(Adding *adding, Error *error) {
    int file;
    const Model *others = aggregate_open(adding->load, adding->tree->folder, &file);
    if (others)
        tell_of_lacking(adding, others);
    for (int i = 0; others && i < model_tensor_count(others); i++) {
        const Tensor *other = model_tensor(others, i);
        Tensor *tensor =
            add_tensor(adding, &(Leaf){tensor_path(other), tensor_path(other), LEAF_ARRAY}, error);
        if (!tensor)
            return false;
        tensor_describe(tensor,
                        &(Traits){.array = *tensor_array(other), .bytes = tensor_bytes(other)});
        tensor->file = file;
    }
    return true;
}

static bool add_leaves(Adding *adding, Error *error) {
    const Tree *tree = adding->tree;
    const Leaf *leaves = tree->leaves.items;
    for (int i = 0; tree->shelf->is_remote && i < tree->leaves.count; i++) {
        ZarrArray zarr = array_of(tree, &leaves[i]);
        if (may_have_array(&leaves[i]))
            zarr_expect(tree->shelf, adding->load, &zarr);
    }
    bool has_strings = false;
    for (int i = 0; i < tree->leaves.count; i++) {
        has_strings |= leaves[i].kind == LEAF_STRING;
        if (!may_have_array(&leaves[i]))
            continue;
        int *first = map_at(&adding->seen, leaves[i].key);
        if (*first != NONE) { /* as {"a.b": x, "a": {"b": y}} would be */
            model_add_problem(adding->load->model, "%s: two leaves were saved as '%s'",
                              tree->folder, leaves[i].key);
            continue;
        }
        *first = i;
        if (!add_array(adding, &leaves[i], error) || !progress_check(error))
            return false;
    }
    if (has_strings)
        add_strings(adding);
    return !tree->has_aggregate || add_aggregated(adding, error);
}

static void tell_of_rest(const Adding *adding) {
    Model *model = adding->load->model;
    const char *folder = adding->tree->folder;
    if (adding->custom)
        model_add_doubt(model, DOUBT_LEFT_OUT, 1,
                        "%s has %s that the program saved in a way of its own, which is not read",
                        folder, number_counted(adding->custom, "value").text);
    if (adding->filled)
        model_add_note(model, "%s: chunks of %s are not stored, and read as the fill value", folder,
                       number_counted(adding->filled, "array").text);
}

bool tree_add(const Tree *tree, Load *load, const char *prefix, Meta *metadata, Error *error) {
    Adding adding = {tree, load, prefix, metadata, .remarks = {tree, .load = load}};
    model_expect(load->model, tree->leaves.count);
    if (tree->custom && tree->custom->child && !meta_find(metadata, "custom_metadata"))
        meta_add_json(&load->model->arena, metadata, "custom_metadata", tree->custom);
    bool ok = add_leaves(&adding, error);
    tell_of_rest(&adding);
    remarks_free(&adding.remarks);
    map_free(&adding.seen);
    text_free(&adding.path);
    text_free(&adding.note);
    arena_free(&adding.scratch);
    return ok;
}

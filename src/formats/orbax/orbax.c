/* A checkpoint is one tree, or else a folder of items: trees, and JSON files. */
#include "formats/orbax/orbax.h"

#include "architecture/pytree.h"
#include "base/number.h"
#include "formats/numpy/npy.h"
#include "formats/orbax/names.h"
#include "formats/orbax/tree.h"

#include <time.h>

enum { DEEPEST_ITEM = 3 };

typedef struct {
    Tree tree;
    const char *name; /* "" for a checkpoint that is one tree */
    bool is_read;
} Item;

typedef struct {
    Load *load;
    const char *folder;
    bool is_orbax; /* or else plain zarr */
    bool is_unfinished;
    Arena scratch;
    Shelving *shelving;
    VEC(Item) items;
    int folders; /* that were looked into */
} Checkpoint;

/* Those that opening a folder is sure to read, or that are small. */
static void expect_files(Checkpoint *checkpoint, const char *folder, FolderListing listing) {
    enum { SMALL_BYTES = 64 << 10 };
    static const char *const others[] = {"_sharding", "_strings.json", "metadata", "metrics", NULL};
    for (const FolderEntry *entry = listing.items; entry < vec_end(&listing); entry++) {
        bool is_wanted = text_index(entry->name, orbax_files) != NONE ||
                         (text_index(entry->name, others) != NONE && entry->size <= SMALL_BYTES);
        if (is_wanted && entry->kind == ENTRY_FILE)
            store_expect(checkpoint->load->store,
                         path_join(&checkpoint->scratch, folder, entry->name), 0,
                         MIN(entry->size, LIMIT_HEADER_BYTES));
    }
}

static bool is_tree(FolderListing listing) {
    return orbax_tree_file(listing) || orbax_early_file(listing) || zarr_folder_file(listing) ||
           listing_find(listing, PROCESS_FOLDER "0") || listing_find(listing, "_sharding");
}

static bool has_content(FolderListing listing) {
    for (int i = 0; i < listing.count; i++)
        if (listing.items[i].kind == ENTRY_FILE && !text_equal(listing.items[i].name, COMMIT_FILE))
            return true;
    return false;
}

static void add_other_item(Checkpoint *checkpoint, const char *folder, FolderListing listing,
                           const char *name) {
    static const char *const json_files[] = {"metadata", "metrics", "data.json", NULL};
    const Load *load = checkpoint->load;
    const char *file = folder_find_file(listing, json_files);
    if (!file && has_content(listing))
        model_add_note(load->model, "%s is an item of the checkpoint that is not read", folder);
    const cJSON *json =
        file ? folder_read_json(load, folder, listing, file, &checkpoint->scratch) : NULL;
    if (json)
        meta_add_json(&load->model->arena, load->part->metadata, name, json);
}

static const char *name_item(Arena *arena, const char *outer, const char *folder) {
    const char *mark = strstr(folder, ORBAX_UNFINISHED);
    int length = mark ? (int)(mark - folder) : (int)strlen(folder);
    return arena_printf(arena, "%s%s%.*s", outer, *outer ? "." : "", length, folder);
}

static bool find_items(Checkpoint *checkpoint, const char *folder, FolderListing listing,
                       const char *name, int depth, Error *error) {
    Store *store = checkpoint->load->store;
    Arena *scratch = &checkpoint->scratch;
    expect_files(checkpoint, folder, listing);
    if (is_tree(listing)) {
        vec_push(&checkpoint->items,
                 {{folder, listing, .is_unfinished = checkpoint->is_unfinished}, .name = name});
        return true;
    }
    if (depth)
        add_other_item(checkpoint, folder, listing, name);
    for (int i = 0; i < MIN(listing.count, LIMIT_ORBAX_ITEMS); i++)
        if (listing.items[i].kind == ENTRY_FOLDER && depth < DEEPEST_ITEM)
            store_expect_listing(store, path_join(scratch, folder, listing.items[i].name));
    for (int i = 0; depth < DEEPEST_ITEM && i < listing.count; i++) {
        const FolderEntry *entry = &listing.items[i];
        if (entry->kind != ENTRY_FOLDER || entry_is_hidden(entry))
            continue;
        if (++checkpoint->folders > LIMIT_ORBAX_ITEMS)
            return fail(error, "over the limit of %s items",
                        number_grouped(LIMIT_ORBAX_ITEMS).text);
        const char *inner = path_join(scratch, folder, entry->name);
        FolderListing inside;
        if (!store_list(store, inner, &inside, error))
            load_report_unread(checkpoint->load->model, inner, error);
        if (!find_items(checkpoint, inner, inside, name_item(scratch, name, entry->name), depth + 1,
                        error))
            return false;
    }
    return true;
}

/* Those that the record lists and no folder was seen for: missing, or on a server that lists none.
 */
static void find_named_items(Checkpoint *checkpoint, const cJSON *handlers, FolderListing listing) {
    const Load *load = checkpoint->load;
    Arena *scratch = &checkpoint->scratch;
    const cJSON *item = cJSON_IsObject(handlers) ? handlers->child : NULL;
    for (int i = 0; item && i < LIMIT_ORBAX_ITEMS; item = item->next, i++) {
        if (!path_stays_inside(item->string) || checkpoint->is_unfinished ||
            listing_find(listing, item->string))
            continue;
        const char *folder = path_join(scratch, checkpoint->folder, item->string);
        const char *handler = cJSON_IsString(item) ? item->valuestring : "";
        if (!listing.count && folder_has(load, folder, listing, TREE_FILE))
            vec_push(&checkpoint->items, {{.folder = folder}, .name = item->string});
        else if (strstr(handler, "PyTree") || strstr(handler, "Standard"))
            model_add_doubt(load->model, DOUBT_LEFT_OUT, 1,
                            "%s lists the item '%s', but it is not there to read",
                            checkpoint->folder, item->string);
    }
}

static void add_time(const Load *load, const cJSON *nanoseconds) {
    double number;
    struct tm parts;
    char text[64];
    if (!json_to_real(nanoseconds, &number) || !(number > 0 && number < 1e19))
        return;
    time_t seconds = (time_t)(number / 1e9);
    if (gmtime_r(&seconds, &parts) && strftime(text, sizeof text, "%Y-%m-%d %H:%M:%S UTC", &parts))
        meta_add(&load->model->arena, load->part->metadata, "committed", META_TEXT, text);
}

static const cJSON *read_record(Checkpoint *checkpoint, FolderListing listing) {
    const Load *load = checkpoint->load;
    const cJSON *record =
        folder_read_json(load, checkpoint->folder, listing, CHECKPOINT_FILE, &checkpoint->scratch);
    const cJSON *custom = json_get(record, "custom_metadata");
    if (custom && custom->child)
        meta_add_json(&load->model->arena, load->part->metadata, "custom_metadata", custom);
    const cJSON *committed = json_get(record, "commit_timestamp_nsecs");
    add_time(load, committed);
    /* In a bucket nothing is renamed, and only these tell. A copy of a whole one may lack both. */
    if (cJSON_IsNull(committed) && !checkpoint->is_unfinished &&
        !folder_has(load, checkpoint->folder, listing, COMMIT_FILE))
        model_add_note(load->model,
                       "%s: not marked as committed, so its save may not have finished",
                       checkpoint->folder);
    return record;
}

static bool read_items(Checkpoint *checkpoint, Error *error) {
    const Load *load = checkpoint->load;
    Item *items = checkpoint->items.items;
    int count = checkpoint->items.count;
    bool any = false;
    for (int i = 0; i < count; i++) {
        items[i].is_read =
            tree_read(&items[i].tree, load, checkpoint->shelving, &checkpoint->scratch, error);
        if (!items[i].is_read && count > 1)
            load_report_unread(load->model, items[i].tree.folder, error);
        any |= items[i].is_read;
    }
    return any || (!count && fail_damaged(error, "no item of this checkpoint has arrays"));
}

/* Not a few numbers, nor a generator's key. */
static bool is_substantial(const Item *item) {
    for (int i = 0; !text_ends(item->name, ".jax_random_key") && i < item->tree.leaves.count; i++)
        if (item->tree.leaves.items[i].kind == LEAF_ARRAY)
            return true;
    return !item->is_read;
}

/* The one whose name is left out of the paths, as an only folder's is; or NULL. */
static const Item *find_main_item(const Checkpoint *checkpoint) {
    const Item *only = NULL;
    for (const Item *item = checkpoint->items.items; item < vec_end(&checkpoint->items); item++) {
        if (!is_substantial(item) && checkpoint->items.count > 1)
            continue;
        if (only)
            return NULL;
        only = item;
    }
    return only;
}

/* As with NumPy's arrays, only a weight's name makes a parameter. */
static void mark_data(Model *model, int first) {
    Text scratch = {0};
    for (int i = first; i < model_tensor_count(model); i++) {
        Tensor *tensor = model_edit_tensor(model, i);
        if (!npy_named_like_a_weight(tensor_peek_path(tensor, &scratch))) {
            tensor->kind = KIND_ARRAY;
            tensor->kind_guessed = true;
        }
    }
    text_free(&scratch);
}

static bool add_items(Checkpoint *checkpoint, Error *error) {
    Load *load = checkpoint->load;
    Model *model = load->model;
    int first = model_tensor_count(model);
    const Item *main = find_main_item(checkpoint);
    for (const Item *item = checkpoint->items.items; item < vec_end(&checkpoint->items); item++) {
        if (!item->is_read)
            continue;
        Meta *metadata = load->part->metadata;
        const char *prefix = "";
        if (item != main) {
            metadata = meta_group(&model->arena, metadata, item->name);
            prefix = arena_printf(&checkpoint->scratch, "%s.", item->name);
        }
        if (!tree_add(&item->tree, load, prefix, metadata, error))
            return false;
    }
    pytree_guess_kinds(model, first);
    if (!checkpoint->is_orbax)
        mark_data(model, first);
    model->unordered = true; /* JAX sorts a dict's keys */
    return true;
}

/* A manager keeps the program's own metadata once, beside all steps. */
static void add_run_metadata(Checkpoint *checkpoint) {
    const Load *load = checkpoint->load;
    const char *folder = checkpoint->folder;
    size_t length = strlen(folder);
    if (length <= strlen(load->model->source) || !text_is_digit(folder[length - 1]))
        return;
    const char *above = path_folder(&checkpoint->scratch, folder);
    const cJSON *json = folder_read_json(load, above, (FolderListing){0}, "metadata/_ROOT_METADATA",
                                         &checkpoint->scratch);
    const cJSON *custom = json ? json_get(json, "custom_metadata")
                               : folder_read_json(load, above, (FolderListing){0},
                                                  "metadata/metadata", &checkpoint->scratch);
    if (custom && custom->child)
        meta_add_json(&load->model->arena, load->part->metadata, "run_metadata", custom);
}

static bool find_orbax_items(Checkpoint *checkpoint, FolderListing listing, Error *error) {
    const Load *load = checkpoint->load;
    const cJSON *handlers = json_get(read_record(checkpoint, listing), "item_handlers");
    add_run_metadata(checkpoint);
    if (checkpoint->is_unfinished)
        model_add_problem(load->model,
                          "%s: an unfinished checkpoint, which is being saved or was interrupted",
                          checkpoint->folder);
    bool is_composite = text_ends(load->bytes->name, CHECKPOINT_FILE) && !cJSON_IsString(handlers);
    if (!is_composite || is_tree(listing)) {
        vec_push(&checkpoint->items,
                 {{checkpoint->folder, listing, .is_unfinished = checkpoint->is_unfinished},
                  .name = ""});
        return true;
    }
    find_named_items(checkpoint, handlers, listing);
    return find_items(checkpoint, checkpoint->folder, listing, "", 0, error);
}

static bool load_folder(Load *load, bool is_orbax, Error *error) {
    const char *folder = path_folder(&load->model->arena, load->bytes->name);
    if (text_starts(text_after_last(folder, '/'), PROCESS_FOLDER))
        return fail(error, "one process's share of an Orbax checkpoint; open the folder above, %s",
                    path_folder(&load->model->arena, folder));
    Checkpoint checkpoint = {load, folder, is_orbax, .shelving = shelving_new(load)};
    checkpoint.is_unfinished = strstr(text_after_last(folder, '/'), ORBAX_UNFINISHED);
    FolderListing listing;
    store_list(load->store, folder, &listing, &(Error){0});
    expect_files(&checkpoint, folder, listing);
    if (!is_orbax)
        vec_push(&checkpoint.items, {{folder, .listing = listing}, .name = ""});
    bool ok = (!is_orbax || find_orbax_items(&checkpoint, listing, error)) &&
              read_items(&checkpoint, error) && add_items(&checkpoint, error);
    for (int i = 0; i < checkpoint.items.count; i++)
        vec_free(&checkpoint.items.items[i].tree.leaves);
    vec_free(&checkpoint.items);
    arena_free(&checkpoint.scratch);
    return ok;
}

/* Their names are a part of the format. */
static bool recognise_orbax(const Load *load) {
    const char *name = text_after_last(load->bytes->name, '/');
    return text_index(name, orbax_files) != NONE ||
           (load->stands_for_folder && text_equal(name, AGGREGATE_FILE));
}

static bool recognise_zarr(const Load *load) {
    return text_index(text_after_last(load->bytes->name, '/'), zarr_files) != NONE;
}

static bool load_orbax(Load *load, Error *error) {
    return load_folder(load, true, error);
}

static bool load_zarr(Load *load, Error *error) {
    return load_folder(load, false, error);
}

const Format format_orbax = {"Orbax", recognise_orbax, load_orbax};
const Format format_zarr = {"zarr", recognise_zarr, load_zarr};

#include "formats/orbax/names.h"

#include "formats/orbax/orbax.h"

const char *const orbax_files[] = {TREE_FILE, CHECKPOINT_FILE, OCDBT_MANIFEST, NULL};
const char *const zarr_files[] = {ZARR2_HEADER, ZARR3_HEADER, ZARR2_GROUP, NULL};

const char *folder_find_file(FolderListing folder, const char *const *names) {
    for (; *names; names++) {
        const FolderEntry *entry = listing_find(folder, *names);
        if (entry && entry->kind != ENTRY_FOLDER)
            return entry->name;
    }
    return NULL;
}

const char *orbax_tree_file(FolderListing folder) {
    return folder_find_file(folder, (const char *const[]){TREE_FILE, OCDBT_MANIFEST, NULL});
}

/* Some versions save a manager's JSON metadata with such a file too, but without folders. */
const char *orbax_items_file(FolderListing folder) {
    const char *name = folder_find_file(folder, (const char *const[]){CHECKPOINT_FILE, NULL});
    for (int i = 0; name && i < folder.count; i++)
        if (folder.items[i].kind == ENTRY_FOLDER)
            return name;
    return NULL;
}

/* TensorFlow has a file of that name too, beside its others. */
const char *orbax_early_file(FolderListing folder) {
    bool has_array = false;
    for (const FolderEntry *entry = folder.items; entry < vec_end(&folder); entry++) {
        if (entry_is_hidden(entry))
            continue;
        if (entry->kind == ENTRY_FOLDER)
            has_array |= strchr(entry->name, '.') != NULL;
        else if (text_ends(entry->name, ".index") && !text_starts(entry->name, "train_ds"))
            return NULL;
    }
    return has_array ? folder_find_file(folder, (const char *const[]){AGGREGATE_FILE, NULL}) : NULL;
}

const char *zarr_folder_file(FolderListing folder) {
    return folder_find_file(folder, zarr_files);
}

/* Without OCDBT each array has a folder, of any name. One array's chunks may be in folders. */
const char *const *orbax_own_folders(FolderListing folder) {
    static const char *const of_ocdbt[] = {"d", PROCESS_FOLDER "*", "array_metadatas", NULL};
    static const char *const of_array[] = {"[0-9]*", NULL};
    static const char *const of_group[] = {
        "c", "array_metadatas", "*/" ZARR3_HEADER, "*/" ZARR2_HEADER, "*/" ZARR2_GROUP, NULL};
    if (listing_find(folder, OCDBT_MANIFEST))
        return of_ocdbt;
    return listing_find(folder, ZARR2_HEADER) ? of_array : of_group;
}

bool folder_has(const Load *load, const char *folder, FolderListing listing, const char *name) {
    if (listing.count)
        return listing_find(listing, name);
    return store_has(load->store, path_join(&load->model->arena, folder, name));
}

const cJSON *folder_read_json(const Load *load, const char *folder, FolderListing listing,
                              const char *name, Arena *arena) {
    if (!folder_has(load, folder, listing, name))
        return NULL;
    const char *path = path_join(arena, folder, name);
    Error error;
    store_expect(load->store, path, 0, LIMIT_HEADER_BYTES);
    Bytes *bytes = store_open(load->store, path, &error);
    const cJSON *json = bytes ? json_read(arena, bytes, 0, bytes->size, &error) : NULL;
    if (!json)
        model_add_note(load->model, "%s; it is ignored", error.text);
    return json;
}

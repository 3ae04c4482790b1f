#include "formats/orbax/names.h"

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

/* The layout of PyTorch's first versions, which torchvision's first weights still have: a tar file
 * whose members list the storages, list the tensors, and pickle an object that names them. */
#include "io/tar.h"
#include "formats/torch/archive.h"

/* Where the member's content starts. */
static bool find_member(Archive *archive, const char *name, int64_t *at, Error *error) {
    Tar tar = {.bytes = archive->bytes};
    bool ok = tar_next(&tar, error);
    while (ok && tar.kind != TAR_END && !text_is(&tar.name, name))
        ok = tar_next(&tar, error);
    if (ok && tar.kind == TAR_END)
        ok = fail(error, "a tar file without PyTorch's member '%s'", name);
    *at = tar.offset;
    tar_close(&tar);
    return ok;
}

/* Keys are integers here, and their digits in the pickle. */
static const char *key_text(Archive *archive, const Pickled *key) {
    int64_t number = NONE;
    pickle_int(key, &number);
    return arena_printf(&archive->scratch, "%lld", (long long)number);
}

/* A storage counts as the tensor of all its elements. */
static void add_view(Archive *archive, const char *key, const View *view) {
    *map_at(&archive->view_keys, key) = archive->views.count;
    vec_push(&archive->views, *view);
}

static bool copy_view(Archive *archive, const Pickled *key, View *view, Error *error) {
    int index = map_get(&archive->view_keys, key_text(archive, key));
    if (index == NONE)
        return fail_damaged(error, "it uses a storage that it does not have");
    *view = archive->views.items[index];
    return true;
}

/* (key, device, class), then the storage. */
static bool read_storage(Archive *archive, int64_t *at, Error *error) {
    const Pickled *fields = archive_next_pickle(archive, at, error);
    StorageId id = {.key = key_text(archive, pickle_item(fields, 0)),
                    .device = pickle_text(pickle_item(fields, 1)),
                    .class_name = pickle_global(pickle_item(fields, 2))};
    id.type = torch_type_stored_in(id.class_name);
    if (!fields || !archive_next_storage(archive, &id, at, error))
        return false;
    int64_t count =
        (*vec_last(&archive->storages))->size / plain_dtypes[id.type->stored].block_bytes;
    add_view(archive, id.key,
             &(View){.storage = id, .type = id.type, .rank = 1, .shape = {count}, .strides = {1}});
    return true;
}

/* (key, key of the whole, first, count) for each storage that is a part of another. */
static bool read_parts(Archive *archive, int64_t *at, Error *error) {
    const Pickled *parts = archive_next_pickle(archive, at, error);
    for (int i = 0; pickle_item(parts, i); i++) {
        const Pickled *part = pickle_item(parts, i);
        View view;
        if (!copy_view(archive, pickle_item(part, 1), &view, error))
            return false;
        if (!pickle_int(pickle_item(part, 2), &view.storage.first) || view.storage.first < 0 ||
            !pickle_int(pickle_item(part, 3), view.shape))
            return fail_damaged(error, "a part of a storage lacks its place");
        /* The list may name one part again and again. */
        const char *key = key_text(archive, pickle_item(part, 0));
        if (map_get(&archive->view_keys, key) == NONE)
            add_view(archive, key, &view);
    }
    return parts;
}

static bool read_numbers(Archive *archive, int64_t *at, int64_t *numbers, int count, Error *error) {
    size_t size = count * sizeof *numbers;
    if (!bytes_read(archive->bytes, *at, numbers, size, error))
        return false;
    *at += (int64_t)size;
    return true;
}

/* (key, key of its storage, class), then its rank, shape, strides and offset. */
static bool read_tensor(Archive *archive, int64_t *at, Error *error) {
    const Pickled *fields = archive_next_pickle(archive, at, error);
    View view;
    int64_t rank;
    if (!fields || !copy_view(archive, pickle_item(fields, 1), &view, error) ||
        !read_numbers(archive, at, &rank, 1, error))
        return false;
    view.rank = (int32_t)rank;
    if (view.rank < 0 || view.rank > LIMIT_RANK)
        return fail(error, "%d axes are over the limit of %d", view.rank, LIMIT_RANK);
    if (!read_numbers(archive, at, view.shape, view.rank, error) ||
        !read_numbers(archive, at, view.strides, view.rank, error) ||
        !read_numbers(archive, at, &view.first, 1, error))
        return false;
    add_view(archive, key_text(archive, pickle_item(fields, 0)), &view);
    return true;
}

/* A member that is a count, and then that many entries. */
static bool read_entries(Archive *archive, const char *name, int64_t *at,
                         bool (*read_entry)(Archive *, int64_t *, Error *), Error *error) {
    if (!find_member(archive, name, at, error))
        return false;
    const Pickled *counted = archive_next_pickle(archive, at, error);
    if (!counted)
        return false;
    int64_t count = 0;
    pickle_int(counted, &count);
    for (int64_t i = 0; i < count; i++)
        if (!read_entry(archive, at, error))
            return false;
    return true;
}

bool archive_open_tar(Archive *archive, Error *error) {
    archive->layout = LAYOUT_TAR;
    int64_t at;
    return read_entries(archive, "storages", &at, read_storage, error) &&
           read_parts(archive, &at, error) &&
           read_entries(archive, "tensors", &at, read_tensor, error) &&
           find_member(archive, "pickle", &at, error) &&
           archive_read_pickle(archive, archive->bytes, at, error);
}
